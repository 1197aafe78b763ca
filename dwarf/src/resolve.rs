//! From what a user names, a line or a function, to addresses, chosen as gdb chooses them.

use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashSet;

use crate::debug::Debug;
use crate::debug::lines::{LineTable, Row};
use crate::names::{Pattern, demangle, demangle_name};
use crate::{CodeLocation, Function, Image, Line, LineError, SourceFile, Symbol, SymbolKind};

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
/// `push %rbp; mov %rsp,%rbp`
const FRAME_SETUP: &[u8] = &[0x55, 0x48, 0x89, 0xe5];

/// Code that is only ever jumped to from its function's real entry: the unlikely paths that gcc
/// moves away, and the bodies that the simulated device's driver puts behind the runtime's calls.
fn is_fragment(symbol: &str) -> bool {
    symbol.contains(".cold") || symbol.ends_with(".simulated")
}

/// Resolves `.` and `..` by the text alone, since the sources may be on another machine.
fn normalised(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(result.pop()),
            other => result.push(other),
        }
    }
    result
}

/// The statements of the first line, from `line` on, that has any.
fn statements<'d>(
    debug: &'d Debug<'_>,
    file: &str,
    line: u32,
) -> Result<Vec<(&'d LineTable, &'d Row)>, LineError> {
    let wanted = normalised(Path::new(file));
    let file_name = Path::new(wanted.file_name().ok_or(LineError::NoFile)?);
    let is_wanted = |file: &Option<SourceFile>| {
        file.as_ref()
            .is_some_and(|f| f.path.ends_with(file_name) && normalised(&f.path).ends_with(&wanted))
    };
    let mut error = LineError::NoFile;
    let mut best = u32::MAX;
    let mut found = Vec::new();
    for table in debug.tables_mentioning(file_name) {
        let files: Vec<bool> = table.files.iter().map(is_wanted).collect();
        if files.contains(&true) {
            error = LineError::NoCode;
        }
        for row in table.sequences.iter().flatten() {
            if row.is_stmt
                && (line..=best).contains(&row.line)
                && files.get(row.file as usize) == Some(&true)
            {
                if row.line < best {
                    best = row.line;
                    found.clear();
                }
                found.push((table, row));
            }
        }
    }
    found.sort_by_key(|(_, row)| row.address);
    if found.is_empty() { Err(error) } else { Ok(found) }
}

impl Image {
    /// Every row of the first line, from `line` on, that has code.
    pub fn rows_of_line(&self, file: &str, line: u32) -> Result<Vec<Line>, LineError> {
        let rows = self.debug(|debug| {
            let lines = |rows: Vec<(&LineTable, &Row)>| {
                rows.iter().filter_map(|(table, row)| table.line(row)).collect()
            };
            Some(statements(debug, file, line).map(lines))
        });
        let mut rows: Vec<Line> = rows.unwrap_or(Err(LineError::NoFile))?;
        rows.dedup();
        Ok(rows)
    }

    /// Places at the first line, from `line` on, that has code: one for each function or
    /// inlined call. `file` may be any tail of the path.
    pub fn resolve_line(&self, file: &str, line: u32) -> Result<Vec<CodeLocation>, LineError> {
        let places = self.debug(|debug| {
            Some(statements(debug, file, line).map(|rows| {
                let mut seen = FxHashSet::default();
                let first_in_its_call = |&(_, row): &(&LineTable, &Row)| {
                    let call = debug.calls_at(row.address).last().map(|call| call.offset());
                    let symbol = self.symbol_at(row.address).map(|symbol| symbol.address);
                    seen.insert((symbol.filter(|_| call.is_none()), call, row.call))
                };
                // ptxas may open a function with a line of its inlined callee, as if it were its own.
                let start = |row: &Row| self.symbol_at(row.address).map(|symbol| symbol.address);
                let inlining = rows.iter().filter(|(_, row)| row.call.is_some());
                let inlining: FxHashSet<u64> = inlining.filter_map(|(_, row)| start(row)).collect();
                let is_borrowed = |row: &Row| row.call.is_none() && inlining.contains(&row.address);
                let rows = rows.into_iter().filter(|(_, row)| !is_borrowed(row));
                let rows = rows.filter(first_in_its_call);
                rows.map(|(table, row)| self.line_location(table, row)).collect()
            }))
        });
        let mut places: Vec<CodeLocation> = places.unwrap_or(Err(LineError::NoFile))?;
        places.dedup_by_key(|place| place.address);
        Ok(places)
    }

    fn line_location(&self, table: &LineTable, row: &Row) -> CodeLocation {
        let position = table.position(row.file, row.line);
        if let Some(call) = row.call {
            let function = Some(table.callee(call));
            return CodeLocation { address: row.address, function, position, inlined: true };
        }
        let entry = self.function_at(row.address).map(|function| function.entry);
        let body = entry.filter(|&entry| entry == row.address).map(|e| self.after_prologue(e));
        if let Some(body) = body.filter(|&body| body > row.address) {
            return self.location_at(body, false);
        }
        let mut frames = self.frames_at(row.address);
        // A call's first instruction may belong to its inlined callee as well.
        let frame = frames.iter().position(|frame| frame.position == position).unwrap_or(0);
        let frame = frames.swap_remove(frame);
        CodeLocation {
            address: row.address,
            function: frame.function,
            position,
            inlined: frame.inlined,
        }
    }

    fn location_at(&self, address: u64, inlined: bool) -> CodeLocation {
        let mut frames = self.frames_at(address);
        let frame = frames.swap_remove(if inlined { 0 } else { frames.len() - 1 });
        let position = if self.is_device() {
            frame.position
        } else {
            self.line_at(address).map(|l| l.position)
        };
        CodeLocation { address, function: frame.function, position, inlined }
    }

