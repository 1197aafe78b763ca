//! The ELF container of a GPU core file.

use std::io::{self, Write};
use std::ops::Range;

use cudbg_inject::debugger_api::Plain;
use cudbg_inject::debugger_api::core_file::{ABI_VERSION, MACHINE, OS_ABI};

use crate::debug::bytes_of;

const HEADER_BYTES: u16 = 64;
const SECTION_HEADER_BYTES: u16 = 64;
const ALIGNMENT: usize = 8;
const CORE: u16 = 4;
const STRING_TABLE: u32 = 3;
/// From here on the number of sections is kept in section 0.
const MANY_SECTIONS: u64 = 0xff00;
const NAMES_SECTION: u16 = 1;
/// After the null section, the section names and the other strings.
const FIRST_CUDA_SECTION: usize = 3;

/// A row of a table, to which other sections belong.
#[derive(Clone, Default)]
pub struct Row {
    table: u32,
    index: u32,
    /// The end of the names of those sections, such as `.dev0.sm3`.
    path: String,
}

pub struct Table {
    section: u32,
    path: String,
}

impl Table {
    pub fn row(&self, label: &str, index: usize) -> Row {
        Row {
            table: self.section,
            index: index as u32,
            path: format!("{}.{label}{index}", self.path),
        }
    }
}

/// A section's type, and its name after `.cudbg.`.
#[derive(Clone, Copy)]
pub struct Kind(pub u32, pub &'static str);

/// The fields of an `Elf64_Shdr`, with each pair of 32-bit ones in one word.
type SectionHeader = [u64; 8];
const OFFSET: usize = 3;
const SIZE: usize = 4;

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Collects sections, so that their headers can go first: a file that is cut short still opens.
pub struct CoreFile {
    body: Vec<u8>,
    /// Offsets count from the start of `body` until the end.
    sections: Vec<SectionHeader>,
    names: Vec<u8>,
    strings: Vec<u8>,
}

impl CoreFile {
    pub fn new() -> Self {
        let sections = vec![SectionHeader::default(); FIRST_CUDA_SECTION];
        Self { body: Vec::new(), sections, names: vec![0], strings: vec![0] }
    }

    pub fn string(&mut self, text: &str) -> u64 {
        intern(&mut self.strings, &[text]).into()
    }

    pub fn memory(&mut self, kind: Kind, owner: &Row, address: u64, bytes: &[u8]) {
        let place = self.append(bytes);
        self.declare(kind, owner, address, place, 0);
    }

    pub fn table<T: Plain>(&mut self, kind: Kind, owner: &Row, rows: &[T]) -> Table {
        let place = self.append(&bytes_of(rows));
        self.declare(kind, owner, 0, place, size_of::<T>() as u64);
        Table { section: self.sections.len() as u32 - 1, path: owner.path.clone() }
    }

    fn append(&mut self, bytes: &[u8]) -> Range<usize> {
        let start = self.body.len();
        self.body.extend_from_slice(bytes);
        pad(&mut self.body);
        start..start + bytes.len()
    }

    fn declare(
        &mut self,
        kind: Kind,
        owner: &Row,
        address: u64,
        place: Range<usize>,
        row_size: u64,
    ) {
        let name = pair(intern(&mut self.names, &[".cudbg.", kind.1, &owner.path]), kind.0);
        let (offset, size) = (place.start as u64, place.len() as u64);
        let parent = pair(owner.table, owner.index);
        self.sections.push([name, 0, address, offset, size, parent, ALIGNMENT as u64, row_size]);
    }

    /// Global memory goes last, straight from where it is.
    pub fn write(mut self, mut out: impl Write, global: &[(Kind, u64, &[u8])]) -> io::Result<()> {
        let mut end = self.body.len();
        for &(kind, address, bytes) in global {
            self.declare(kind, &Row::default(), address, end..end + bytes.len(), 0);
            end += bytes.len();
        }
        let labels = [".shstrtab", ".strtab"].map(|name| intern(&mut self.names, &[name]));
        let mut offset = HEADER_BYTES as u64 + size_of_val(&self.sections[..]) as u64;
        for (index, table) in [&mut self.names, &mut self.strings].into_iter().enumerate() {
            pad(table);
            let (name, size) = (pair(labels[index], STRING_TABLE), table.len() as u64);
            self.sections[usize::from(NAMES_SECTION) + index] = [name, 0, 0, offset, size, 0, 1, 0];
            offset += size;
        }
        self.sections[FIRST_CUDA_SECTION..].iter_mut().for_each(|header| header[OFFSET] += offset);
        let mut count = self.sections.len() as u64;
        if count >= MANY_SECTIONS {
            self.sections[0][SIZE] = std::mem::take(&mut count);
        }
        let front = [
            file_header(count as u16),
            bytes_of(&self.sections),
            self.names,
            self.strings,
            self.body,
        ];
        let parts = front.iter().map(Vec::as_slice);
        parts
            .chain(global.iter().map(|&(.., bytes)| bytes))
            .try_for_each(|part| out.write_all(part))
    }
}

fn pad(bytes: &mut Vec<u8>) {
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
}

fn intern(table: &mut Vec<u8>, parts: &[&str]) -> u32 {
    let offset = table.len() as u32;
    parts.iter().for_each(|part| table.extend(part.as_bytes()));
    table.push(0);
    offset
}

fn file_header(sections: u16) -> Vec<u8> {
    let halves = |values: &[u16]| values.iter().flat_map(|half| half.to_le_bytes()).collect();
    let (class_64, little_endian, version) = (2, 1, 1);
    let parts: [Vec<u8>; 7] = [
        object::elf::ELFMAG.to_vec(),
        vec![class_64, little_endian, version, OS_ABI, ABI_VERSION, 0, 0, 0, 0, 0, 0, 0],
        halves(&[CORE, MACHINE]),
        bytes_of(&[u32::from(version)]),
        bytes_of(&[0, 0, u64::from(HEADER_BYTES)]),
        bytes_of(&[0u32]),
        halves(&[HEADER_BYTES, 0, 0, SECTION_HEADER_BYTES, sections, NAMES_SECTION]),
    ];
    parts.concat()
}
