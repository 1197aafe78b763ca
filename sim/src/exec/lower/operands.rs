//! Turns operands into rows.

use super::Builder;
use super::form::Form;
use super::scope::Binding;
use crate::exec::code::{LANES, Op, Register, Source};
use crate::exec::link::Symbol;
use crate::exec::special::Special;
use crate::ptx::{Operand, Space, Type};

impl Builder<'_> {
    pub fn temporary(&mut self) -> Register {
        if self.temporaries_used == self.temporaries.len() {
            let row = self.new_rows(1).start;
            self.temporaries.push(row);
        }
        self.temporaries_used += 1;
        self.temporaries[self.temporaries_used - 1]
    }

    /// Emits an operation into a temporary.
    pub fn produce(&mut self, op: impl FnOnce(Register) -> Op) -> Source {
        let result = self.temporary();
        self.emit(op(result));
        Source::Register(result)
    }

    pub fn constant(&mut self, value: u64) -> Source {
        Source::Constant(*self.constant_indexes.entry(value).or_insert_with(|| {
            self.constants.push([value; LANES]);
            self.constants.len() as u32 - 1
        }))
    }

    /// A register to write to; `_` discards the value.
    pub fn register(&mut self, name: &str) -> Option<Register> {
        match self.lookup(name) {
            Some(Binding::Register(register)) => Some(register),
            _ => (name == "_").then(|| self.temporary()),
        }
    }

    pub fn result(&mut self, operand: &Operand) -> Option<Register> {
        match operand {
            Operand::Name(name) => self.register(name),
            _ => None,
        }
    }

    /// `d` or `d|p`
    pub fn result_pair(&mut self, operand: &Operand) -> Option<(Register, Option<Register>)> {
        match operand {
            Operand::Pair(first, second) => {
                Some((self.register(first)?, Some(self.register(second)?)))
            }
            _ => Some((self.result(operand)?, None)),
        }
    }

    pub fn source(&mut self, operand: &Operand, ty: Type) -> Option<Source> {
        match *operand {
            Operand::Name(name) => Some(self.value_of(name)?.0),
            Operand::Number(number) => Some(self.constant(number.bits(ty))),
            Operand::Negated(name) => {
                let predicate = self.value_of(name)?.0;
                Some(self.derive([predicate], |p, _, _| !p & 1))
            }
            Operand::Displaced(name, offset) => {
                let base = self.value_of(name)?.0;
                Some(self.derive([base], move |base, _, _| base.wrapping_add(offset)))
            }
            _ => None,
        }
    }

    /// The result and exactly `N` sources of type `ty`.
    pub fn operands<const N: usize>(
        &mut self,
        form: &Form,
        ty: Type,
    ) -> Option<(Register, [Source; N])> {
        let (result, rest) = form.operands.split_first()?;
        let sources: Vec<Source> =
            rest.iter().map(|operand| self.source(operand, ty)).collect::<Option<_>>()?;
        Some((self.result(result)?, sources.try_into().ok()?))
    }

    /// Emits an instruction of the shape `d, a[, b[, c]]`.
    pub fn elementwise<const N: usize>(
        &mut self,
        form: &Form,
        ty: Type,
        f: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static,
    ) -> Option<()> {
        let (result, sources) = self.operands::<N>(form, ty)?;
        self.compute(result, sources, f)
    }

    /// A register's value, or the address of a variable together with its space.
    pub fn value_of(&mut self, name: &str) -> Option<(Source, Option<Space>)> {
        match self.lookup(name) {
            Some(Binding::Register(register)) => Some((Source::Register(register), None)),
            Some(Binding::KernelParameter(offset)) => {
                Some((self.constant(offset.into()), Some(Space::Param)))
            }
            Some(Binding::Local(place) | Binding::Argument(_, Some(place))) => {
                Some((self.produce(|result| Op::LocalAddress(result, place)), Some(Space::Local)))
            }
            Some(_) => None,
            None => self.value_of_outer(name),
        }
    }

    fn value_of_outer(&mut self, name: &str) -> Option<(Source, Option<Space>)> {
        if let Some(special) = Special::from_name(name) {
            return Some((self.produce(|result| Op::Special(result, special)), None));
        }
        let symbols = &self.program.symbols;
        match symbols.resolve(self.id, name) {
            Some(Symbol::Global(address)) => Some((self.constant(address), Some(Space::Global))),
            Some(Symbol::Function(id)) => {
                Some((self.constant(symbols.functions[id].pointer), None))
            }
            Some(Symbol::Shared(id)) => {
                Some((self.produce(|result| Op::SharedAddress(result, id)), Some(Space::Shared)))
            }
            None => {
                self.refusal = Some(format!("`{name}`, which the module's PTX does not define"));
                None
            }
        }
    }
}
