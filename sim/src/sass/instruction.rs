//! The few fields of a machine instruction (sm_75 and later) that tell where a call returns,
//! which instruction faults and which register holds its address.

use crate::ptx::Space;
use cudbg_dwarf::Image;

pub const INSTRUCTION_SIZE: u64 = 16;

/// The low half of an instruction.
#[derive(Clone, Copy)]
pub struct Instruction(u64);

impl Instruction {
    pub fn at(cubin: &Image, address: u64) -> Option<Instruction> {
        Some(Instruction(u64::from_le_bytes(*cubin.read(address, 8)?.first_chunk()?)))
    }

    /// Without the bits that choose the kinds of the operands.
    fn opcode(self) -> u64 {
        self.0 & 0x1ff
    }

    pub fn is_call(self) -> bool {
        matches!(self.opcode(), 0x143 | 0x144)
    }

    pub fn is_trap(self) -> bool {
        self.opcode() == 0x15c
    }

    /// The space that a load, store or atomic uses.
    pub fn space(self) -> Option<Space> {
        Some(match self.opcode() {
            0x180 | 0x185 | 0x18a | 0x18b | 0x1a2 => Space::Generic,
            0x181 | 0x186 | 0x18e | 0x1a3 | 0x1a6 | 0x1a8 | 0x1a9 => Space::Global,
            0x183 | 0x187 => Space::Local,
            0x184 | 0x188 | 0x18c | 0x18d => Space::Shared,
            _ => return None,
        })
    }

    /// The register and the displacement of a memory operand.
    pub fn address_operand(self, sm: u32) -> (u32, i64) {
        let is_wide = sm < 80 && matches!(self.opcode(), 0x180 | 0x185);
        ((self.0 >> 24) as u32 & 0xff, self.0 as i64 >> if is_wide { 32 } else { 40 })
    }
}
