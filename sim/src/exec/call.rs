//! Calls, returns and stack frames.

use super::code::{Call, Callee, Function, Lanes, Op, Source};
use super::interpret::{Failure, Machine};
use super::local::{MAX_LOCAL_BYTES, STACK_TOP};
use super::warp::{Frame, Group, Warp};
use super::{Fault, FaultKind, Launch};

/// Every real frame holds at least its return address and a saved register or two.
const MIN_RECURSIVE_FRAME: u32 = 16;

/// A warp at the first instruction of the kernel.
pub fn start(launch: &Launch, lanes: u32) -> Warp {
    let (id, function) = (launch.kernel.id, launch.program.function(launch.kernel.id));
    let frame = lay_out(id, function, 0, STACK_TOP, STACK_TOP);
    let mut warp = Warp::new(Group::new(lanes, frame));
    if !make_room(&mut warp, &frame, function) {
        warp.fault = Some(Fault { kind: FaultKind::StackOverflow, pc: launch.kernel.entry, lanes });
    }
    warp
}

fn lay_out(id: usize, function: &Function, base: u32, stack: u32, side: u32) -> Frame {
    let layout = &function.frame;
    // A prologue rounds the stack pointer down for an over-aligned variable.
    let slack = layout.depot.map_or(0, |(offset, align)| stack.wrapping_add_signed(offset) % align);
    let side_start = side.next_multiple_of(layout.side_align.max(1));
    let side_end = side_start + layout.side_size;
    Frame { function: id, index: 0, base, cfa: stack - slack, side_start, side_end }
}

/// False if the frame needs more local memory than a thread can have.
fn make_room(warp: &mut Warp, frame: &Frame, function: &Function) -> bool {
    warp.registers.reserve(frame, function);
    let low = frame.cfa.saturating_sub(function.frame.size);
    let fits = frame.side_end - low <= MAX_LOCAL_BYTES;
    if fits {
        warp.local.cover(low, frame.side_end);
    }
    fits
}

impl Machine<'_> {
    pub fn call(&mut self, function: &Function, call: &Call) -> Result<(), Failure> {
        let id = match call.callee {
            Callee::Builtin(builtin) => return self.call_builtin(function, call, builtin),
            Callee::Function(id) => id,
            Callee::Pointer(pointer) => {
                let (lanes, pointer) = self.agreeing(function, pointer, u64::MAX);
                let id = self.launch.program.function_at_pointer(pointer);
                let id = id.ok_or((FaultKind::InvalidPc, lanes))?;
                self.narrow_to(lanes);
                id
            }
        };
        let callee = self.launch.program.function(id);
        let Group { frame: caller, lanes, .. } = self.warp.active;
        let base = caller.base + function.register_count;
        let frame = lay_out(id, callee, base, caller.cfa - function.frame.size, caller.side_end);
        if self.recurses_too_deep(&frame, callee) || !make_room(self.warp, &frame, callee) {
            return Err((FaultKind::StackOverflow, lanes));
        }
        for (argument, parameter) in call.arguments.iter().zip(&callee.parameters) {
            for (source, register) in argument.iter().zip(parameter.clone()) {
                let row = *self.read(function, *source);
                self.warp.registers.write(base, register, lanes, &row);
            }
        }
        self.warp.active.callers.push(caller);
        self.warp.active.frame = frame;
        Ok(())
    }

    /// The driver sizes the stack for any chain of calls that it can foresee; recursion gets
    /// only the configured limit.
    fn recurses_too_deep(&self, frame: &Frame, callee: &Function) -> bool {
        let group = &self.warp.active;
        if group.frames().all(|caller| caller.function != frame.function) {
            return false;
        }
        let machine = STACK_TOP - frame.cfa + callee.frame.size;
        let least = MIN_RECURSIVE_FRAME * group.callers.len() as u32;
        let used = machine.max(frame.side_end - STACK_TOP).max(least);
        used > self.launch.stack_limit.min(MAX_LOCAL_BYTES) + self.launch.kernel.local_bytes
    }

    pub fn return_to_caller(&mut self, function: &Function) {
        let Some(caller) = self.warp.active.callers.pop() else { return self.exit() };
        let callee = std::mem::replace(&mut self.warp.active.frame, caller);
        if let Op::Call(call) = &self.function().steps[caller.index as usize].op {
            for (from, to) in function.results.iter().zip(&call.results) {
                for (from, to) in from.clone().zip(to.clone()) {
                    let row =
                        *self.warp.registers.read(function, callee.base, Source::Register(from));
                    self.write(to, self.warp.active.lanes, &row);
                }
            }
        }
        self.warp.active.frame.index += 1;
    }

    fn largest(&self, function: &Function, source: Source, lanes: u32) -> u64 {
        let row = self.read(function, source);
        Lanes(lanes).map(|lane| row[lane]).max().unwrap_or(0)
    }

    /// `alloca`. All lanes get as much as the greediest asks for.
    pub fn allocate(
        &mut self,
        function: &Function,
        size: Source,
        align: u32,
        lanes: u32,
    ) -> Result<u32, Failure> {
        let size = self.largest(function, size, lanes).min(MAX_LOCAL_BYTES.into()) as u32;
        let start = self.warp.active.frame.side_end.next_multiple_of(align);
        let frame = Frame { side_end: start + size, ..self.warp.active.frame };
        if !make_room(self.warp, &frame, function) {
            return Err((FaultKind::StackOverflow, lanes));
        }
        self.warp.active.frame = frame;
        Ok(start)
    }

    /// `stackrestore`
    pub fn release(&mut self, function: &Function, saved: Source, lanes: u32) {
        let saved = self.largest(function, saved, lanes) as u32;
        let frame = &mut self.warp.active.frame;
        frame.side_end = saved.clamp(frame.side_start, frame.side_end);
    }
}
