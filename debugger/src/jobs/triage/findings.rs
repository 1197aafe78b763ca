//! What triage found.

use anyhow::Result;
use cudbg_backend::gpu::Grid;
use serde::Serialize;

use crate::frontend::report::{ALERT, Report, Text};
use crate::jobs::hang::{self, Hang};
use crate::jobs::host::{MAX_DEPTH, is_own};
use crate::jobs::kernels::Launch;
use crate::jobs::place::{Place, fold_templates, render_stack, source_text};
use crate::session::Session;
use crate::stack::Thread;

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum Outcome {
    Exited { exit_code: i32 },
    Killed { signal: String },
    GpuFault { text: String, fault: serde_json::Value },
    HostCrash { signal: String, description: String },
    TimeLimit,
    Interrupted,
}

#[derive(Serialize)]
pub struct Findings {
    #[serde(flatten)]
    outcome: Option<Outcome>,
    host: String,
    pid: u32,
    rank: Option<u32>,
    /// Whether the job ran on after the GPU could not be debugged.
    pub host_only: bool,
    /// The kernel that faulted.
    kernel: Option<Launch>,
    /// Of the thread that faulted, on either side.
    stack: Vec<Place>,
    /// The innermost line of `stack` in the program's own code.
    source: Option<String>,
    /// For the kernel that faulted, or for each that hangs.
    launches: Vec<LaunchSite>,
    hang: Option<Hang>,
    pub core: Option<String>,
}

#[derive(Serialize)]
struct LaunchSite {
    kernel: String,
    stack: Vec<Place>,
    /// Why `stack` is empty.
    unknown: Option<String>,
}

impl Findings {
    pub fn about(pid: u32) -> Self {
        Self {
            outcome: None,
            host: hang::host_name(),
            pid,
            rank: hang::rank_of(pid),
            host_only: false,
            kernel: None,
            stack: Vec::new(),
            source: None,
            launches: Vec::new(),
            hang: None,
            core: None,
        }
    }

    pub fn gather(&mut self, session: &mut Session, mut outcome: Outcome) -> Result<()> {
        let snapshot = session.gpu().ok().and_then(|gpu| gpu.snapshot().ok()).unwrap_or_default();
        let mut grids: Vec<Grid> = Vec::new();
        match outcome {
            Outcome::Exited { .. } | Outcome::Killed { .. } => {}
            Outcome::HostCrash { .. } => self.take_stack(session)?,
            Outcome::GpuFault { .. } => {
                // A warp that had exited leaves no thread to focus on.
                let warp = session.focused_lane().and_then(|lane| snapshot.warp(lane.warp));
                if let Some(warp) = warp.filter(|warp| warp.exception.is_some() || warp.broken) {
                    grids.extend(snapshot.grid(warp.id.device, warp.grid));
                    self.kernel = grids.first().map(|grid| Launch::of(session, grid));
                    self.take_stack(session)?;
                }
            }
            Outcome::TimeLimit | Outcome::Interrupted => {
                grids.extend(&snapshot.grids);
                self.hang = Some(Hang::of(session)?);
            }
        }
        self.launches = grids.iter().map(|grid| LaunchSite::of(session, grid)).collect();
        if let (Outcome::GpuFault { text, .. }, Some(lane)) = (&mut outcome, session.focused_lane())
        {
            for frame in session.backtrace(Thread::Device(lane), MAX_DEPTH)? {
                *text = text.replace(frame.function_name(), &fold_templates(frame.function_name()));
            }
        }
        self.outcome = Some(outcome);
        Ok(())
    }

    fn take_stack(&mut self, session: &mut Session) -> Result<()> {
        let frames = session.backtrace(session.focus()?, MAX_DEPTH)?;
        self.stack = frames.iter().map(|frame| Place::of(frame)).collect();
        let own = frames.iter().find(|frame| is_own(frame));
        self.source = own.and_then(|frame| source_text(session, frame.source.position.as_ref()));
        Ok(())
    }
}

/// Whether a host function is the runtime's or nvcc's, and so says nothing about who launched.
fn only_launches(function: &str, kernel: &str) -> bool {
    let plain = |name: &str| name.split('<').next().map(str::to_owned);
    let calls = ["cuLaunch", "cudaLaunch", "__cudaLaunch", "cuGraphLaunch", "cudaGraphLaunch"];
    function.contains("__device_stub_")
        || calls.iter().any(|call| function.starts_with(call))
        || plain(function) == plain(kernel)
}

impl LaunchSite {
    fn of(session: &Session, grid: &Grid) -> Self {
        let recorded =
            session.live_gpu().and_then(|gpu| Ok(gpu.launch_stack(grid.device, grid.id)?));
        let kernel = Launch::of(session, grid).name;
        let mut stack = Vec::new();
        for call in recorded.iter().flatten().map(|return_address| return_address.wrapping_sub(1)) {
            let Some(module) = session.host_module_at(call) else { continue };
            stack
                .extend(module.frames_at(call).iter().map(|frame| Place::new(frame, Some(module))));
        }
        if let Some(last) = stack.iter().rposition(|place| only_launches(&place.function, &kernel))
        {
            stack.drain(..=last);
        }
        if let Some(main) = stack.iter().position(|place| place.function == "main") {
            stack.truncate(main + 1);
        }
        let unknown = match recorded {
            Err(error) => Some(format!("{error:#}")),
            Ok(_) => stack.is_empty().then(|| "The driver did not record it.".to_owned()),
        };
        Self { kernel, stack, unknown }
    }

    fn render(&self, out: &mut Text) {
        match &self.unknown {
            Some(reason) => out
                .line(format_args!("\nWhere {} was launched is not known. {reason}", self.kernel)),
            None => out.line(format_args!("\n{} was launched from:", self.kernel)),
        };
        render_stack(out, &self.stack);
        if !self.stack.is_empty() && self.stack.iter().all(|place| place.line.is_none()) {
            out.line(
                "  The host code has no line information; add -g to see the line of the launch.",
            );
        }
    }
}

impl Report for Findings {
    const KIND: &'static str = "triage";

    fn render(&self, out: &mut Text) {
        let headline = match &self.outcome {
            None | Some(Outcome::Exited { .. }) => return,
            Some(Outcome::Killed { signal }) => format!("was killed by {signal}"),
            Some(Outcome::GpuFault { .. }) => "has a GPU fault".into(),
            Some(Outcome::HostCrash { signal, description }) => {
                format!("crashed on the host with {signal}, {description}")
            }
            Some(Outcome::TimeLimit) => "reached the time limit".into(),
            Some(Outcome::Interrupted) => "was interrupted".into(),
        };
        out.put('\n').styled(ALERT, "cudbg-rs triage:");
        out.line(format_args!(
            " {} {headline}.",
            hang::name(self.rank, Some(self.pid), &self.host)
        ));
        if let Some(Outcome::GpuFault { text, .. }) = &self.outcome {
            out.line(text.trim_matches('\n'));
        }
        if let Some(kernel) = &self.kernel {
            kernel.render(out.put('\n'));
        }
        render_stack(out, &self.stack);
        if self.kernel.is_some() && self.stack.iter().all(|place| place.line.is_none()) {
            out.line(
                "  The kernel has no line information; add -lineinfo, which does not slow it.",
            );
        }
        if let Some(source) = &self.source {
            out.put("      ").line(source);
        }
        if let Some(hang) = &self.hang {
            hang.render(out.put('\n'));
        }
        self.launches.iter().for_each(|launch| launch.render(out));
        if let Some(core) = &self.core {
            out.line(format_args!("\nWrote {core}; \"cudbg-rs --core FILE\" opens it."));
        }
    }
}
