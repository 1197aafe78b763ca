//! The PTX that a cubin was assembled from, and which instructions each of its lines became.

use crate::debug::lines::programs;
use crate::{Image, Result, reader};

const TEXT: &str = ".nv_debug_ptx_txt";

/// The PTX of one translation unit.
#[derive(Clone, Debug)]
pub struct PtxUnit {
    /// `lines[n - 1]` is line `n`. ptxas blanks `.loc`, `.file` and comments.
    pub lines: Vec<String>,
    /// In the table's order, which is by address within each function.
    pub rows: Vec<PtxRow>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PtxRow {
    pub address: u64,
    pub line: u32,
}

impl Image {
    /// One unit, or several after `-rdc`; none without `-G` or `-lineinfo`.
    pub fn ptx_units(&self) -> Result<Vec<PtxUnit>> {
        let texts = self.sections().iter().filter(|section| section.name.starts_with(TEXT));
        let (names, mut units): (Vec<&str>, Vec<PtxUnit>) = texts
            .map(|section| {
                let lines = self.section_data(section).split(|&byte| byte == 0);
                let lines = lines.map(|line| String::from_utf8_lossy(line).into_owned()).collect();
                (section.name.as_str(), PtxUnit { lines, rows: Vec::new() })
            })
            .unzip();
        let section = reader(self.elf().data_of(".nv_debug_line_sass"));
        for program in programs(section.into()) {
            let mut rows = program?.rows();
            while let Some((header, row)) = rows.next_row()? {
                // After `-rdc` the file table names the section that holds the text.
                let unit = match row.file(header).map(|file| file.path_name()) {
                    Some(gimli::AttributeValue::String(file)) if names.len() > 1 => {
                        names.iter().position(|name| file.ends_with(name.as_bytes()))
                    }
                    _ => Some(0),
                };
                if let (Some(unit), Some(line)) = (unit.and_then(|u| units.get_mut(u)), row.line())
                    && !row.end_sequence()
                    && self.contains_code(row.address())
                {
                    unit.rows.push(PtxRow { address: row.address(), line: line.get() as u32 });
                }
            }
        }
        Ok(units)
    }
}
