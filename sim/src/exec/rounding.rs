//! Floating-point formats and arithmetic in all four rounding modes.
//!
//! An operation is done in `f64` together with the sign of its error, which is enough to round
//! the exact result to any format in any direction.

use crate::ptx::{Class, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    NearestAway,
    TowardZero,
    Down,
    Up,
}

impl Rounding {
    pub fn from_name(name: &str) -> Option<Rounding> {
        Some(match name {
            "rn" => Rounding::NearestEven,
            "rna" => Rounding::NearestAway,
            "rz" => Rounding::TowardZero,
            "rm" => Rounding::Down,
            "rp" => Rounding::Up,
            _ => return None,
        })
    }

    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Rounding::NearestEven => value.round_ties_even(),
            Rounding::NearestAway => value.round(),
            Rounding::TowardZero => value.trunc(),
            Rounding::Down => value.floor(),
            Rounding::Up => value.ceil(),
        }
    }
}

/// The exact result is `nearest` plus a little, whose sign is that of `error`.
#[derive(Clone, Copy, Debug)]
pub struct Exact {
    nearest: f64,
    error: f64,
}

impl From<f64> for Exact {
    fn from(nearest: f64) -> Exact {
        Exact { nearest, error: 0.0 }
    }
}

fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let part = sum - a;
    (sum, (a - (sum - part)) + (b - part))
}

impl Exact {
    fn new(nearest: f64, error: f64, operands: &[f64]) -> Exact {
        let overflowed =
            nearest.is_infinite() && operands.iter().all(|operand| operand.is_finite());
        let error = if overflowed {
            -nearest
        } else if error.is_finite() {
            error
        } else {
            0.0
        };
        Exact { nearest, error }
    }

    pub fn integer(value: i128) -> Exact {
        let nearest = value as f64;
        Exact { nearest, error: (value - nearest as i128) as f64 }
    }

    pub fn sum(a: f64, b: f64, rounding: Rounding) -> Exact {
        // Terms that cancel give -0 when rounding down.
        let (sum, error) = two_sum(a, b);
        Exact::new(if rounding == Rounding::Down { -(-a - b) } else { sum }, error, &[a, b])
    }

    pub fn product(a: f64, b: f64) -> Exact {
        let product = a * b;
        let vanished = product == 0.0 && a != 0.0 && b != 0.0;
        Exact::new(
            product,
            if vanished { product.signum() } else { a.mul_add(b, -product) },
            &[a, b],
        )
    }

    pub fn fused(a: f64, b: f64, c: f64, rounding: Rounding) -> Exact {
        let result =
            if rounding == Rounding::Down { -(-a).mul_add(b, -c) } else { a.mul_add(b, c) };
        let product = a * b;
        let (low, rest) = two_sum(c, a.mul_add(b, -product));
        let (high, high_rest) = two_sum(product, low);
        Exact::new(result, (high - result) + high_rest + rest, &[a, b, c])
    }

    pub fn quotient(a: f64, b: f64) -> Exact {
        let quotient = a / b;
        if b == 0.0 {
            return quotient.into();
        }
        Exact::new(quotient, (-quotient).mul_add(b, a) * b.signum(), &[a, b])
    }

    pub fn root(a: f64) -> Exact {
        let root = a.sqrt();
        Exact::new(root, (-root).mul_add(root, a), &[a])
    }

    fn to_double(self, rounding: Rounding) -> f64 {
        let (up, down) = match rounding {
            Rounding::Up => (true, false),
            Rounding::Down => (false, true),
            Rounding::TowardZero => (self.nearest < 0.0, self.nearest > 0.0),
            _ => (false, false),
        };
        match self.error {
            error if up && error > 0.0 => self.nearest.next_up(),
            error if down && error < 0.0 => self.nearest.next_down(),
            _ => self.nearest,
        }
    }

    /// The neighbour with an odd significand, which a second rounding cannot mistake for a tie.
    fn to_odd(self) -> f64 {
        match self.nearest.to_bits() & 1 {
            0 if self.error > 0.0 => self.nearest.next_up(),
            0 if self.error < 0.0 => self.nearest.next_down(),
            _ => self.nearest,
        }
    }
}

