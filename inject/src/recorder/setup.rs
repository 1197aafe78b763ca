//! What the tracer and the recorder agree on: variables, file names and the roster.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::trace_format::Process;

pub mod variable {
    /// The absolute path of the first trace file, which the tracer has created.
    pub const FILE: &str = "CUDBG_TRACE_FILE";
    pub const ROSTER: &str = "CUDBG_TRACE_ROSTER";
    /// The one CUPTI to use, chosen by the user or for the simulated device.
    pub const CUPTI: &str = "CUDBG_TRACE_CUPTI";
    pub const SIMULATED: &str = "CUDBG_TRACE_SIMULATED";
    /// The `CUDA_INJECTION64_PATH` that ours displaced.
    pub const OTHER_INJECTOR: &str = "CUDBG_TRACE_OTHER_INJECTOR";
    /// The program has a CUPTI linked into it, whose calls the recorder cannot see.
    pub const STATIC_CUPTI: &str = "CUDBG_TRACE_STATIC_CUPTI";
}

pub fn rank() -> Option<u32> {
    rank_in(|name| env::var_os(name))
}

/// The rank that an environment gives. Launchers nest, so the innermost comes first and Slurm last.
pub fn rank_in(lookup: impl Fn(&str) -> Option<OsString>) -> Option<u32> {
    let names = [
        "RANK",
        "OMPI_COMM_WORLD_RANK",
        "PMI_RANK",
        "PMIX_RANK",
        "MV2_COMM_WORLD_RANK",
        "PALS_RANKID",
        "FLUX_TASK_RANK",
        "SLURM_PROCID",
    ];
    names.iter().find_map(|name| lookup(name)?.to_str()?.parse().ok())
}

pub fn describe_process(pid: u32, command: String, simulated: bool) -> Process {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    Process { pid, host: host.trim().into(), rank: rank(), command, simulated, watched: true }
}

/// `run.trace` becomes `run.SUFFIX.trace`, and `run` becomes `run.SUFFIX`.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let extension = path.extension().unwrap_or_default();
    path.with_extension(suffix).with_added_extension(extension)
}

/// A file in the tracer's memory that each recorder appends to.
pub struct Roster(pub PathBuf);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum RosterEntry {
    /// The earliest claim gets the first trace file.
    Claim { pid: u32, time: u64 },
    /// A further file, by what [`with_suffix`] added to the name of the first.
    Opened { suffix: String },
    /// CUPTI could not be started.
    Failed,
    /// A file holds everything. The first file has no suffix.
    Finished { suffix: Option<String> },
}

impl Roster {
    pub fn add(&self, entry: &RosterEntry) -> io::Result<()> {
        let bytes = postcard::to_stdvec(entry).map_err(io::Error::other)?;
        File::options().append(true).open(&self.0)?.write_all(&bytes)
    }

    pub fn entries(&self) -> io::Result<Vec<RosterEntry>> {
        let bytes = fs::read(&self.0)?;
        let mut entries = Vec::new();
        let mut rest = &bytes[..];
        while let Ok((entry, after)) = postcard::take_from_bytes(rest) {
            entries.push(entry);
            rest = after;
        }
        Ok(entries)
    }
}
