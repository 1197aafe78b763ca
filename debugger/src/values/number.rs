//! Numbers, and their encodings in the target.

use cudbg_dwarf::{Kind, Type};
use float8::{F8E4M3, F8E5M2};
use half::{bf16, f16};

use super::types::Scalar;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    /// From the low `width` bits of `bits`.
    pub fn decode(scalar: Scalar, bits: u128, width: u64) -> Number {
        let unused = 128 - width.clamp(1, 128) as u32;
        match scalar {
            Scalar::Float(format) => Number::Float(format.decode(bits)),
            Scalar::Integer { signed: true } => Number::Integer((bits << unused) as i128 >> unused),
            _ => Number::Integer((bits << unused >> unused) as i128),
        }
    }

    pub fn encode(self, scalar: Scalar) -> u128 {
        match scalar {
            Scalar::Float(format) => format.encode(self.float()),
            _ => self.integer() as u128,
        }
    }

    pub fn integer(self) -> i128 {
        match self {
            Number::Integer(value) => value,
            Number::Float(value) => value as i128,
        }
    }

    pub fn float(self) -> f64 {
        match self {
            Number::Integer(value) => value as f64,
            Number::Float(value) => value,
        }
    }

    pub fn is_true(self) -> bool {
        self.float() != 0.0
    }
}

/// Up to 16 little-endian bytes as a number.
pub fn bits_of(bytes: &[u8]) -> u128 {
    bytes.iter().take(16).rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FloatFormat {
    E4M3,
    E5M2,
    BFloat,
    Half,
    Single,
    Double,
    /// The x87's 80 bits.
    Extended,
}

const EXTENDED_BIAS: i32 = 16383;

impl FloatFormat {
    /// CUDA's small floats are classes that wrap their bits.
    pub fn of_class(name: &str) -> Option<FloatFormat> {
        Some(match name {
            "__half" | "_Float16" => FloatFormat::Half,
            "__nv_bfloat16" | "__bf16" => FloatFormat::BFloat,
            "__nv_fp8_e4m3" => FloatFormat::E4M3,
            "__nv_fp8_e5m2" => FloatFormat::E5M2,
            _ => return None,
        })
    }

    pub fn of(ty: &Type) -> Option<FloatFormat> {
        let format = match (ty.kind(), ty.size(), ty.name()) {
            (Kind::Float, 4, _) => FloatFormat::Single,
            (Kind::Float, 8, _) => FloatFormat::Double,
            (Kind::Float, 16, Some("long double")) => FloatFormat::Extended,
            (Kind::Float | Kind::Aggregate(_), _, name) => FloatFormat::of_class(name?)?,
            _ => return None,
        };
        Some(format).filter(|format| format.size() == ty.size())
    }

    pub fn size(self) -> u64 {
        match self {
            FloatFormat::E4M3 | FloatFormat::E5M2 => 1,
            FloatFormat::BFloat | FloatFormat::Half => 2,
            FloatFormat::Single => 4,
            FloatFormat::Double => 8,
            FloatFormat::Extended => 16,
        }
    }

    pub fn decode(self, bits: u128) -> f64 {
        match self {
            FloatFormat::E4M3 if bits & 0x7f == 0x7f => f64::NAN,
            FloatFormat::E4M3 => F8E4M3::from_bits(bits as u8).to_f64(),
            // It is the top byte of a half.
            FloatFormat::E5M2 => f16::from_bits((bits as u16) << 8).to_f64(),
            FloatFormat::BFloat => bf16::from_bits(bits as u16).to_f64(),
            FloatFormat::Half => f16::from_bits(bits as u16).to_f64(),
            FloatFormat::Single => f32::from_bits(bits as u32).into(),
            FloatFormat::Double => f64::from_bits(bits as u64),
            FloatFormat::Extended => {
                let magnitude = match extended_parts(bits) {
                    Some((mantissa, power)) => {
                        mantissa as f64 * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
                    }
                    None if (bits as u64) << 1 == 0 => f64::INFINITY,
                    None => f64::NAN,
                };
                if bits >> 79 & 1 == 1 { -magnitude } else { magnitude }
            }
        }
    }

    pub fn encode(self, value: f64) -> u128 {
        match self {
            FloatFormat::E4M3 => F8E4M3::from_f64(value).to_bits().into(),
            FloatFormat::E5M2 => F8E5M2::from_f64(value).to_bits().into(),
            FloatFormat::BFloat => bf16::from_f64(value).to_bits().into(),
            FloatFormat::Half => f16::from_f64(value).to_bits().into(),
            FloatFormat::Single => (value as f32).to_bits().into(),
            FloatFormat::Double => value.to_bits().into(),
            FloatFormat::Extended => {
                let bits = value.to_bits();
                let (exponent, fraction) = ((bits >> 52 & 0x7ff) as i32, bits << 12 >> 1);
                let (exponent, mantissa) = match (exponent, fraction.leading_zeros()) {
                    (0, 64) => (0, 0),
                    (0, shift) => (EXTENDED_BIAS - 1022 - shift as i32, fraction << shift),
                    (0x7ff, _) => (0x7fff, 1 << 63 | fraction),
                    _ => (EXTENDED_BIAS - 1023 + exponent, 1 << 63 | fraction),
                };
                u128::from(bits >> 63) << 79 | (exponent as u128) << 64 | u128::from(mantissa)
            }
        }
    }
}

/// A finite x87 number's magnitude as `mantissa * 2^power`.
pub fn extended_parts(bits: u128) -> Option<(u64, i32)> {
    let exponent = (bits >> 64 & 0x7fff) as i32;
    (exponent != 0x7fff).then_some((bits as u64, exponent.max(1) - EXTENDED_BIAS - 63))
}
