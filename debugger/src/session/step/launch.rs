//! Stepping from a launch line into the kernel that it launches.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::session::breakpoint::{Breakpoint, Kind};
use crate::session::control::Progress;
use crate::session::location::Spec;
use crate::session::stop::Halt;
use crate::session::{Module, Session};

/// Earlier work may be waiting for the host, so it is not waited for any longer than this.
const PATIENCE: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_millis(20);
/// One look could fall between two queued kernels.
const IDLE_LOOKS: u32 = 3;

impl Session {
    /// The host thread is at the kernel's stub in `module`. `None`: there is no source to stop in.
    pub(super) fn enter_kernel(
        &mut self,
        module: &Module,
        linkage_name: Option<String>,
    ) -> Result<Option<Progress>> {
        if self.lacks_device_lines(module) || self.run()?.gpu_failure.is_some() {
            return Ok(None);
        }
        let kernel = Spec::Kernel { linkage_name };
        let is_loaded = self.device_modules().iter().any(|it| !kernel.places_in(it).is_empty());
        if is_loaded && let Some(halt) = self.finish_earlier_launches()? {
            return Ok(Some(Progress::Halted(halt)));
        }
        self.add_own_breakpoint(Breakpoint::new(Kind::Goal { outer_than: None }, "", Some(kernel)));
        self.run_freely().map(Progress::Halted).map(Some)
    }

    /// The Debugger API does not show what is queued, and an earlier launch of the same kernel
    /// would come to the breakpoint first. So the GPU runs alone until it is idle.
    fn finish_earlier_launches(&mut self) -> Result<Option<Halt>> {
        let (began, mut idle_looks) = (Instant::now(), 0);
        while idle_looks < IDLE_LOOKS {
            if began.elapsed() > PATIENCE {
                self.warn(
                    "Earlier kernels are still running, so this step may end in an earlier launch.",
                );
                break;
            }
            if let Some(halt) = self.run_gpu_alone(INTERVAL)? {
                return Ok(Some(halt));
            }
            idle_looks = if self.gpu()?.snapshot()?.warps.is_empty() { idle_looks + 1 } else { 0 };
        }
        Ok(None)
    }
}
