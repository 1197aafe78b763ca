//! Host frames, from call frame information or, where there is none, from the frame pointer.

use anyhow::{Context, Result, ensure};
use cudbg_backend::host::ThreadId;
use cudbg_dwarf::{HostRegisters, Unwound};

use super::{Machine, Registers};
use crate::session::Session;

const SP: usize = HostRegisters::SP;
const BP: usize = HostRegisters::BP;
const PC: usize = HostRegisters::PC;

pub struct HostFrame {
    pub thread: ThreadId,
    pub values: HostRegisters,
    /// The stack slot in which a callee saved each register, if one did.
    saved_at: [Option<u64>; 17],
    pub(super) unwound: Option<Unwound>,
}

impl HostFrame {
    pub fn is_signal_trampoline(&self) -> bool {
        self.unwound.as_ref().is_some_and(|unwound| unwound.signal_frame)
    }

    /// Changes a general register, by DWARF number, as this frame will see it.
    pub fn set_register(&self, session: &Session, number: usize, value: u64) -> Result<()> {
        let process = session.process()?;
        session.stacks.clear();
        if let Some(slot) = self.saved_at.get(number).context("There is no such register.")? {
            return Ok(process.memory().write(*slot, &value.to_le_bytes())?);
        }
        let mut registers = process.registers(self.thread)?;
        let live = registers.dwarf(number as u16);
        ensure!(live == self.values.0[number], "That register was not saved in this frame.");
        registers.set_dwarf(number as u16, value);
        Ok(process.set_registers(self.thread, registers)?)
    }
}

pub(super) fn innermost(session: &Session, thread: ThreadId) -> Result<Machine> {
    let registers = session.process()?.registers(thread)?;
    let values = HostRegisters(std::array::from_fn(|number| registers.dwarf(number as u16)));
    let frame = HostFrame { thread, values, saved_at: [None; 17], unwound: None };
    Ok(machine(session, frame, 0, registers.pc(), registers.pc()))
}

pub(super) fn caller(session: &Session, callee: &Machine, frame: &HostFrame) -> Option<Machine> {
    let unwound = frame.unwound.as_ref()?;
    let pc = unwound.caller.0[PC].filter(|pc| *pc != 0)?;
    // A signal handler may run on a stack of its own; elsewhere a stack that does not grow is damaged.
    if !unwound.signal_frame && unwound.caller.0[SP] <= frame.values.0[SP] && callee.depth > 0 {
        return None;
    }
    let saved_at =
        std::array::from_fn(|number| unwound.saved_at[number].or(frame.saved_at[number]));
    let caller =
        HostFrame { thread: frame.thread, values: unwound.caller, saved_at, unwound: None };
    Some(machine(session, caller, callee.depth + 1, pc, pc - u64::from(!unwound.signal_frame)))
}

fn machine(
    session: &Session,
    mut frame: HostFrame,
    depth: usize,
    pc: u64,
    lookup_pc: u64,
) -> Machine {
    let module = session.host_module_at(lookup_pc).cloned();
    let mut read = |address| session.process().ok()?.memory().read_u64(address).ok();
    let described = module.as_ref().and_then(|module| {
        module.image.unwind(module.offset(lookup_pc), &frame.values, &mut read).ok().flatten()
    });
    frame.unwound = described.or_else(|| {
        let is_code = |address| {
            let module = session.host_module_at(address);
            module.is_some_and(|module| module.image.contains_code(module.offset(address)))
        };
        let is_frameless = depth == 0
            && (read(pc).is_none() || frame.values.0[SP].and_then(read).is_some_and(is_code));
        guess(&frame.values, is_frameless, &mut read)
    });
    Machine { depth, pc, lookup_pc, module, registers: Registers::Host(Box::new(frame)) }
}

/// After a call through a bad pointer, and in assembly such as `clone3`, the return address is on
/// top of the stack. Other code with no unwind rules is taken to keep a frame pointer.
fn guess(
    values: &HostRegisters,
    is_frameless: bool,
    read: &mut dyn FnMut(u64) -> Option<u64>,
) -> Option<Unwound> {
    let mut caller = HostRegisters::default();
    let return_slot = if is_frameless {
        caller = *values;
        values.0[SP]?
    } else {
        let base = values.0[BP].filter(|base| Some(*base) >= values.0[SP])?;
        caller.0[BP] = read(base);
        base.checked_add(8)?
    };
    let cfa = return_slot.checked_add(8)?;
    caller.0[SP] = Some(cfa);
    caller.0[PC] = read(return_slot);
    Some(Unwound { cfa, caller, saved_at: [None; 17], signal_frame: false })
}
