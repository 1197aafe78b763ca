//! Writing and opening GPU core files.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use cudbg_backend::core::CoreFile;
use cudbg_backend::gpu::GpuView;
use serde::Serialize;

use super::fault::{Fault, find_fault};
use crate::frontend::report::{Reply, Report, Text};
use crate::session::Session;
use crate::session::stop::GpuThread;
use crate::stack::{FrameLine, Source, Thread};

#[derive(Serialize)]
struct Saved {
    file: String,
    bytes: u64,
}

impl Report for Saved {
    const KIND: &'static str = "core-saved";

    fn render(&self, out: &mut Text) {
        out.line(format_args!("Saved GPU core file {} ({} bytes).", self.file, self.bytes));
    }
}

/// A name with spaces may be quoted or not.
fn file_name(text: &str, usage: &str) -> Result<PathBuf> {
    match shell_words::split(text).as_deref() {
        Ok([]) => bail!("Usage: {usage}"),
        Ok([name]) => Ok(name.into()),
        _ => Ok(text.into()),
    }
}

pub fn generate(session: &mut Session, text: &str) -> Result<Reply> {
    let rest =
        text.strip_prefix("-lightweight").filter(|rest| rest.is_empty() || rest.starts_with(' '));
    let path = file_name(rest.unwrap_or(text).trim(), "generate-cuda-core [-lightweight] FILE")?;
    let bytes = save_core(session, &path, rest.is_some())?;
    Saved { file: path.display().to_string(), bytes }.reply()
}

/// Writes a core file and gives its size. An older file is replaced only by a finished one.
fn save_core(session: &Session, path: &Path, lightweight: bool) -> Result<u64> {
    let gpu = session.live_gpu()?;
    let cannot = || format!("Cannot write {}", path.display());
    ensure!(
        path.metadata().ok().is_none_or(|it| it.is_file()),
        "{}: it is not a regular file.",
        cannot()
    );
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    ensure!(folder.is_dir(), "{}: there is no folder {}.", cannot(), folder.display());
    let scratch = tempfile::tempdir_in(folder).with_context(cannot)?;
    let draft = scratch.path().join("core");
    gpu.generate_core(&draft, lightweight)?;
    std::fs::rename(&draft, path).and_then(|()| Ok(path.metadata()?.len())).with_context(cannot)
}

#[derive(Serialize)]
struct Opened {
    file: String,
    truncated: bool,
    fault: Option<Fault>,
    gpu_thread: Option<GpuThread>,
    frame: Option<FrameLine>,
    source: Option<Source>,
}

impl Report for Opened {
    const KIND: &'static str = "core-opened";

    fn render(&self, out: &mut Text) {
        out.line(format_args!("Opened GPU core file {}", self.file));
        self.fault.iter().for_each(|fault| fault.render(out));
        match &self.gpu_thread {
            Some(thread) => out.line(format_args!("[Current focus set to {thread}]")),
            None => out.line("It holds no GPU threads."),
        };
        self.frame.iter().for_each(|frame| frame.render_numbered(out));
        self.source.iter().for_each(|source| source.render(out));
    }
}

pub fn target(session: &mut Session, text: &str) -> Result<Reply> {
    open_core(session, &file_name(text, "target cudacore FILE")?)
}

/// The focus starts on the faulting thread, else on one at a breakpoint, else on the first.
pub fn open_core(session: &mut Session, path: &Path) -> Result<Reply> {
    let core = Rc::new(CoreFile::open(path)?);
    session.open_core(core.clone())?;
    let (file, truncated) = (path.display().to_string(), core.is_truncated());
    if truncated {
        session.warn(format_args!("{file} is truncated. What it still holds can be read."));
    }
    let (snapshot, fault) = (core.snapshot()?, find_fault(session)?);
    let warps = snapshot.warps_in_launch_order();
    let first = warps.iter().find(|warp| warp.broken).or(warps.first()).map(|warp| warp.leader());
    let lane = fault.as_ref().and_then(|fault| fault.lane).or(first);
    if let Some(lane) = lane {
        session.set_focus(Thread::Device(lane));
        session.select_level(fault.as_ref().map_or(0, |fault| fault.level));
    }
    let frame = session.selected_frame().ok();
    let position = frame.as_ref().and_then(|frame| frame.source.position.as_ref());
    let source = position.map(|position| session.visit_source(position));
    let gpu_thread = lane.and_then(|lane| session.gpu_thread(lane));
    let frame = frame.map(|frame| session.describe_frame(&frame));
    Opened { file, truncated, fault, gpu_thread, frame, source }.reply()
}
