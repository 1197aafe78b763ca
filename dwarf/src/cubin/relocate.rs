//! Placing a cubin's sections at addresses, as the driver does.

use std::mem::offset_of;

use object::{LittleEndian as LE, elf};

use crate::elf::{Bytes, Elf, records};
use crate::{Error, Result, Section};

const DAMAGED: Error = Error::Damaged("the cubin");

struct Relocation {
    offset: u64,
    kind: u32,
    symbol: usize,
    /// `None` where the addend is in place.
    addend: Option<i64>,
}

fn relocations(elf: &Elf, section: &Section) -> Vec<Relocation> {
    let relocation = |offset, info: u64, addend| Relocation {
        offset,
        kind: info as u32,
        symbol: (info >> 32) as usize,
        addend,
    };
    match section.kind() {
        elf::SHT_REL => records::<elf::Rel64<LE>>(elf.data(section))
            .iter()
            .map(|r| relocation(r.r_offset.get(LE), r.r_info.get(LE), None))
            .collect(),
        elf::SHT_RELA => records::<elf::Rela64<LE>>(elf.data(section))
            .iter()
            .map(|r| relocation(r.r_offset.get(LE), r.r_info.get(LE), Some(r.r_addend.get(LE))))
            .collect(),
        _ => Vec::new(),
    }
}

/// The size of a relocation that stores a plain address.
fn address_width(kind: u32) -> Option<usize> {
    match kind {
        1 | 3 => Some(4),
        2 | 4 => Some(8),
        _ => None,
    }
}

/// Shared memory and kernel parameters are addressed by offset, so they stay at 0.
fn needs_address(name: &str) -> bool {
    let bank = name.strip_prefix(".nv.constant").unwrap_or_default();
    name.starts_with(".text.") || name.starts_with(".nv.global") || bank.parse::<u8>().is_ok()
}

fn place_in(bytes: &mut [u8], base: u64, offset: u64, size: usize) -> Result<&mut [u8]> {
    let start = base.checked_add(offset).ok_or(DAMAGED)? as usize;
    bytes.get_mut(start..).and_then(|rest| rest.get_mut(..size)).ok_or(DAMAGED)
}

/// The cubin as the driver would hand it out. `place` is asked about each code, global and
/// constant-bank section, in order; 0 leaves a function unloaded.
///
/// Symbols, debug sections and initialised data are relocated; instructions are not.
pub fn relocate_cubin(cubin: &[u8], mut place: impl FnMut(&Section) -> u64) -> Result<Vec<u8>> {
    let elf = Elf::parse(Bytes::Owned(cubin.to_vec()))?;
    if !elf.is_cubin() {
        return Err(Error::Unsupported("not a cubin".into()));
    }
    let mut output = cubin.to_vec();
    let mut addresses = vec![0; elf.sections.len()];
    for section in elf.sections.iter().filter(|section| needs_address(&section.name)) {
        addresses[section.index] = place(section);
        let field = section.index * size_of::<elf::SectionHeader64<LE>>()
            + offset_of!(elf::SectionHeader64<LE>, sh_addr);
        place_in(&mut output, elf.header.e_shoff.get(LE), field as u64, 8)?
            .copy_from_slice(&addresses[section.index].to_le_bytes());
    }
    let values = place_symbols(&elf, &addresses, &mut output)?;
    for section in &elf.sections {
        let target = elf.sections.get(section.header.sh_info.get(LE) as usize);
        if let Some(target) = target.filter(|t| !t.executable && !t.name.starts_with(".nv.merc")) {
            apply(&relocations(&elf, section), target, &values, &mut output)?;
        }
    }
    Ok(output)
}

/// Moves each symbol with its section, and returns their new values.
fn place_symbols(elf: &Elf, addresses: &[u64], output: &mut [u8]) -> Result<Vec<u64>> {
    let table = elf.sections.iter().find(|s| s.kind() == elf::SHT_SYMTAB).ok_or(DAMAGED)?;
    let mut values = Vec::new();
    for symbol in records::<elf::Sym64<LE>>(elf.data(table)) {
        let base = addresses.get(usize::from(symbol.st_shndx.get(LE).0)).unwrap_or(&0);
        let value = base.wrapping_add(symbol.st_value.get(LE));
        let field =
            values.len() * size_of::<elf::Sym64<LE>>() + offset_of!(elf::Sym64<LE>, st_value);
        place_in(output, table.file_offset(), field as u64, 8)?
            .copy_from_slice(&value.to_le_bytes());
        values.push(value);
    }
    Ok(values)
}

fn apply(list: &[Relocation], target: &Section, values: &[u64], output: &mut [u8]) -> Result<()> {
    for relocation in list {
        let Some(width) = address_width(relocation.kind) else { continue };
        let place = place_in(output, target.file_offset(), relocation.offset, width)?;
        let mut in_place = [0; 8];
        in_place[..width].copy_from_slice(place);
        // From sm_90 on, the bytes under an explicit addend look plausible but are wrong.
        let addend = relocation.addend.unwrap_or(i64::from_le_bytes(in_place));
        let value = values.get(relocation.symbol).ok_or(DAMAGED)?.wrapping_add_signed(addend);
        place.copy_from_slice(&value.to_le_bytes()[..width]);
    }
    Ok(())
}
