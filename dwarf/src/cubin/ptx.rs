//! The PTX that a cubin was assembled from, and which instructions each of its lines became.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashSet;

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

    /// For a function written on one line, whose line table shows no end of the prologue: the
    /// first PTX instruction before which the most of its variables are in their registers.
    pub(crate) fn where_arguments_are_live(&self, code: Range<u64>) -> Option<u64> {
        let variables = self.variable_registers(code.start);
        let map = self.register_map(self.symbol_at(code.start)?.name);
        let entries: Vec<_> = map.iter().filter(|entry| variables.contains(&entry.name)).collect();
        let live_at = |pc: u64| {
            let offset = (pc - code.start) as u32;
            let live = entries.iter().filter(|entry| entry.start < offset && offset <= entry.end);
            live.map(|entry| (&entry.name, entry.word)).collect::<FxHashSet<_>>().len()
        };
        let units = (!entries.is_empty()).then(|| self.ptx_units().ok())??;
        let starts = units.iter().flat_map(|unit| &unit.rows).map(|row| row.address);
        starts.filter(|pc| code.contains(pc)).max_by_key(|&pc| (live_at(pc), Reverse(pc)))
    }
}