/// How an instruction reads and writes the elements of one floating-point type.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub ty: Type,
    pub rounding: Rounding,
    /// `.ftz`: subnormal numbers count as zero.
    pub flush: bool,
    /// `.sat`: results are clamped to 0..=1.
    pub saturate: bool,
    /// `.relu`: negative results become zero.
    pub relu: bool,
    /// `.satfinite`: infinite results become the largest finite number.
    pub finite: bool,
}

impl Format {
    pub fn plain(ty: Type) -> Format {
        let rounding = Rounding::NearestEven;
        Format { ty, rounding, flush: false, saturate: false, relu: false, finite: false }
    }

    /// The widths of the exponent and of the fraction.
    fn widths(self) -> (u32, u32) {
        match (self.ty.class, self.ty.bits) {
            (Class::BrainFloat, _) => (8, 7),
            (Class::TensorFloat, _) => (8, 10),
            (Class::E4M3, _) => (4, 3),
            (Class::E5M2, _) => (5, 2),
            (_, 16) => (5, 10),
            (_, 32) => (8, 23),
            _ => (11, 52),
        }
    }

    fn min_exponent(self) -> i32 {
        2 - (1 << (self.widths().0 - 1))
    }

    pub fn is_subnormal(self, value: f64) -> bool {
        value != 0.0 && value.abs() < libm::scalbn(1.0, self.min_exponent())
    }

    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        let value = match (self.ty.class, self.ty.bits) {
            (Class::BrainFloat, _) => half::bf16::from_bits(bits as u16).to_f64(),
            (Class::E4M3, _) => float8::F8E4M3::from_bits(bits as u8).to_f64(),
            (Class::E5M2, _) => half::f16::from_bits((bits as u16) << 8).to_f64(),
            (_, 16) => half::f16::from_bits(bits as u16).to_f64(),
            (_, 32) => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        };
        if self.flush && self.is_subnormal(value) { 0f64.copysign(value) } else { value }
    }

    pub fn encode(self, exact: Exact) -> u64 {
        let is_double = self.ty.bits == 64;
        let mut value = if is_double { exact.to_double(self.rounding) } else { exact.to_odd() };
        if self.saturate {
            value = if value > 0.0 { value.min(1.0) } else { 0.0 };
        }
        if self.relu && value <= 0.0 {
            value = 0.0;
        }
        if is_double {
            return value.to_bits();
        }
        if value.is_nan() {
            return self.ty.mask() >> 1;
        }
        let (exponent_bits, fraction_bits) = self.widths();
        let sign = u64::from(value.is_sign_negative()) << (exponent_bits + fraction_bits);
        (sign | self.encode_magnitude(value)) << (self.ty.bits - 1 - exponent_bits - fraction_bits)
    }

    fn encode_magnitude(self, value: f64) -> u64 {
        let (exponent_bits, fraction_bits) = self.widths();
        // E4M3 has no infinity: all ones is NaN, and everything below it is finite.
        let beyond = match self.ty.class {
            Class::E4M3 => 0x7f,
            _ => ((1 << exponent_bits) - 1) << fraction_bits,
        };
        if value.is_infinite() {
            return beyond - u64::from(self.finite);
        }
        let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(self.min_exponent());
        let scaled = libm::scalbn(value, fraction_bits as i32 - exponent);
        let significand = self.rounding.to_integer(scaled).abs() as u64;
        let bits = (((exponent - self.min_exponent()) as u64) << fraction_bits) + significand;
        let rounds_inward = match self.rounding {
            Rounding::TowardZero => true,
            Rounding::Down => value > 0.0,
            Rounding::Up => value < 0.0,
            _ => false,
        };
        match bits {
            _ if bits >= beyond => beyond - u64::from(self.finite || rounds_inward),
            _ if self.flush && bits >> fraction_bits == 0 => 0,
            _ => bits,
        }
    }

    /// Applies `f` to each element of three registers.
    #[inline]
    pub fn map(self, [a, b, c]: [u64; 3], f: impl Fn(f64, f64, f64) -> Exact) -> u64 {
        let element = |shift: u32| {
            let result =
                f(self.decode(a >> shift), self.decode(b >> shift), self.decode(c >> shift));
            self.encode(result) << shift
        };
        if self.ty.paired { element(0) | element(self.ty.bits) } else { element(0) }
    }
}
