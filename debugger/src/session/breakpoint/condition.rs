//! Tests a breakpoint's condition for one thread.

use anyhow::Result;
use cudbg_backend::gpu;

use crate::session::Session;
use crate::stack::Thread;
use crate::values::{Context, Coordinates, Expr};

impl Session {
    /// A test of block and thread coordinates is answered from the snapshot, with no lane read.
    pub fn holds_in(&self, thread: Thread, condition: &Expr) -> Result<bool> {
        if let Some(lane) = thread.lane().filter(|_| condition.uses_only_coordinates()) {
            let snapshot = self.gpu()?.snapshot()?;
            let warp = snapshot.warp(lane.warp).ok_or(gpu::Error::NoSuchLane)?;
            let grid = snapshot.grid(lane.warp.device, warp.grid).ok_or(gpu::Error::NoSuchLane)?;
            let (thread, block) = (warp.thread_index(lane.lane), warp.block);
            return condition.evaluate_coordinates(&Coordinates {
                thread,
                block,
                block_dim: grid.block_dim,
                grid_dim: grid.grid_dim,
            });
        }
        Context::new(self, Some(&*self.top_frame(thread)?)).holds(condition)
    }
}
