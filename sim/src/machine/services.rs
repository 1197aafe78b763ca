//! What device code can call on: global memory, output, the heap and the clock.

use std::time::SystemTime;

use cudbg_inject::sim_wire::ContextId;

use crate::exec::Device;
use crate::memory::{Memory, Placer, Use};

/// Output waits here until the program synchronises. Like hardware's buffer, it has an end.
const OUTPUT_LIMIT: usize = 64 << 20;
const HEAP_ALIGNMENT: u64 = 16;

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}

#[derive(Default)]
pub struct Output {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    overflowed: bool,
}

impl Output {
    fn has_room(&mut self) -> bool {
        let room = self.stdout.len() + self.stderr.len() < OUTPUT_LIMIT;
        if !room && !self.overflowed {
            let note =
                "cudbg-rs: kernels printed over 64 MiB between two waits; the rest is lost\n";
            self.stderr.extend(note.as_bytes());
        }
        self.overflowed = !room;
        room
    }
}

/// The memory behind device `malloc`, taken at the first call.
pub struct Heap {
    size: u64,
    free: u64,
    pieces: Option<Placer<()>>,
}

impl Heap {
    pub fn new(size: u64) -> Self {
        Self { size, free: size, pieces: None }
    }

    pub fn is_unused(&self) -> bool {
        self.pieces.is_none()
    }

    fn allocate(&mut self, size: u64, memory: &mut Memory, context: ContextId) -> Option<u64> {
        let size = size.max(1).checked_next_multiple_of(HEAP_ALIGNMENT)?;
        let left = self.free.checked_sub(size)?;
        if self.pieces.is_none() {
            let start = memory.allocate(context, self.size, Use::Driver).ok()?;
            self.pieces = Some(Placer::new(start..start + self.size, HEAP_ALIGNMENT, 0));
        }
        let address = self.pieces.as_mut()?.place(size, ())?;
        self.free = left;
        Some(address)
    }
}

pub struct Services<'a> {
    pub memory: &'a mut Memory,
    pub output: &'a mut Output,
    pub heap: &'a mut Heap,
    pub context: ContextId,
}

impl Device for Services<'_> {
    fn global(&mut self, address: u64) -> Option<(u64, &mut [u8])> {
        self.memory.reachable(address)
    }

    fn print(&mut self, text: &[u8]) {
        if self.output.has_room() {
            self.output.stdout.extend(text);
        }
    }

    fn print_assertion(&mut self, text: &[u8]) {
        self.output.stderr.extend(text);
    }

    fn malloc(&mut self, size: u64) -> u64 {
        self.heap.allocate(size, self.memory, self.context).unwrap_or(0)
    }

    fn free(&mut self, address: u64) -> bool {
        let piece = self.heap.pieces.as_mut().and_then(|pieces| pieces.remove(address));
        piece.map(|(size, ())| self.heap.free += size).is_some()
    }

    fn nanoseconds(&mut self) -> u64 {
        now()
    }
}
