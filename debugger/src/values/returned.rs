//! The value that a function has just returned, found by the calling convention.

use cudbg_dwarf::{Kind, Slot, Space, Type};

use super::commands::record;
use super::number::FloatFormat;
use super::render::Style;
use super::target::registers::{FIRST_X87, FIRST_XMM};
use super::types::{self, Scalar};
use super::value::{Fragment, Home, Register, Storage};
use super::{Context, Printed, Value};
use crate::session::Session;
use crate::stack::Frame;

const RAX: u16 = 0;
const RDX: u16 = 1;
const FIRST_DEVICE_RESULT: u32 = 4;
/// On either side, anything larger comes back in memory.
const MAX_IN_REGISTERS: u64 = 16;
const MAX_PARTS: usize = 256;

/// To be called once the thread is back in the caller. Adds the value to the history.
pub fn return_value(session: &Session, finished: &Frame) -> Option<Printed> {
    let image = &finished.machine.module.as_ref()?.image;
    let function = image.function_type(finished.source.scope.filter(|_| !finished.source.inlined)?);
    let Kind::Function(signature) = function.kind() else { return None };
    let ty = &signature.returns;
    if matches!(ty.plain().kind(), Kind::Void) {
        return None;
    }
    let caller = session.top_frame(session.focus().ok()?).ok()?;
    let context = Context::new(session, Some(&caller));
    let storage = if image.is_device() { on_device(ty)? } else { on_host(&context, ty)? };
    record(session, &context, &Value::new(ty.clone(), storage), Style::default()).ok()
}

/// The scalars in a type, each with its offset and size; `None` for a type that C++ passes in
/// memory because copying or destroying it runs code.
fn scalars(ty: &Type) -> Option<Vec<(u64, u64, Scalar)>> {
    let mut found = Vec::new();
    let mut pending = vec![(ty, 0u64)];
    for _ in 0..MAX_PARTS {
        let Some((ty, offset)) = pending.pop() else { return Some(found) };
        if let Some((element, count)) = types::elements(ty) {
            let at = |index: u64| offset.wrapping_add(index.wrapping_mul(element.size()));
            pending.extend((0..count.min(MAX_IN_REGISTERS)).map(|index| (element, at(index))));
        } else if let Kind::Aggregate(class) = ty.plain().kind() {
            if class.methods.iter().any(|method| method.is_virtual || method.copies_or_destroys) {
                return None;
            }
            let parts = class.bases.iter().chain(&class.members).filter(|member| !member.is_static);
            pending.extend(
                parts.map(|member| (&member.ty, offset.wrapping_add(member.bit_offset / 8))),
            );
        } else if matches!(ty.plain().kind(), Kind::Complex) {
            let half = (ty.size() / 2, Scalar::Float(FloatFormat::Double));
            found.extend([0, half.0].map(|at| (offset.wrapping_add(at), half.0, half.1)));
        } else {
            found.push((offset, ty.size(), types::scalar(ty)?));
        }
    }
    None
}

/// Each eight bytes go in the next integer register, or the next vector one if all are floats.
fn on_host(context: &Context<'_>, ty: &Type) -> Option<Storage> {
    let Some(scalars) = scalars(ty).filter(|_| ty.size() <= MAX_IN_REGISTERS) else {
        let address = context.target.read_register(Register::Host(RAX)).ok()??;
        return Some(Storage::Memory(Space::Generic, address as u64));
    };
    let in_register =
        |size, number| Fragment { size, home: Home::Register(Register::Host(number)) };
    if scalars.iter().any(|(.., scalar)| *scalar == Scalar::Float(FloatFormat::Extended)) {
        return Some(Storage::Pieces([in_register(16, FIRST_X87)].into()));
    }
    let (mut integers, mut vectors) = ([RAX, RDX].into_iter(), FIRST_XMM..);
    let word = |word: u64| {
        let mut inside = scalars.iter().filter(|(offset, ..)| offset / 8 == word).peekable();
        let is_float = inside.peek().is_some()
            && inside.all(|(.., scalar)| matches!(scalar, Scalar::Float(_)));
        Some(in_register(8, if is_float { vectors.next() } else { integers.next() }?))
    };
    Some(Storage::Pieces((0..ty.size().div_ceil(8)).map(word).collect::<Option<_>>()?))
}

/// Results start at R4. How a struct with narrow members is spread there is not documented.
fn on_device(ty: &Type) -> Option<Storage> {
    let scalars = scalars(ty).filter(|_| ty.size() <= MAX_IN_REGISTERS)?;
    let word = |index: u64| {
        let register = Register::Device(Slot::Register(FIRST_DEVICE_RESULT + index as u32));
        Fragment { size: 4, home: Home::Register(register) }
    };
    let is_plain = scalars.len() == 1 || scalars.iter().all(|(_, size, _)| *size >= 4);
    is_plain.then(|| Storage::Pieces((0..ty.size().div_ceil(4)).map(word).collect()))
}
