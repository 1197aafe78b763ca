//! Finding an entry by name without indexing the whole program.
//!
//! A name is either spelled out in a unit or referred to by its offset in `.debug_str`, so a
//! byte search rules out most units at memory speed.

use gimli::{DwTag, SectionId};
use memchr::memmem;

use super::die::Die;
use super::{Debug, Unit};
use crate::{Image, Symbol, SymbolKind, demangle};

/// With more places than this in the string table, searching for each costs more than indexing.
const MAX_STRING_OFFSETS: usize = 16;

/// The last part of `a::b<c::d>`.
pub(super) fn last_component(name: &str) -> &str {
    let mut depth = 0i32;
    let mut start = 0;
    for (index, byte) in name.bytes().enumerate() {
        match byte {
            b'<' | b'(' => depth += 1,
            b'>' | b')' => depth -= 1,
            b':' if depth == 0 => start = index + 1,
            _ => {}
        }
    }
    &name[start..]
}

/// Ignores spacing, and the namespaces that a user does not write.
fn same_name(found: &str, wanted: &str) -> bool {
    let plain = |name: &str| -> String {
        let hidden = |part: &&str| {
            ["(anonymous namespace)", "__cxx11", "__1"].contains(part)
                || part.starts_with("_GLOBAL__N_")
        };
        let parts: Vec<&str> = name.split("::").filter(|part| !hidden(part)).collect();
        parts.join("::").replace(' ', "")
    };
    found == wanted || plain(found) == plain(wanted)
}

impl Image {
    /// The symbol of a variable, by its qualified name.
    pub fn data_symbol(&self, name: &str) -> Option<Symbol<'_>> {
        let identifier = last_component(name).split('<').next()?;
        self.symbols_containing(identifier).find(|symbol| {
            symbol.kind == SymbolKind::Data && same_name(&demangle(symbol.name), name)
        })
    }
}

impl<'a> Debug<'a> {
    /// The units that may hold an entry called `identifier`, with or without template arguments.
    pub fn units_naming(&self, identifier: &str) -> impl Iterator<Item = &Unit<'a>> {
        let strings = self.sections.get(SectionId::DebugStr);
        let places = move |bytes: &'a [u8]| {
            memmem::find_iter(bytes, identifier)
                .filter(move |hit| matches!(bytes.get(hit + identifier.len()), Some(0 | b'<')))
        };
        let offsets: Vec<_> = places(strings)
            .take(MAX_STRING_OFFSETS + 1)
            .map(|offset| (offset as u32).to_le_bytes())
            .collect();
        let is_in = |bytes: &[u8], offset: &[u8; 4]| memmem::find(bytes, offset).is_some();
        let string_offsets = self.sections.get(SectionId::DebugStrOffsets);
        // A cubin's names may be mangled.
        let searchable = !identifier.is_empty()
            && !self.elf.is_cubin()
            && offsets.len() <= MAX_STRING_OFFSETS
            && !offsets.iter().any(|offset| is_in(string_offsets, offset));
        self.units.iter().filter(move |unit| {
            let bytes = unit.header.range_from(unit.header.root_offset()..);
            let bytes = bytes.map_or(&[][..], |bytes| bytes.slice());
            !searchable
                || offsets.iter().any(|offset| is_in(bytes, offset))
                || places(bytes).next().is_some()
        })
    }

    /// Gives `accept` the entries with a qualified name, those in the unit of `near` first.
    pub fn find_named<'d, T>(
        &'d self,
        name: &str,
        near: Option<usize>,
        is_wanted: impl Fn(DwTag) -> bool,
        mut accept: impl FnMut(Die<'d, 'a>) -> Option<T>,
    ) -> Option<T> {
        let last = last_component(name);
        let is_template = last.contains('<');
        let identifier = last.split('<').next().unwrap_or(last);
        let mut search = |unit| {
            self.name_index(unit)
                .iter()
                .filter(|named| is_wanted(named.tag) && named.name.starts_with(identifier))
                .filter(|named| named.name == last || (is_template && same_name(&named.name, last)))
                .filter_map(|named| self.die(named.offset))
                .filter(|die| {
                    let mut names = [die.source_name(), die.qualified_name()].into_iter().flatten();
                    names.any(|found| same_name(&found, name))
                })
                .find_map(&mut accept)
        };
        let near = near.and_then(|offset| self.unit_number(offset));
        near.and_then(|number| search(&self.units[number]))
            .or_else(|| self.units_naming(identifier).find_map(search))
    }
}
