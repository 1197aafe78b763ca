//! Ways past a trap that leave it in place, so that passing costs no second stop and holds up no
//! other thread.
//!
//! Relative branches are carried out by the tracer. Other instructions run from a copy, followed by
//! a jump back, in a slot. Slots lie in the unused end of an object's last page of code, which is
//! executable and near enough for `rip`-relative operands, so nothing has to be mapped.

use std::collections::BTreeMap;
use std::ops::Range;

use super::thread::Thread;
use crate::host::objects::Objects;
use crate::host::{Flow, Instruction, MAX_INSTRUCTION_LEN, Memory, Registers, Syntax, decode};

#[derive(Clone, Copy)]
pub enum Detour {
    Slot(u64),
    Branch(Branch),
}

#[derive(Clone, Copy)]
pub struct Branch {
    kind: BranchKind,
    target: u64,
    next: u64,
}

#[derive(Clone, Copy)]
enum BranchKind {
    Jump,
    /// With the condition code from the opcode's low four bits.
    Conditional(u8),
    Call,
}

impl Branch {
    /// Returns false if the stack cannot be written, which the processor itself must then find.
    pub fn take(self, registers: &mut Registers, memory: &Memory) -> bool {
        let taken = match self.kind {
            BranchKind::Jump => true,
            BranchKind::Conditional(code) => condition_holds(code, registers.0.eflags),
            BranchKind::Call => {
                let sp = registers.sp().wrapping_sub(8);
                if memory.write(sp, &self.next.to_le_bytes()).is_err() {
                    return false;
                }
                registers.set_sp(sp);
                true
            }
        };
        registers.set_pc(if taken { self.target } else { self.next });
        true
    }
}

fn condition_holds(code: u8, flags: u64) -> bool {
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 == 1);
    let less = sign != overflow;
    let tests = [overflow, carry, zero, carry || zero, sign, parity, less, less || zero];
    tests[usize::from(code >> 1 & 7)] != (code & 1 == 1)
}

/// `jmp *0(%rip)`, to be followed by the target.
const JUMP_ABSOLUTE: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];

struct Slot {
    origin: u64,
    /// The instruction as it stands at `origin`.
    original: Vec<u8>,
}

impl Slot {
    fn size(&self) -> u64 {
        (self.original.len() + JUMP_ABSOLUTE.len() + 8) as u64
    }
}

/// By address. A slot is never reused for another instruction, since a thread may be in it.
#[derive(Default)]
pub struct Slots(BTreeMap<u64, Slot>);

impl Slots {
    /// `None` if the instruction at `address` has to run in place.
    pub fn plan(
        &mut self,
        memory: &Memory,
        objects: &Objects,
        address: u64,
        is_hot: bool,
    ) -> Option<Detour> {
        let mut bytes = [0; MAX_INSTRUCTION_LEN];
        let readable = memory.read_some(address, &mut bytes);
        let instruction = decode(&bytes[..readable], address, Syntax::Att)?;
        let bytes = bytes.get(..instruction.len)?;
        if let Some(target) = instruction.target {
            let kind = match *bytes {
                [0xeb | 0xe9, ..] => BranchKind::Jump,
                [0xe8, ..] => BranchKind::Call,
                [code @ 0x70..=0x7f, ..] | [0x0f, code @ 0x80..=0x8f, ..] => {
                    BranchKind::Conditional(code & 0xf)
                }
                _ => return None,
            };
            return Some(Detour::Branch(Branch { kind, target, next: instruction.end() }));
        }
        // A call would push the slot's address. A system call may wait for another thread.
        if instruction.flow == Flow::Call || !(is_hot || instruction.flow == Flow::Kernel) {
            return None;
        }
        let existing = self.0.iter().find(|(_, s)| s.origin == address && s.original == bytes);
        let existing = existing.map(|(&start, _)| start);
        // The executable and the loader stay mapped for as long as any object does.
        let hosts = [Some(address), Some(objects.entry_point), objects.hook].into_iter().flatten();
        let mut paddings = hosts.filter_map(|inside| {
            Some(&objects.list.iter().find(|object| object.range.contains(&inside))?.padding)
        });
        existing
            .or_else(|| paddings.find_map(|room| self.fill(memory, room, &instruction, bytes)))
            .map(Detour::Slot)
    }

    fn fill(
        &mut self,
        memory: &Memory,
        room: &Range<u64>,
        instruction: &Instruction,
        bytes: &[u8],
    ) -> Option<u64> {
        let last = self.0.range(room.start..room.end.max(room.start)).next_back();
        let start = last.map_or(room.start, |(&start, slot)| start + slot.size());
        let slot = Slot { origin: instruction.address, original: bytes.to_vec() };
        if start + slot.size() > room.end {
            return None;
        }
        let mut code = relocate(instruction, bytes, start)?;
        code.extend(JUMP_ABSOLUTE);
        code.extend(instruction.end().to_le_bytes());
        memory.write(start, &code).ok()?;
        self.0.insert(start, slot);
        Some(start)
    }

    /// Moves a thread that has stopped in a slot to the same point in the program's own code.
    pub fn leave(&self, thread: &mut Thread) {
        let pc = thread.registers.pc();
        let Some((&start, slot)) = self.0.range(..=pc).next_back() else { return };
        if pc == start {
            thread.arrived = Some(slot.origin);
        }
        if pc - start <= slot.original.len() as u64 {
            // Not `set_pc`: an interrupted system call must still restart.
            thread.registers.0.rip = slot.origin + (pc - start);
        }
    }

    /// Drops the slots of an object that was unmapped.
    pub fn forget(&mut self, object: &Range<u64>) {
        self.0.retain(|start, _| !object.contains(start));
    }
}

/// The instruction as it must read at `address` to do the same.
fn relocate(instruction: &Instruction, bytes: &[u8], address: u64) -> Option<Vec<u8>> {
    let Some(operand) = instruction.rip_operand else { return Some(bytes.to_vec()) };
    let displacement =
        i32::try_from(operand.wrapping_sub(address + bytes.len() as u64) as i64).ok()?;
    let old = (operand.wrapping_sub(instruction.end()) as i32).to_le_bytes();
    // Only an immediate can follow the displacement.
    [0, 1, 2, 4].into_iter().find_map(|immediate_len| {
        let mut moved = bytes.to_vec();
        let field = moved.get_mut(..bytes.len().checked_sub(immediate_len)?)?.last_chunk_mut()?;
        (std::mem::replace(field, displacement.to_le_bytes()) == old).then_some(())?;
        let same = decode(&moved, address, Syntax::Att)?.rip_operand == Some(operand);
        same.then_some(moved)
    })
}
