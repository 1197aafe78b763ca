//! The two stepping motions for a GPU thread. Its whole warp moves; all else stays stopped,
//! but for the warps that a barrier needs.

use std::ops::Range;

use anyhow::Result;
use cudbg_backend::gpu::{self, GpuView, LaneId, Warp};
use cudbg_backend::host::StepEnd;

use super::{Branches, moved};
use crate::session::Session;
use crate::session::control::Progress;
use crate::session::stop::{Cause, Halt};
use crate::stack::Frame;

/// The height of a kernel's own frame; each call is one lower.
const KERNEL_HEIGHT: u64 = 1 << 32;

impl Session {
    pub(super) fn device_height(&self, frame: &Frame) -> Option<u64> {
        Some(self.lane_height(frame.thread.lane()?).ok()? + frame.machine.depth as u64)
    }

    fn lane_height(&self, lane: LaneId) -> Result<u64> {
        Ok(KERNEL_HEIGHT.saturating_sub(self.gpu()?.return_addresses(lane)?.len() as u64))
    }

    fn warp_of(&self, lane: LaneId) -> Result<Warp> {
        Ok(self.gpu()?.snapshot()?.warp(lane.warp).ok_or(gpu::Error::NoSuchLane)?.clone())
    }

    pub(super) fn step_lane(&mut self, lane: LaneId, range: Range<u64>) -> Result<Progress> {
        let (start, height) = (self.warp_of(lane)?.pc(lane.lane), self.lane_height(lane)?);
        loop {
            let before = self.warp_of(lane)?;
            let pc = before.pc(lane.lane);
            let module =
                self.device_module_at(lane.warp.device, pc).filter(|_| before.is_active(lane.lane));
            let target = module.and_then(|module| {
                module
                    .branches
                    .get_or_init(|| Branches::of(&module.image))
                    .straight_until(pc, range.end)
            });
            moved!(self.move_warp(lane, target));
            let after = self.warp_of(lane)?;
            let has_moved = before.is_active(lane.lane) || after.pc(lane.lane) != start;
            if !after.is_active(lane.lane) || !has_moved {
                // The other side of a divergent branch is having its turn.
                continue;
            }
            let end = match self.lane_height(lane)?.cmp(&height) {
                std::cmp::Ordering::Less => {
                    StepEnd::Called { return_address: self.outermost_new_return(lane, height)? }
                }
                std::cmp::Ordering::Greater => StepEnd::Returned,
                std::cmp::Ordering::Equal if range.contains(&after.pc(lane.lane)) => continue,
                std::cmp::Ordering::Equal => StepEnd::LeftRange,
            };
            return Ok(Progress::Moved(end));
        }
    }

    /// Where the lane comes back to the frame at `height`, however many calls one step made.
    fn outermost_new_return(&self, lane: LaneId, height: u64) -> Result<u64> {
        let calls = height - self.lane_height(lane)?;
        Ok(*self
            .gpu()?
            .return_addresses(lane)?
            .get(calls as usize - 1)
            .ok_or(gpu::Error::NoSuchLane)?)
    }

    pub(super) fn run_lane_to(
        &mut self,
        lane: LaneId,
        address: u64,
        floor: u64,
    ) -> Result<Progress> {
        // Runs and single steps take turns: a run ends early at a barrier, which a step gets past.
        for turn in 0u64.. {
            let warp = self.warp_of(lane)?;
            let (pc, active) = (warp.pc(lane.lane), warp.is_active(lane.lane));
            if turn > 0 && active && pc == address && self.lane_height(lane)? >= floor {
                break;
            }
            moved!(self.move_warp(
                lane,
                Some(address).filter(|_| turn % 2 == 0 && active && pc != address)
            ));
        }
        Ok(Progress::Moved(StepEnd::LeftRange))
    }

    /// Ends only in a stop: a breakpoint, a fault, or the end of the thread.
    pub(super) fn step_lane_to_its_end(&mut self, lane: LaneId) -> Result<Progress> {
        loop {
            let pc = self.warp_of(lane)?.pc(lane.lane);
            let row =
                self.device_module_at(lane.warp.device, pc).and_then(|module| module.line_at(pc));
            if let StepEnd::Called { return_address } =
                moved!(self.step_lane(lane, row.map_or(0..0, |row| row.range)))
            {
                moved!(self.skip_call(crate::stack::Thread::Device(lane), return_address));
            }
        }
    }

    /// One driver call: a run to `target` where the driver allows it, or else a single step.
    fn move_warp(&mut self, lane: LaneId, target: Option<u64>) -> Result<Progress> {
        if self.interruption().is_some() {
            return Ok(Progress::Halted(Halt { cause: Cause::Interrupt, thread: None }));
        }
        let (gpu, before, id) = (self.live_gpu()?, self.warp_of(lane)?, lane.warp);
        self.stacks.reset();
        let ran = match target.filter(|_| !self.is_at_device_site(&before)) {
            Some(target) => gpu.run_warps_to(id.device, id.sm, 1 << id.warp, target)?,
            None => false,
        };
        if !ran {
            gpu.step_warp(lane, 1)?;
        }
        let (snapshot, thread) = (gpu.snapshot()?, before.thread(lane.lane));
        let after = snapshot
            .warp(id)
            .filter(|warp| warp.is_valid(lane.lane) && warp.thread(lane.lane) == thread);
        let is_stuck =
            after.is_some_and(|after| (after.pcs, after.active) == (before.pcs, before.active));
        if (!is_stuck || snapshot.has_fault())
            && let Some(halt) = self.judge_gpu(Some(id))?
        {
            return Ok(Progress::Halted(halt));
        }
        if after.is_none() {
            let cause = Cause::ThreadExited { block: thread.block, thread_index: thread.thread };
            return Ok(Progress::Halted(Halt { cause, thread: None }));
        }
        if is_stuck && !ran {
            // A barrier is waiting for warps that a breakpoint holds; they go on to it too.
            let held = |warp: &&Warp| {
                warp.broken
                    && warp.id != id
                    && (warp.id.device, warp.grid, warp.block)
                        == (id.device, before.grid, before.block)
            };
            for warp in snapshot.warps.iter().filter(held) {
                if let Some(halt) = self.judge_gpu(Some(id))? {
                    return Ok(Progress::Halted(halt));
                }
                gpu.step_warp(warp.leader(), 1)?;
            }
        }
        Ok(Progress::Moved(StepEnd::LeftRange))
    }
}
