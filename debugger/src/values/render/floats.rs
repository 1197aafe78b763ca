//! Floating-point numbers as C's `%g` and `%e` print them.

use crate::values::number::{FloatFormat, extended_parts};

/// With enough digits to tell each value of the format from its neighbours.
pub fn float_text(format: FloatFormat, bits: u128) -> String {
    let (digits, fraction_bits) = match format {
        FloatFormat::E4M3 => (9, 3),
        FloatFormat::E5M2 => (9, 2),
        FloatFormat::BFloat => (9, 7),
        FloatFormat::Half => (9, 10),
        FloatFormat::Single => (9, 23),
        FloatFormat::Double => (17, 52),
        FloatFormat::Extended => (21, 64),
    };
    let value = format.decode(bits);
    let top = if format == FloatFormat::Extended { 79 } else { format.size() * 8 - 1 };
    let sign = if bits >> top & 1 == 1 { "-" } else { "" };
    match extended_parts(bits)
        .filter(|(mantissa, _)| format == FloatFormat::Extended && *mantissa != 0)
    {
        Some((mantissa, power)) => {
            let (digits_text, exponent) = exact_digits(mantissa, power, digits);
            format!("{sign}{}", lay_out(&digits_text, exponent))
        }
        None if value.is_nan() => format!("{sign}nan({:#x})", bits & ((1 << fraction_bits) - 1)),
        None => general(value, digits),
    }
}

/// `%.{digits}g`
pub fn general(value: f64, digits: usize) -> String {
    if !value.is_finite() {
        return value.to_string().to_lowercase();
    }
    let (mantissa, exponent) = split(value.abs(), digits.max(1) - 1);
    let sign = if value.is_sign_negative() { "-" } else { "" };
    format!("{sign}{}", lay_out(&mantissa.replace('.', ""), exponent))
}

/// `%.{decimals}e`
pub fn scientific(value: f64, decimals: usize) -> String {
    if !value.is_finite() {
        return general(value, 1);
    }
    let (mantissa, exponent) = split(value, decimals);
    format!("{mantissa}e{exponent:+03}")
}

fn split(value: f64, decimals: usize) -> (String, i32) {
    let text = format!("{value:.decimals$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.to_owned(), exponent.parse().unwrap_or(0))
}

/// Places the point in `d.ddd * 10^exponent` as `%g` does.
fn lay_out(digits: &str, exponent: i32) -> String {
    let with_point = |whole: &str, fraction: &str| match fraction.trim_end_matches('0') {
        "" => whole.to_owned(),
        fraction => format!("{whole}.{fraction}"),
    };
    match exponent {
        -4..0 => with_point("0", &("0".repeat((-exponent - 1) as usize) + digits)),
        0.. if (exponent as usize) < digits.len() => {
            let (whole, fraction) = digits.split_at(exponent as usize + 1);
            with_point(whole, fraction)
        }
        _ => format!("{}e{exponent:+03}", with_point(&digits[..1], &digits[1..])),
    }
}

/// The first `count` digits of `mantissa * 2^power`, which is too precise for an `f64`, and the
/// decimal exponent of the first.
fn exact_digits(mantissa: u64, power: i32, count: usize) -> (String, i32) {
    const BASE: u128 = 10u128.pow(18);
    // 2^-n is 5^n * 10^-n.
    let factor = if power < 0 { 5 } else { 2 };
    let mut limbs = vec![u128::from(mantissa) % BASE, u128::from(mantissa) / BASE];
    for _ in 0..power.unsigned_abs() {
        let carry = limbs.iter_mut().fold(0, |carry, limb| {
            let product = *limb * factor + carry;
            *limb = product % BASE;
            product / BASE
        });
        limbs.extend((carry > 0).then_some(carry));
    }
    let all: String = limbs.iter().rev().map(|limb| format!("{limb:018}")).collect();
    let all = all.trim_start_matches('0');
    let leading: u128 = format!("{all:0<width$.width$}", width = count + 1).parse().unwrap_or(0);
    let rounded = ((leading + 5) / 10).to_string();
    let exponent = (all.len() + rounded.len() - count) as i32 - 1 + power.min(0);
    (rounded[..count].to_owned(), exponent)
}
