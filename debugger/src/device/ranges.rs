//! Sets of threads, as runs of neighbours in launch order.

use std::fmt;

use cudbg_backend::gpu::{Dim3, Grid};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Coordinates {
    pub block: Dim3,
    pub thread: Dim3,
}

impl Coordinates {
    fn next(self, grid: &Grid) -> Self {
        let after = |index: Dim3, size| Dim3::at(index.position_in(size).wrapping_add(1), size);
        match after(self.thread, grid.block_dim) {
            thread if thread.z < grid.block_dim.z => Self { thread, ..self },
            _ => Self { block: after(self.block, grid.grid_dim), thread: Dim3::default() },
        }
    }
}

/// Every thread from `first` to `last`, with no gap.
#[derive(Clone, Copy, Serialize)]
pub struct Run {
    pub first: Coordinates,
    pub last: Coordinates,
    pub count: usize,
}

impl Run {
    pub fn of(thread: Coordinates) -> Self {
        Self { first: thread, last: thread, count: 1 }
    }

    /// Takes in `thread` if it comes next in `grid`, and says whether it did.
    pub fn extend(&mut self, thread: Coordinates, grid: &Grid) -> bool {
        let follows = self.last.next(grid) == thread;
        if follows {
            (self.last, self.count) = (thread, self.count + 1);
        }
        follows
    }
}

/// Adds a thread that comes after all those in `runs`.
pub fn push(runs: &mut Vec<Run>, thread: Coordinates, grid: &Grid) {
    if !runs.last_mut().is_some_and(|run| run.extend(thread, grid)) {
        runs.push(Run::of(thread));
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, last, count } = self;
        write!(f, "block {}, thread {}", first.block, first.thread)?;
        match (count, first.block == last.block) {
            (1, _) => Ok(()),
            (_, true) => write!(f, " to {}", last.thread),
            (_, false) => write!(f, " to block {}, thread {}", last.block, last.thread),
        }
    }
}

pub fn threads(count: usize) -> String {
    format!("{count} thread{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_cross_rows_and_blocks_but_not_gaps() {
        let grid =
            Grid { grid_dim: [2, 2, 1].into(), block_dim: [2, 2, 1].into(), ..Grid::default() };
        let mut runs = Vec::new();
        for position in [1, 2, 4, 5, 6, 7, 8, 15] {
            let (block, thread) =
                (Dim3::at(position / 4, grid.grid_dim), Dim3::at(position % 4, grid.block_dim));
            push(&mut runs, Coordinates { block, thread }, &grid);
        }
        assert_eq!(
            runs.iter().map(Run::to_string).collect::<Vec<_>>(),
            [
                "block (0,0,0), thread (1,0,0) to (0,1,0)",
                "block (1,0,0), thread (0,0,0) to block (0,1,0), thread (0,0,0)",
                "block (1,1,0), thread (1,1,0)",
            ]
        );
    }
}
