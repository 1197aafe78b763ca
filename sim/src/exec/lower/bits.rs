//! Logic, shifts and bit fields.

use super::form::Form;
use super::{Builder, Lowered};
use crate::ptx::{Number, Operand, Type};

/// What searches give when they find no bit.
const NOT_FOUND: u64 = 0xffff_ffff;

impl Builder<'_> {
    pub fn lower_bits(&mut self, form: &mut Form) -> Lowered {
        let ty = form.ty()?;
        let mask = ty.mask();
        match form.name {
            "and" => self.elementwise::<2>(form, ty, |a, b, _| a & b),
            "or" => self.elementwise::<2>(form, ty, |a, b, _| a | b),
            "xor" => self.elementwise::<2>(form, ty, |a, b, _| a ^ b),
            "not" => self.elementwise::<1>(form, ty, move |a, _, _| a ^ mask),
            "cnot" => self.elementwise::<1>(form, ty, move |a, _, _| (a & mask == 0).into()),
            "shl" => self.elementwise::<2>(form, ty, |a, b, _| a.unbounded_shl(b as u32)),
            "shr" if ty.is_signed() => self.elementwise::<2>(form, ty, move |a, b, _| {
                (ty.extend(a) as i64).unbounded_shr(b as u32) as u64
            }),
            "shr" => {
                self.elementwise::<2>(form, ty, move |a, b, _| (a & mask).unbounded_shr(b as u32))
            }
            "popc" => {
                self.elementwise::<1>(form, ty, move |a, _, _| (a & mask).count_ones().into())
            }
            "clz" => self.elementwise::<1>(form, ty, move |a, _, _| {
                ((a & mask).leading_zeros() - (64 - ty.bits)).into()
            }),
            "brev" => {
                self.elementwise::<1>(form, ty, move |a, _, _| a.reverse_bits() >> (64 - ty.bits))
            }
            "bfind" => {
                let as_shift = form.flag("shiftamt");
                self.elementwise::<1>(form, ty, move |a, _, _| find_top_bit(ty, a, as_shift))
            }
            "bfe" => {
                self.elementwise::<3>(form, ty, move |a, b, c| extract(ty, a, b as u8, c as u8))
            }
            "bfi" => self.lower_insert(form, ty),
            "fns" => {
                self.elementwise::<3>(form, ty, |a, b, c| find_nth(a as u32, b as u32, c as i32))
            }
            "lop3" => self.lower_truth_table(form, ty),
            "prmt" => self.lower_permute(form, ty),
            _ => self.lower_counted(form, ty),
        }
    }

    /// Instructions whose counts either wrap at 32 or are clamped to it.
    fn lower_counted(&mut self, form: &mut Form, ty: Type) -> Lowered {
        let wraps = form.one_of(&["wrap", "clamp"])? == "wrap";
        let count =
            move |value: u64| if wraps { value as u32 % 32 } else { (value as u32).min(32) };
        match (form.name, form.one_of(&["l", "r"])) {
            ("shf", Some("l")) => {
                self.elementwise::<3>(form, ty, move |a, b, c| join(a, b) << count(c) >> 32)
            }
            ("shf", Some("r")) => {
                self.elementwise::<3>(form, ty, move |a, b, c| join(a, b) >> count(c))
            }
            ("bmsk", None) => {
                self.elementwise::<2>(form, ty, move |a, b, _| ones(count(b)) << count(a))
            }
            ("szext", None) => self.elementwise::<2>(form, ty, move |a, b, _| match count(b) {
                0 => 0,
                bits => Type { bits, ..ty }.extend(a),
            }),
            _ => None,
        }
    }

    fn lower_insert(&mut self, form: &Form, ty: Type) -> Lowered {
        let (result, [field, base, start, length]) = self.operands(form, ty)?;
        let place =
            self.derive([start, length], |start, length, _| start & 0xff | (length & 0xff) << 8);
        self.compute(result, [field, base, place], |field, base, place| {
            let start = place as u32 & 0xff;
            let mask = ones(place as u32 >> 8).unbounded_shl(start);
            base & !mask | field.unbounded_shl(start) & mask
        })
    }

    fn lower_truth_table(&mut self, form: &Form, ty: Type) -> Lowered {
        let &Operand::Number(Number::Integer(table)) = form.operands.last()? else { return None };
        let (result, [a, b, c, _]) = self.operands(form, ty)?;
        self.compute(result, [a, b, c], move |a, b, c| {
            let term = |entry: u32| {
                let literal = |value: u64, bit: u32| if entry & bit == 0 { !value } else { value };
                literal(a, 4) & literal(b, 2) & literal(c, 1)
            };
            (0..8).filter(|entry| table >> entry & 1 == 1).fold(0, |sum, entry| sum | term(entry))
        })
    }

    fn lower_permute(&mut self, form: &mut Form, ty: Type) -> Lowered {
        // The selectors that each mode uses, by the low two bits of the third operand.
        let selectors: Option<[u64; 4]> = form.take(|mode| match mode {
            "f4e" => Some([0x3210, 0x4321, 0x5432, 0x6543]),
            "b4e" => Some([0x5670, 0x6701, 0x7012, 0x0123]),
            "rc8" => Some([0x0000, 0x1111, 0x2222, 0x3333]),
            "ecl" => Some([0x3210, 0x3211, 0x3222, 0x3333]),
            "ecr" => Some([0x0000, 0x1110, 0x2210, 0x3210]),
            "rc16" => Some([0x1010, 0x3232, 0x1010, 0x3232]),
            _ => None,
        });
        self.elementwise::<3>(form, ty, move |a, b, c| {
            let (bytes, selector) =
                (join(a, b).to_le_bytes(), selectors.map_or(c, |all| all[c as usize % 4]));
            let pick = |nibble: u64| match bytes[nibble as usize % 8] {
                byte if nibble & 8 == 0 => byte,
                byte => (byte as i8 >> 7) as u8,
            };
            u32::from_le_bytes([0, 4, 8, 12].map(|shift| pick(selector >> shift))).into()
        })
    }
}

fn join(low: u64, high: u64) -> u64 {
    low & 0xffff_ffff | high << 32
}

fn ones(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

fn find_top_bit(ty: Type, value: u64, as_shift: bool) -> u64 {
    let value = ty.value(value);
    match (if value < 0 { !value } else { value }).checked_ilog2() {
        None => NOT_FOUND,
        Some(bit) if as_shift => (ty.bits - 1 - bit).into(),
        Some(bit) => bit.into(),
    }
}

fn extract(ty: Type, value: u64, start: u8, length: u8) -> u64 {
    let shifted = ty.value(value).unbounded_shr(start.into()) as u64;
    match length {
        0 => 0,
        _ => Type { bits: u32::from(length).min(64), ..ty }.extend(shifted),
    }
}

/// The `offset`-th set bit of `mask`, counting up or down from bit `base`.
fn find_nth(mask: u32, base: u32, offset: i32) -> u64 {
    let (base, skip) = (base % 32, offset.unsigned_abs().saturating_sub(1) as usize);
    let is_set = |bit: &u32| mask >> bit & 1 == 1;
    let found = match offset {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skip),
        _ => (0..=base).rev().filter(is_set).nth(skip),
    };
    found.map_or(NOT_FOUND, u64::from)
}
