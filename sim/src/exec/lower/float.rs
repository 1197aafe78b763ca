//! Floating-point arithmetic.

use super::form::Form;
use super::{Builder, Lowered};
use crate::exec::rounding::{Exact, Format, Rounding};
use crate::ptx::{Class, Type};

#[inline(always)]
fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// Hardware has one single-precision NaN.
#[inline(always)]
fn single_bits(value: f32) -> u64 {
    (if value.is_nan() { 0x7fff_ffff } else { value.to_bits() }).into()
}

/// The common operations in a type and rounding mode that the host has.
macro_rules! native {
    ($builder:ident, $form:ident, $ty:ident, $from:path, $to:path) => {
        match $form.name {
            "add" => {
                return $builder.elementwise::<2>($form, $ty, |a, b, _| $to($from(a) + $from(b)))
            }
            "sub" => {
                return $builder.elementwise::<2>($form, $ty, |a, b, _| $to($from(a) - $from(b)))
            }
            "mul" => {
                return $builder.elementwise::<2>($form, $ty, |a, b, _| $to($from(a) * $from(b)))
            }
            "div" => {
                return $builder.elementwise::<2>($form, $ty, |a, b, _| $to($from(a) / $from(b)))
            }
            "fma" | "mad" => {
                return $builder.elementwise::<3>($form, $ty, |a, b, c| {
                    $to($from(a).mul_add($from(b), $from(c)))
                });
            }
            _ => {}
        }
    };
}

type Operation = fn(f64, f64, f64, Rounding) -> Exact;

impl Builder<'_> {
    pub fn lower_float(&mut self, form: &mut Form) -> Lowered {
        let ty = form.ty().filter(|ty| matches!(ty.class, Class::Float | Class::BrainFloat))?;
        let format = form.format(ty);
        // The correctly rounded result is within every approximation's error bound.
        form.one_of(&["approx", "full"]);
        let is_plain = format.rounding == Rounding::NearestEven
            && !(format.flush || format.saturate || format.relu || ty.paired);
        match ty.bits {
            32 if is_plain => native!(self, form, ty, single, single_bits),
            64 if is_plain => native!(self, form, ty, f64::from_bits, f64::to_bits),
            _ => {}
        }
        let sign = 1u64 << (ty.bits - 1);
        let signs = if ty.paired { sign | sign << ty.bits } else { sign };
        match form.name {
            "neg" if !format.flush => self.elementwise::<1>(form, ty, move |a, _, _| a ^ signs),
            "abs" if !format.flush => self.elementwise::<1>(form, ty, move |a, _, _| a & !signs),
            "copysign" => self.elementwise::<2>(form, ty, move |a, b, _| a & signs | b & !signs),
            "min" | "max" => self.lower_extremum(form, format),
            "testp" => self.lower_test(form, format),
            name => {
                let (count, operation) = operation(name)?;
                let f = move |a, b, c| {
                    format.map([a, b, c], |a, b, c| operation(a, b, c, format.rounding))
                };
                match count {
                    1 => self.elementwise::<1>(form, ty, f),
                    2 => self.elementwise::<2>(form, ty, f),
                    _ => self.elementwise::<3>(form, ty, f),
                }
            }
        }
    }

    fn lower_extremum(&mut self, form: &mut Form, format: Format) -> Lowered {
        let (is_min, keeps_nan) = (form.name == "min", form.flag("NaN"));
        let choose = move |a: f64, b: f64| match (a.is_nan(), b.is_nan()) {
            (true, _) | (_, true) if keeps_nan => f64::NAN,
            (true, _) => b,
            (_, true) => a,
            _ if a.total_cmp(&b).is_lt() == is_min => a,
            _ => b,
        };
        let f = move |a, b, c| format.map([a, b, c], |a, b, c| choose(choose(a, b), c).into());
        match form.operands.len() {
            4 => self.elementwise::<3>(form, format.ty, f),
            _ => self.elementwise::<2>(form, format.ty, f),
        }
    }

    fn lower_test(&mut self, form: &mut Form, format: Format) -> Lowered {
        let test: fn(f64, bool) -> bool = form.take(|name| {
            Some(match name {
                "finite" => |value: f64, _| value.is_finite(),
                "infinite" => |value: f64, _| value.is_infinite(),
                "number" => |value: f64, _| !value.is_nan(),
                "notanumber" => |value: f64, _| value.is_nan(),
                "normal" => |value: f64, subnormal: bool| value.is_finite() && !subnormal,
                "subnormal" => |_, subnormal| subnormal,
                _ => return None,
            })
        })?;
        self.elementwise::<1>(form, format.ty, move |a, _, _| {
            let value = format.decode(a);
            test(value, format.is_subnormal(value)).into()
        })
    }
}

/// The number of operands, and what is done with them.
fn operation(name: &str) -> Option<(usize, Operation)> {
    Some(match name {
        "add" => (2, |a, b, _, rounding| Exact::sum(a, b, rounding)),
        "sub" => (2, |a, b, _, rounding| Exact::sum(a, -b, rounding)),
        "mul" => (2, |a, b, _, _| Exact::product(a, b)),
        "div" => (2, |a, b, _, _| Exact::quotient(a, b)),
        "fma" | "mad" => (3, Exact::fused),
        "neg" => (1, |a, _, _, _| (-a).into()),
        "abs" => (1, |a, _, _, _| a.abs().into()),
        "rcp" => (1, |a, _, _, _| Exact::quotient(1.0, a)),
        "sqrt" => (1, |a, _, _, _| Exact::root(a)),
        "rsqrt" => (1, |a, _, _, _| a.sqrt().recip().into()),
        "sin" => (1, |a, _, _, _| libm::sin(a).into()),
        "cos" => (1, |a, _, _, _| libm::cos(a).into()),
        "tanh" => (1, |a, _, _, _| libm::tanh(a).into()),
        "lg2" => (1, |a, _, _, _| libm::log2(a).into()),
        "ex2" => (1, |a, _, _, _| libm::exp2(a).into()),
        _ => return None,
    })
}

/// The sum that `atom.add` makes; in single precision it flushes subnormal numbers.
pub fn atomic_sum(ty: Type, flush: bool) -> impl Fn(u64, u64, u64) -> u64 {
    let format = Format { flush, ..Format::plain(ty) };
    move |a, b, _| format.map([a, b, b], |a, b, _| Exact::sum(a, b, format.rounding))
}
