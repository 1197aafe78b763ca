//! Integer arithmetic.

use super::form::Form;
use super::{Builder, Lowered};
use crate::exec::code::{Op, Source};
use crate::ptx::Type;

impl Builder<'_> {
    pub fn lower_integer(&mut self, form: &mut Form) -> Lowered {
        let ty = form.ty()?;
        if ty.paired {
            return self.lower_paired_integer(form, ty);
        }
        if form.name.starts_with('v') {
            return self.lower_simd(form, ty);
        }
        let sets_carry = form.flag("cc");
        if sets_carry || matches!(form.name, "addc" | "subc" | "madc") {
            return self.lower_extended(form, ty, sets_carry);
        }
        match (form.name, form.flag("sat")) {
            ("add", false) => self.elementwise::<2>(form, ty, |a, b, _| a.wrapping_add(b)),
            ("sub", false) => self.elementwise::<2>(form, ty, |a, b, _| a.wrapping_sub(b)),
            ("add", true) => self
                .elementwise::<2>(form, ty, move |a, b, _| ty.saturate(ty.value(a) + ty.value(b))),
            ("sub", true) => self
                .elementwise::<2>(form, ty, move |a, b, _| ty.saturate(ty.value(a) - ty.value(b))),
            (_, true) => None,
            ("mul" | "mad" | "mul24" | "mad24", _) => self.lower_product(form, ty),
            // Hardware gives all ones for a division by zero.
            ("div", _) => self.elementwise::<2>(form, ty, move |a, b, _| {
                divide(ty, a, b).map_or(u64::MAX, |r| r.0)
            }),
            ("rem", _) => self.elementwise::<2>(form, ty, move |a, b, _| {
                divide(ty, a, b).map_or(u64::MAX, |r| r.1)
            }),
            ("neg", _) => self.elementwise::<1>(form, ty, |a, _, _| a.wrapping_neg()),
            ("abs", _) => {
                self.elementwise::<1>(form, ty, move |a, _, _| ty.value(a).unsigned_abs() as u64)
            }
            ("min" | "max", _) => {
                let choose = chooser(form, ty);
                self.elementwise::<2>(form, ty, move |a, b, _| choose(a, b))
            }
            ("sad", _) => self.elementwise::<3>(form, ty, move |a, b, c| {
                c.wrapping_add(ty.value(a).abs_diff(ty.value(b)) as u64)
            }),
            ("dp4a" | "dp2a", _) => self.lower_dot_product(form, ty),
            _ => None,
        }
    }

    fn lower_paired_integer(&mut self, form: &mut Form, ty: Type) -> Lowered {
        let combine: Box<dyn Fn(u64, u64) -> u64 + Send + Sync> = match form.name {
            "add" => Box::new(u64::wrapping_add),
            "min" | "max" => Box::new(chooser(form, ty)),
            _ => return None,
        };
        self.elementwise::<2>(form, ty, move |a, b, _| {
            combine(a, b) & ty.mask() | combine(a >> ty.bits, b >> ty.bits) << ty.bits
        })
    }

    /// `vadd4` and its kin, on all bytes or half-words in their natural order.
    fn lower_simd(&mut self, form: &mut Form, result: Type) -> Lowered {
        let by_bytes = form.name.strip_suffix('4').map(|name| (name, 8));
        let (name, bits) = by_bytes.or(form.name.strip_suffix('2').map(|name| (name, 16)))?;
        let combine: fn(i128, i128) -> i128 = match name {
            "vadd" => |a, b| a + b,
            "vsub" => |a, b| a - b,
            "vavrg" => |a, b| (a + b + i128::from(a + b >= 0)) >> 1,
            "vabsdiff" => |a, b| (a - b).abs(),
            "vmin" => i128::min,
            "vmax" => i128::max,
            _ => return None,
        };
        let [result, left, right] = [result, form.ty()?, form.ty()?].map(|ty| Type { bits, ..ty });
        let (saturates, accumulates) = (form.flag("sat"), form.flag("add"));
        self.elementwise::<3>(form, Type::U32, move |a, b, c| {
            let part = |shift: u32| match combine(left.value(a >> shift), right.value(b >> shift)) {
                value if accumulates => value as u64,
                value if saturates => (result.saturate(value) & result.mask()) << shift,
                value => (value as u64 & result.mask()) << shift,
            };
            (0..32)
                .step_by(bits as usize)
                .map(part)
                .fold(if accumulates { c } else { 0 }, u64::wrapping_add)
        })
    }

    fn lower_product(&mut self, form: &mut Form, ty: Type) -> Lowered {
        let half = form.one_of(&["lo", "hi", "wide"])?;
        let (result, sources) = if form.name.starts_with("mul") {
            let (result, [a, b]) = self.operands(form, ty)?;
            (result, [a, b, self.constant(0)])
        } else {
            self.operands::<3>(form, ty)?
        };
        match half {
            _ if form.name.ends_with("24") => {
                let (short, shift) = (Type { bits: 24, ..ty }, if half == "hi" { 16 } else { 0 });
                self.compute(result, sources, move |a, b, c| {
                    (((short.value(a) * short.value(b)) >> shift) as u64).wrapping_add(c)
                })
            }
            "lo" => self.compute(result, sources, |a, b, c| a.wrapping_mul(b).wrapping_add(c)),
            "hi" => {
                self.compute(result, sources, move |a, b, c| high_half(ty, a, b).wrapping_add(c))
            }
            _ => self.compute(result, sources, move |a, b, c| {
                ty.extend(a).wrapping_mul(ty.extend(b)).wrapping_add(c)
            }),
        }
    }

    /// Sums that take or leave a carry.
    fn lower_extended(&mut self, form: &mut Form, ty: Type, sets_carry: bool) -> Lowered {
        let (result, [a, b]) = match form.name {
            "add" | "addc" | "sub" | "subc" => self.operands(form, ty)?,
            "mad" | "madc" => {
                let (result, [a, b, c]) = self.operands(form, ty)?;
                let product = match form.one_of(&["lo", "hi"])? {
                    "lo" => self.derive([a, b], |a, b, _| a.wrapping_mul(b)),
                    _ => self.derive([a, b], move |a, b, _| high_half(ty, a, b)),
                };
                (result, [product, c])
            }
            _ => return None,
        };
        let carry = self.carry();
        // A difference is a sum with the complement, so it leaves the carry set if it borrows
        // nothing. The compiler's 128-bit division relies on this.
        let subtracts = form.name.starts_with("sub");
        let carry_in = if form.name.ends_with('c') {
            Source::Register(carry)
        } else {
            self.constant(subtracts.into())
        };
        let sum = move |a: u64, b: u64, carry: u64| {
            let b = if subtracts { !b } else { b };
            u128::from(a & ty.mask()) + u128::from(b & ty.mask()) + u128::from(carry & 1)
        };
        let carry_out =
            self.derive([a, b, carry_in], move |a, b, c| (sum(a, b, c) >> ty.bits) as u64 & 1);
        self.compute(result, [a, b, carry_in], move |a, b, c| sum(a, b, c) as u64);
        if sets_carry {
            self.emit(Op::Move(carry, carry_out));
        }
        Some(())
    }

    fn lower_dot_product(&mut self, form: &mut Form, left: Type) -> Lowered {
        let right = Type { bits: 8, ..form.ty()? };
        let left = Type { bits: if form.name == "dp4a" { 8 } else { 16 }, ..left };
        let skip = if form.one_of(&["lo", "hi"]) == Some("hi") { 16 } else { 0 };
        self.elementwise::<3>(form, Type::U32, move |a, b, c| {
            let term = |at| left.value(a >> (at * left.bits)) * right.value(b >> (skip + at * 8));
            c.wrapping_add((0..32 / left.bits).map(term).sum::<i128>() as u64)
        })
    }
}

fn high_half(ty: Type, a: u64, b: u64) -> u64 {
    (ty.value(a).wrapping_mul(ty.value(b)) >> ty.bits) as u64
}

/// The quotient and the remainder.
#[inline]
fn divide(ty: Type, a: u64, b: u64) -> Option<(u64, u64)> {
    match (ty.extend(a), ty.extend(b)) {
        (_, 0) => None,
        (a, b) if ty.is_signed() => Some((
            (a as i64).wrapping_div(b as i64) as u64,
            (a as i64).wrapping_rem(b as i64) as u64,
        )),
        (a, b) => Some((a / b, a % b)),
    }
}

/// `min` or `max`
fn chooser(form: &mut Form, ty: Type) -> impl Fn(u64, u64) -> u64 + use<> {
    let (is_min, floor) = (form.name == "min", if form.flag("relu") { 0 } else { i128::MIN });
    move |a, b| {
        let (a, b) = (ty.value(a), ty.value(b));
        (if is_min { a.min(b) } else { a.max(b) }).max(floor) as u64
    }
}
