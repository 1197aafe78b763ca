//! `cvt`

use super::form::Form;
use super::{Builder, Lowered};
use crate::exec::rounding::{Exact, Format, Rounding};

impl Builder<'_> {
    pub fn lower_convert(&mut self, form: &mut Form) -> Lowered {
        if form.flag("pack") {
            return self.lower_saturating_pack(form);
        }
        let (to, from) = (form.ty()?, form.ty()?);
        let to_integer = form.take(|name| Rounding::from_name(name.strip_suffix('i')?));
        let mut output = form.format(to);
        // `.ftz` concerns single precision only.
        let input = Format { flush: output.flush && from.bits == 32, ..Format::plain(from) };
        output.flush &= to.bits == 32;
        match (to.is_float(), from.is_float()) {
            (false, false) if output.saturate => {
                self.elementwise::<1>(form, from, move |a, _, _| to.saturate(from.value(a)))
            }
            (false, false) if to.bits > from.bits && (to.bits == 64 || to.class == from.class) => {
                self.elementwise::<1>(form, from, move |a, _, _| from.extend(a))
            }
            (false, false) => {
                self.elementwise::<1>(form, from, move |a, _, _| to.extend(from.extend(a)))
            }
            (true, false) => self.elementwise::<1>(form, from, move |a, _, _| {
                output.encode(Exact::integer(from.value(a)))
            }),
            (false, true) => {
                let rounding = to_integer?;
                self.elementwise::<1>(form, from, move |a, _, _| match input.decode(a) {
                    value if !value.is_nan() => to.saturate(rounding.to_integer(value) as i128),
                    _ if from.bits == 64 || to.bits == 64 => to.extend(1 << (to.bits - 1)),
                    _ => 0,
                })
            }
            (true, true) => self.lower_float_conversion(form, input, output, to_integer),
        }
    }

    fn lower_float_conversion(
        &mut self,
        form: &Form,
        input: Format,
        output: Format,
        to_integer: Option<Rounding>,
    ) -> Lowered {
        let (from, to) = (input.ty, output.ty);
        let convert = move |bits: u64| {
            let value = input.decode(bits);
            output.encode(to_integer.map_or(value, |rounding| rounding.to_integer(value)).into())
        };
        match (to.paired, from.paired) {
            (false, false) => self.elementwise::<1>(form, from, move |a, _, _| convert(a)),
            (true, false) => {
                self.elementwise::<2>(form, from, move |a, b, _| convert(a) << to.bits | convert(b))
            }
            (true, true) => self.elementwise::<1>(form, from, move |a, _, _| {
                convert(a >> from.bits) << to.bits | convert(a)
            }),
            (false, true) => None,
        }
    }

    fn lower_saturating_pack(&mut self, form: &mut Form) -> Lowered {
        form.flag("sat");
        let (to, from) = (form.ty().filter(|ty| ty.bits <= 16)?, form.ty()?);
        let narrow = move |value| to.saturate(from.value(value)) & to.mask();
        let pack = move |a, b, rest: u64| (rest << to.bits | narrow(a)) << to.bits | narrow(b);
        match form.ty() {
            Some(_) => self.elementwise::<3>(form, from, pack),
            None => self.elementwise::<2>(form, from, pack),
        }
    }
}
