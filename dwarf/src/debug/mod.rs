//! DWARF, read lazily: opening it costs one pass over the unit headers, and a unit's entries
//! and lines are read when a question first needs them.

pub(crate) mod die;
pub(crate) mod functions;
mod index;
pub(crate) mod lines;
pub(crate) mod location;
mod ptx_path;
mod search;
mod type_reader;
pub(crate) mod types;
pub(crate) mod variables;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{SectionId, UnitType};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::elf::Elf;
use crate::{Error, Reader, Result, reader};
use die::Die;
use index::{CodeIndex, Named};
use lines::LineTable;

/// A file's debug sections, with the compressed ones expanded.
pub(crate) struct Sections {
    elf: Arc<Elf>,
    expanded: FxHashMap<SectionId, Vec<u8>>,
}

impl Sections {
    fn get(&self, id: SectionId) -> &[u8] {
        match (self.expanded.get(&id), self.elf.debug_section(id.name())) {
            (Some(expanded), _) => expanded,
            (None, Some(section)) => self.elf.data(section),
            (None, None) => &[],
        }
    }
}

self_cell::self_cell! {
    pub(crate) struct DebugCell {
        owner: Sections,
        #[not_covariant]
        dependent: Debug,
    }
}

impl DebugCell {
    pub fn load(elf: Arc<Elf>) -> Result<DebugCell> {
        let mut expanded = FxHashMap::default();
        gimli::DwarfSections::load(|id| {
            let unused = matches!(id, SectionId::DebugMacinfo | SectionId::DebugMacro);
            if let Some(section) = elf.debug_section(id.name()).filter(|s| s.is_compressed())
                && !unused
            {
                expanded.insert(id, elf.decompress(section)?);
            }
            Ok::<_, Error>(())
        })?;
        DebugCell::try_new(Sections { elf, expanded }, |sections| Debug::new(sections))
    }
}

/// Address ranges with the index of their owner, sorted.
pub(crate) struct RangeMap(Vec<(Range<u64>, usize)>);

impl RangeMap {
    /// Of ranges that start together, as copies of an inline function do, the first is kept.
    fn new(mut ranges: Vec<(Range<u64>, usize)>) -> RangeMap {
        ranges.retain(|(range, _)| !range.is_empty());
        ranges.sort_by_key(|(range, _)| range.start);
        ranges.dedup_by_key(|(range, _)| range.start);
        RangeMap(ranges)
    }

    fn get(&self, address: u64) -> Option<usize> {
        let before = &self.0[..self.0.partition_point(|(range, _)| range.start <= address)];
        before.last().filter(|(range, _)| range.contains(&address)).map(|(_, owner)| *owner)
    }
}

pub(crate) struct Unit<'a> {
    /// Entries are known by their offset in `.debug_info`; `.debug_types` counts on from its end.
    start: usize,
    header: gimli::UnitHeader<Reader<'a>>,
    parsed: OnceLock<Option<gimli::Unit<Reader<'a>>>>,
    lines: OnceLock<LineTable>,
    code: OnceLock<CodeIndex>,
    names: OnceLock<Vec<Named<'a>>>,
}

pub(crate) struct Debug<'a> {
    elf: &'a Elf,
    sections: &'a Sections,
    dwarf: gimli::Dwarf<Reader<'a>>,
    units: Vec<Unit<'a>>,
    type_signatures: FxHashMap<u64, usize>,
    listed_ranges: OnceLock<RangeMap>,
    unlisted_ranges: OnceLock<RangeMap>,
    /// The line tables of `-lineinfo` code, which belong to no unit.
    bare_lines: OnceLock<Vec<LineTable>>,
}

impl<'a> Debug<'a> {
    fn new(sections: &'a Sections) -> Result<Debug<'a>> {
        let dwarf = gimli::Dwarf::load(|id| Ok::<_, Error>(reader(sections.get(id))))?;
        let mut units = Vec::new();
        let mut type_signatures = FxHashMap::default();
        let mut add = |base: usize, header: gimli::UnitHeader<Reader<'a>>| {
            let start = base + header.offset().0;
            if let UnitType::Type { type_signature, type_offset } = header.type_() {
                type_signatures.insert(type_signature.0, start.saturating_add(type_offset.0));
            }
            let (parsed, lines, code, names) = Default::default();
            units.push(Unit { start, header, parsed, lines, code, names });
        };
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            add(0, header);
        }
        let mut headers = dwarf.type_units();
        while let Some(header) = headers.next()? {
            add(sections.get(SectionId::DebugInfo).len(), header);
        }
        let (listed_ranges, unlisted_ranges, bare_lines) = Default::default();
        Ok(Debug {
            elf: &sections.elf,
            sections,
            dwarf,
            units,
            type_signatures,
            listed_ranges,
            unlisted_ranges,
            bare_lines,
        })
    }

    /// Code that the linker dropped, or that the driver has not loaded, lies near address 0.
    fn is_loaded(&self, address: u64) -> bool {
        self.elf.code_section_at(address).is_some()
    }

    fn parsed<'d>(&self, unit: &'d Unit<'a>) -> Option<&'d gimli::Unit<Reader<'a>>> {
        unit.parsed.get_or_init(|| self.dwarf.unit(unit.header).ok()).as_ref()
    }

    fn unit_number(&self, offset: usize) -> Option<usize> {
        self.units.partition_point(|unit| unit.start <= offset).checked_sub(1)
    }

    pub fn die(&self, offset: usize) -> Option<Die<'_, 'a>> {
        let unit = &self.units[self.unit_number(offset)?];
        Die::read(self, unit, gimli::UnitOffset(offset - unit.start))
    }

    pub fn unit_at(&self, pc: u64) -> Option<&Unit<'a>> {
        let listed = self.listed_ranges.get_or_init(|| RangeMap::new(self.read_aranges()));
        let unlisted = || self.unlisted_ranges.get_or_init(|| self.ranges_not_in(listed)).get(pc);
        listed.get(pc).or_else(unlisted).map(|number| &self.units[number])
    }

    fn read_aranges(&self) -> Vec<(Range<u64>, usize)> {
        let mut ranges = Vec::new();
        let mut headers = self.dwarf.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let Some(number) = self.unit_number(header.debug_info_offset().0) else { continue };
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                if self.is_loaded(entry.address()) {
                    ranges.push((entry.address()..entry.range().end, number));
                }
            }
        }
        ranges
    }

    /// clang and nvcc write no `.debug_aranges`, and nvcc gives a unit no ranges at all.
    fn ranges_not_in(&self, listed: &RangeMap) -> RangeMap {
        let listed: FxHashSet<usize> = listed.0.iter().map(|(_, number)| *number).collect();
        let mut all = Vec::new();
        for (number, unit) in self.units.iter().enumerate() {
            if listed.contains(&number) || matches!(unit.header.type_(), UnitType::Type { .. }) {
                continue;
            }
            let root = Die::read(self, unit, unit.header.root_offset());
            let mut ranges = root.map(|root| root.ranges()).unwrap_or_default();
            if ranges.is_empty() && self.elf.is_cubin() {
                ranges = self.code_index(unit).function_ranges().collect();
            }
            all.extend(ranges.into_iter().map(|range| (range, number)));
        }
        RangeMap::new(all)
    }
}
