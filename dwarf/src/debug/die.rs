//! One debugging information entry, with what it takes to follow its references.

use std::ops::Range;

use gimli::{AttributeValue, DwAt, DwTag, UnitOffset, constants as dw};

use super::{Debug, Unit};
use crate::Reader;
use crate::names::{demangle, demangle_name};

/// Bounds chains of references, which a damaged file can make circular.
pub(super) const MAX_CHAIN: usize = 64;

#[derive(Clone)]
pub(crate) struct Die<'d, 'a> {
    pub debug: &'d Debug<'a>,
    pub unit: &'d Unit<'a>,
    pub parsed: &'d gimli::Unit<Reader<'a>>,
    entry: gimli::DebuggingInformationEntry<Reader<'a>>,
}

impl<'d, 'a> Die<'d, 'a> {
    pub fn read(debug: &'d Debug<'a>, unit: &'d Unit<'a>, offset: UnitOffset) -> Option<Self> {
        let parsed = debug.parsed(unit)?;
        Some(Die { debug, unit, parsed, entry: parsed.entry(offset).ok()? })
    }

    pub fn offset(&self) -> usize {
        self.unit.start + self.entry.offset().0
    }

    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    pub fn attribute(&self, name: DwAt) -> Option<AttributeValue<Reader<'a>>> {
        self.entry.attr_value(name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.entry.attr(name)?.udata_value()
    }

    pub fn flag(&self, name: DwAt) -> bool {
        matches!(self.attribute(name), Some(AttributeValue::Flag(true)))
    }

    pub fn string(&self, name: DwAt) -> Option<&'a str> {
        let text = self.debug.dwarf.attr_string(self.parsed, self.attribute(name)?).ok()?;
        std::str::from_utf8(text.slice()).ok()
    }

    pub fn reference(&self, name: DwAt) -> Option<usize> {
        match self.attribute(name)? {
            AttributeValue::UnitRef(offset) => self.unit.start.checked_add(offset.0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            AttributeValue::DebugTypesRef(id) => self.debug.type_signatures.get(&id.0).copied(),
            _ => None,
        }
    }

    pub fn follow(&self, name: DwAt) -> Option<Self> {
        self.debug.die(self.reference(name)?)
    }

    /// This entry, then the abstract instance and the declaration that it completes.
    pub fn with_origins(&self) -> impl Iterator<Item = Self> + use<'d, 'a> {
        let origin = |die: &Self| {
            die.follow(dw::DW_AT_abstract_origin).or_else(|| die.follow(dw::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), origin).take(MAX_CHAIN)
    }

    pub fn name(&self) -> Option<&'a str> {
        let inherited = || self.with_origins().find_map(|die| die.string(dw::DW_AT_name));
        self.string(dw::DW_AT_name).or_else(inherited)
    }

    pub fn linkage_name(&self) -> Option<&'a str> {
        self.with_origins().find_map(|die| {
            die.string(dw::DW_AT_linkage_name).or_else(|| die.string(dw::DW_AT_MIPS_linkage_name))
        })
    }

    /// The offset of the entry's type; `None` is `void`.
    pub fn type_offset(&self) -> Option<usize> {
        self.with_origins().find_map(|die| die.reference(dw::DW_AT_type))
    }

    /// The namespace, type or function in which the entry is declared.
    pub fn parent(&self) -> Option<Self> {
        let declaration = self.with_origins().last()?;
        let index = self.debug.code_index(declaration.unit);
        self.debug.die(index.enclosing(declaration.offset())?)
    }

    /// In device code, a variable or an enum that is inside a scope has its mangled name as its name.
    pub fn demangled_name(&self) -> Option<String> {
        self.name().filter(|name| name.starts_with("_Z") && self.debug.elf.is_cubin()).map(demangle)
    }

    /// `ns::Outer::name`. What a function declares is not qualified, as in gdb.
    pub fn qualified_name(&self) -> Option<String> {
        if let Some(name) = self.demangled_name() {
            return Some(name);
        }
        let mut name = self.name()?.to_owned();
        for scope in std::iter::successors(self.parent(), Die::parent).take(MAX_CHAIN) {
            let prefix = match (scope.tag(), scope.name()) {
                (dw::DW_TAG_subprogram, _) => break,
                (dw::DW_TAG_enumeration_type, _) if !scope.flag(dw::DW_AT_enum_class) => continue,
                (dw::DW_TAG_namespace, None) => "(anonymous namespace)",
                (_, None) => continue,
                (_, Some(prefix)) => prefix,
            };
            name = format!("{prefix}::{name}");
        }
        Some(name)
    }

    /// For a function or variable. nvcc describes no namespaces, so the linkage name knows more.
    pub fn source_name(&self) -> Option<String> {
        let mangled = self.linkage_name().filter(|name| name.starts_with("_Z"));
        let demangled = mangled.map(demangle_name).filter(|name| !name.starts_with("_Z"));
        demangled.or_else(|| self.qualified_name())
    }

    pub fn children(&self) -> impl Iterator<Item = Self> + use<'d, 'a> {
        let Die { debug, unit, parsed, .. } = *self;
        let start = self.entry.has_children().then_some(self.entry.offset());
        let mut cursor = start.and_then(|offset| parsed.entries_at_offset(offset).ok());
        let mut started = false;
        std::iter::from_fn(move || {
            let cursor = cursor.as_mut()?;
            if std::mem::replace(&mut started, true) {
                cursor.next_sibling().ok()?;
            } else {
                cursor.next_entry().ok()?;
                cursor.next_entry().ok()?;
            }
            Some(Die { debug, unit, parsed, entry: cursor.current()?.clone() })
        })
    }

    /// The loaded code of a unit, function, block or inlined call.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        if let Ok(mut all) = self.debug.dwarf.die_ranges(self.parsed, &self.entry) {
            while let Ok(Some(range)) = all.next() {
                if range.begin < range.end && self.debug.is_loaded(range.begin) {
                    ranges.push(range.begin..range.end);
                }
            }
        }
        ranges
    }

    pub fn covers(&self, pc: u64) -> bool {
        self.ranges().iter().any(|range| range.contains(&pc))
    }

    pub fn is_in_c(&self) -> bool {
        let root = Die::read(self.debug, self.unit, self.unit.header.root_offset());
        matches!(
            root.and_then(|root| root.attribute(dw::DW_AT_language)),
            Some(AttributeValue::Language(
                dw::DW_LANG_C
                    | dw::DW_LANG_C89
                    | dw::DW_LANG_C99
                    | dw::DW_LANG_C11
                    | dw::DW_LANG_C17
            ))
        )
    }

    pub fn has_code(&self) -> bool {
        self.entry.has_attr(dw::DW_AT_low_pc) || self.entry.has_attr(dw::DW_AT_ranges)
    }
}
