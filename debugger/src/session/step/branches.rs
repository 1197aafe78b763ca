//! Where a warp can leave straight-line code, so that a step can run to there in one call.

use cudbg_dwarf::{DebugLevel, Image};

/// PTX instructions that jump, end a thread, or wait for other threads.
const CONTROL: [&str; 13] = [
    "bra", "brx", "call", "ret", "exit", "trap", "brkpt", "bar", "barrier", "mbarrier", "shfl",
    "vote", "match",
];

/// The sorted start of each PTX row of a `-G` cubin, and whether the row is straight-line code.
/// Optimised code is reordered, so its rows prove nothing and it has none here.
#[derive(Default)]
pub struct Branches(Vec<(u64, bool)>);

impl Branches {
    pub(super) fn of(image: &Image) -> Self {
        let units =
            (image.debug_level() == DebugLevel::Full).then(|| image.ptx_units().ok()).flatten();
        let mut rows = Vec::new();
        for unit in units.unwrap_or_default() {
            let mut unit_rows = unit.rows;
            unit_rows.sort_by_key(|row| row.line);
            let ends =
                unit_rows.iter().skip(1).map(|row| row.line as usize).chain([unit.lines.len() + 1]);
            let spans: Vec<_> = unit_rows.iter().zip(ends).collect();
            for (index, (row, end)) in spans.iter().enumerate() {
                // Instructions with no row of their own may be counted to either neighbour.
                let start = index
                    .checked_sub(1)
                    .map_or(row.line.saturating_sub(1), |previous| spans[previous].0.line)
                    as usize;
                let lines =
                    unit.lines.get(start..(end - 1).max(row.line as usize)).unwrap_or_default();
                rows.push((
                    row.address,
                    !lines.is_empty() && !lines.iter().any(|line| is_control(line)),
                ));
            }
        }
        rows.sort_unstable();
        rows.dedup_by_key(|(address, _)| *address);
        Self(rows)
    }

    /// The furthest row start, up to `limit`, that a warp at `pc` is sure to reach.
    pub(super) fn straight_until(&self, pc: u64, limit: u64) -> Option<u64> {
        let current = self.0.partition_point(|(address, _)| *address <= pc).checked_sub(1)?;
        let pairs = self.0[current..].windows(2).take_while(|pair| pair[0].1 && pair[1].0 <= limit);
        pairs.last().map(|pair| pair[1].0)
    }
}

fn is_control(line: &str) -> bool {
    let mut words = line.split(|c: char| c.is_whitespace() || matches!(c, ';' | '{' | '}'));
    words.any(|word| CONTROL.contains(&word.split('.').next().unwrap_or_default()))
}
