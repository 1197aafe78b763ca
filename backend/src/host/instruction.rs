//! x86-64 instructions, decoded by capstone.

use capstone::arch::x86::{ArchMode, ArchSyntax};
use capstone::arch::{BuildsCapstone, BuildsCapstoneSyntax};
use capstone::{Capstone, InsnGroupType};

pub const MAX_INSTRUCTION_LEN: usize = 15;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    #[default]
    Att,
    Intel,
}

/// Where execution goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call,
    Return,
    /// Conditional or not.
    Jump,
    /// A system call or software interrupt.
    Kernel,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    pub len: usize,
    pub mnemonic: String,
    pub operands: String,
    pub flow: Flow,
    /// Where a direct call or jump goes.
    pub target: Option<u64>,
    /// The address that an operand relative to `rip` names.
    pub rip_operand: Option<u64>,
}

impl Instruction {
    /// The address of the next instruction.
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.len as u64)
    }
}

thread_local! {
    static ATT: Option<Capstone> = engine(ArchSyntax::Att);
    static INTEL: Option<Capstone> = engine(ArchSyntax::Intel);
}

fn engine(syntax: ArchSyntax) -> Option<Capstone> {
    Capstone::new().x86().mode(ArchMode::Mode64).syntax(syntax).detail(true).build().ok()
}

/// Decodes the instruction at the start of `bytes`, which lie at `address`.
pub fn decode(bytes: &[u8], address: u64, syntax: Syntax) -> Option<Instruction> {
    let engine = match syntax {
        Syntax::Att => &ATT,
        Syntax::Intel => &INTEL,
    };
    engine.with(|engine| decode_with(engine.as_ref()?, bytes, address))
}

fn decode_with(engine: &Capstone, bytes: &[u8], address: u64) -> Option<Instruction> {
    use capstone::arch::DetailsArchInsn;
    use capstone::arch::x86::{X86OperandType, X86Reg};

    let decoded = engine.disasm_count(bytes, address, 1).ok()?;
    let raw = decoded.first()?;
    let detail = engine.insn_detail(raw).ok()?;
    let in_group = |group| detail.groups().iter().any(|id| u32::from(id.0) == group);
    let relative = in_group(InsnGroupType::CS_GRP_BRANCH_RELATIVE);
    let flow = if in_group(InsnGroupType::CS_GRP_CALL) {
        Flow::Call
    } else if in_group(InsnGroupType::CS_GRP_RET) {
        Flow::Return
    } else if relative || in_group(InsnGroupType::CS_GRP_JUMP) {
        Flow::Jump
    } else if in_group(InsnGroupType::CS_GRP_INT) {
        Flow::Kernel
    } else {
        Flow::Next
    };
    let mut instruction = Instruction {
        address,
        len: raw.len(),
        mnemonic: raw.mnemonic()?.to_owned(),
        operands: raw.op_str()?.to_owned(),
        flow,
        target: None,
        rip_operand: None,
    };
    for operand in detail.arch_detail().x86()?.operands() {
        match operand.op_type {
            X86OperandType::Imm(target) if relative => instruction.target = Some(target as u64),
            X86OperandType::Mem(at) if u32::from(at.base().0) == X86Reg::X86_REG_RIP => {
                instruction.rip_operand = Some(instruction.end().wrapping_add_signed(at.disp()));
            }
            _ => {}
        }
    }
    Some(instruction)
}

impl super::Memory {
    /// The instruction at `address`, if it is readable and valid.
    pub fn instruction(&self, address: u64) -> Option<Instruction> {
        let mut bytes = [0; MAX_INSTRUCTION_LEN];
        let len = self.read_some(address, &mut bytes);
        decode(&bytes[..len], address, Syntax::Att)
    }
}
