//! This process's trace file, and its word to the tracer and the user.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, process};

use super::{Roster, RosterEntry, describe_process, variable, with_suffix};
use crate::trace_format::{Chunk, Process, Record, Sink, now};

pub struct Output {
    sink: Sink,
    path: PathBuf,
    suffix: Option<String>,
    roster: Roster,
    /// After a failed write nothing more is written, so the file cannot claim to be complete.
    broken: AtomicBool,
    flawed: AtomicBool,
}

pub fn say(message: &str) {
    // One write keeps the line whole among other ranks' output.
    let _ = io::stderr().write_all(format!("cudbg-rs trace: {message}\n").as_bytes());
}

impl Output {
    pub fn open(first_file: &Path) -> io::Result<Self> {
        let roster = Roster(env::var_os(variable::ROSTER).unwrap_or_default().into());
        let words: Vec<_> =
            env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        let simulated = env::var_os(variable::SIMULATED).is_some();
        let process = describe_process(process::id(), words.join(" "), simulated);
        let (sink, suffix) = if is_first(&roster).unwrap_or(false) {
            let sink = Sink::open(first_file)?;
            sink.write_records([Record::Process(process)])?;
            (sink, None)
        } else {
            let (sink, suffix) = create_beside(first_file, Process { watched: false, ..process })?;
            // The tracer may be gone, and the trace is no worse for that.
            let _ = roster.add(&RosterEntry::Opened { suffix: suffix.clone() });
            (sink, Some(suffix))
        };
        sink.write_records([Record::Attached])?;
        let path = suffix.as_ref().map_or(first_file.into(), |s| with_suffix(first_file, s));
        Ok(Self { sink, path, suffix, roster, broken: false.into(), flawed: false.into() })
    }

    pub fn write(&self, chunk: &mut Chunk) {
        if self.broken.load(Relaxed) {
            *chunk = Chunk::default();
        } else if let Err(error) = self.sink.write(chunk) {
            self.broken.store(true, Relaxed);
            let path = self.path.display();
            say(&format!(
                "cannot write {path}: {error}; it keeps what came before, and the program runs on"
            ));
        }
    }

    fn write_record(&self, record: &Record) {
        let mut chunk = Chunk::default();
        chunk.push(record);
        self.write(&mut chunk);
    }

    /// Tells the user now, and whoever reads the trace later, why something is missing.
    pub fn problem(&self, message: String) {
        self.flawed.store(true, Relaxed);
        say(&message);
        self.write_record(&Record::Problem(message));
    }

    pub fn cannot_record(&self, why: &str) {
        self.problem(format!("the recorder is loaded but cannot record: {why}"));
        let _ = self.roster.add(&RosterEntry::Failed);
    }

    pub fn dropped(&self, count: u64) {
        if count > 0 {
            if !self.flawed.swap(true, Relaxed) {
                say("CUPTI is dropping records; `cudbg-rs report` shows how many");
            }
            self.write_record(&Record::Dropped { count });
        }
    }

    pub fn finish(&self) {
        self.write_record(&Record::Flushed);
        if !self.broken.load(Relaxed) && !self.flawed.load(Relaxed) {
            let _ = self.roster.add(&RosterEntry::Finished { suffix: self.suffix.clone() });
        }
    }
}

fn is_first(roster: &Roster) -> io::Result<bool> {
    let claim = RosterEntry::Claim { pid: process::id(), time: now() };
    roster.add(&claim)?;
    Ok(roster.entries()?.first() == Some(&claim))
}

/// Adds the pid to the name, and a count if an `exec` or an earlier run has used that name.
fn create_beside(first_file: &Path, process: Process) -> io::Result<(Sink, String)> {
    let mut suffix = process.pid.to_string();
    let mut count = 1;
    loop {
        match Sink::create(&with_suffix(first_file, &suffix), process.clone()) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => count += 1,
            created => return Ok((created?, suffix)),
        }
        suffix = format!("{}-{count}", process.pid);
    }
}
