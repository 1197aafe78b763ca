//! Finds the device functions that may wait in a loop for another thread or the host.

use std::collections::{HashMap, HashSet};

use cudbg_dwarf::{Image, PtxUnit};

/// What the PTX of a cubin's functions does, each known by its entry.
#[derive(Default)]
pub(super) struct Calls {
    callers: HashMap<u64, Vec<u64>>,
    looping: HashSet<u64>,
    /// Those that read memory in a way meant to see another thread's writes.
    listening: HashSet<u64>,
}

impl Calls {
    /// The unit's rows must be in the order of their lines.
    pub fn read(&mut self, image: &Image, unit: &PtxUnit) {
        let entries: HashMap<_, _> = image
            .symbols()
            .filter(|symbol| symbol.is_code())
            .map(|symbol| (symbol.name, symbol.address))
            .collect();
        let mut labels = HashSet::new();
        for (index, line) in unit.lines.iter().enumerate() {
            let row =
                unit.rows.partition_point(|row| (row.line as usize) <= index + 1).checked_sub(1);
            let Some(function) = row
                .and_then(|row| image.symbol_at(unit.rows[row].address))
                .map(|symbol| symbol.address)
            else {
                continue;
            };
            // A declaration names a function without calling it.
            if line.starts_with('.') {
                continue;
            }
            for word in line.split(|c: char| c.is_whitespace() || ",;()".contains(c)) {
                if let Some(label) = word.strip_suffix(':') {
                    labels.insert((function, label));
                } else if labels.contains(&(function, word)) {
                    self.looping.insert(function);
                } else if let Some(callee) = entries.get(word) {
                    self.callers.entry(*callee).or_default().push(function);
                } else if is_listening(word) {
                    self.listening.insert(function);
                }
            }
        }
    }

    pub fn polling_functions(&self) -> HashSet<u64> {
        let listening = self.with_callers(self.listening.clone());
        self.with_callers(listening.intersection(&self.looping).copied().collect())
    }

    fn with_callers(&self, mut functions: HashSet<u64>) -> HashSet<u64> {
        let mut unvisited: Vec<_> = functions.iter().copied().collect();
        while let Some(callee) = unvisited.pop() {
            unvisited.extend(
                self.callers
                    .get(&callee)
                    .into_iter()
                    .flatten()
                    .filter(|caller| functions.insert(**caller)),
            );
        }
        functions
    }
}

fn is_listening(opcode: &str) -> bool {
    let mut parts = opcode.split('.');
    match parts.next() {
        Some("atom" | "nanosleep" | "mbarrier") => true,
        Some("ld") => parts.any(|part| matches!(part, "volatile" | "acquire" | "relaxed")),
        _ => false,
    }
}