    /// The first address at which a function's arguments can be read.
    pub fn after_prologue(&self, entry: u64) -> u64 {
        self.debug(|debug| self.after_prologue_by_lines(debug, entry)).unwrap_or_else(|| {
            let skip = |address: u64, code: &[u8]| {
                let found = self.read(address, code.len()) == Some(code) && !self.is_device();
                found.then(|| address + code.len() as u64)
            };
            skip(skip(entry, ENDBR64).unwrap_or(entry), FRAME_SETUP).unwrap_or(entry)
        })
    }

    fn after_prologue_by_lines(&self, debug: &Debug<'_>, entry: u64) -> Option<u64> {
        let rows = debug.table_at(entry)?.sequence_at(entry)?;
        let ranges = self.function_at(entry)?.ranges;
        let end = ranges.iter().find(|range| range.contains(&entry))?.end;
        let rows = &rows[rows.partition_point(|row| row.address < entry)..];
        let rows = &rows[..rows.partition_point(|row| row.address < end)];
        let body = if self.is_device() {
            let mut later = rows.iter().filter(|row| row.address > entry);
            later.clone().find(|row| row.line != rows[0].line).or_else(|| later.next())
        } else {
            let optimised = debug.code_index(debug.unit_at(entry)?).has_location_lists;
            let marked = rows.iter().find(|row| row.prologue_end);
            marked.or(rows.get(1).filter(|_| !optimised))
        };
        let in_one_line = || self.is_device().then(|| self.where_arguments_are_live(entry..end))?;
        Some(body.map(|row| row.address).or_else(in_one_line).unwrap_or(entry))
    }

    /// The symbols of the loaded functions that a name, as a user types it, stands for.
    pub fn function_symbols(&self, name: &str) -> Vec<Symbol<'_>> {
        let pattern = Pattern::new(name);
        let is_named = |symbol: &str| {
            symbol == name || pattern.matches(&demangle_name(symbol), &demangle(symbol))
        };
        self.symbols_containing(&pattern.identifier())
            .filter(|symbol| matches!(symbol.kind, SymbolKind::Function | SymbolKind::Kernel))
            .filter(|symbol| self.contains_code(symbol.address) && !is_fragment(symbol.name))
            .filter(|symbol| is_named(symbol.name))
            .collect()
    }

    /// Places in every function of that name, and in every inlined call of one.
    pub fn resolve_function(&self, name: &str) -> Vec<CodeLocation> {
        let pattern = Pattern::new(name);
        let identifier = pattern.identifier();
        // A program has one `main`, and it is never inlined.
        if name == "main" && !self.is_device() {
            let main = self.symbol(name).filter(|symbol| symbol.is_code());
            let body = main.map(|main| self.after_prologue(main.address));
            return Vec::from_iter(body.map(|body| self.location_at(body, false)));
        }
        let mut places: Vec<CodeLocation> = self
            .function_symbols(name)
            .iter()
            .map(|symbol| self.location_at(self.after_prologue(symbol.address), false))
            .collect();
        let inlined = self.debug(|debug| Some(self.inlined_calls(debug, &pattern, &identifier)));
        places.extend(inlined.into_iter().flatten().map(|function| CodeLocation {
            address: function.entry,
            position: self.line_at(function.entry).map(|line| line.position),
            function: Some(function),
            inlined: true,
        }));
        places.sort_by_key(|place| place.address);
        places.dedup_by_key(|place| place.address);
        places
    }

    fn inlined_calls(
        &self,
        debug: &Debug<'_>,
        pattern: &Pattern,
        identifier: &str,
    ) -> Vec<Function> {
        let described = debug
            .units_naming(identifier)
            .flat_map(|unit| &debug.code_index(unit).inlined_calls)
            .filter_map(|&offset| debug.die(offset))
            .filter(|call| call.name().is_some_and(|name| name.contains(identifier)))
            .filter_map(|call| call.function(self));
        let from_lines = debug.tables_with_calls().flat_map(|table| {
            let calls = (0..).zip(&table.callees).filter(|(_, name)| name.contains(identifier));
            calls.map(|(call, _)| table.callee(call))
        });
        let is_match =
            |f: &Function| !f.ranges.is_empty() && pattern.matches(&f.name, &f.signature);
        described.chain(from_lines).filter(is_match).collect()
    }

    /// The names of the functions with a symbol, sorted; on the device, of inlined ones too.
    pub fn function_names(&self) -> Vec<String> {
        let functions = self.symbols().filter(|symbol| symbol.is_code());
        let mut names: Vec<String> = functions.map(|symbol| demangle_name(symbol.name)).collect();
        if self.is_device() {
            self.debug(|debug| {
                let calls = debug.units_naming("").flat_map(|u| &debug.code_index(u).inlined_calls);
                names.extend(calls.filter_map(|&offset| debug.die(offset)?.source_name()));
                let callees = debug.tables_with_calls().flat_map(|table| &table.callees);
                names.extend(callees.filter(|name| !name.is_empty()).map(|n| demangle_name(n)));
                Some(())
            });
        }
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Every file that a line table names, sorted by path.
    pub fn source_files(&self) -> Vec<SourceFile> {
        let files = self.debug(|debug| Some(debug.source_files().collect::<FxHashSet<_>>()));
        let mut files: Vec<SourceFile> = files.into_iter().flatten().collect();
        files.sort_by(|a, b| (&a.path, &a.name).cmp(&(&b.path, &b.name)));
        files.dedup_by(|a, b| a.path == b.path);
        files
    }
}
