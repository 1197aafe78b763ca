//! Locations as users write them, and the addresses that they mean in a module.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use cudbg_dwarf::{CodeLocation, DebugLevel, LineError, Position};

use super::{Module, Session};
use crate::command::table::closest;
use crate::values;

pub const REBUILD: &str = "Rebuild with \"nvcc -g -G\", or with \"-lineinfo\" for lines alone.";

#[derive(Clone)]
pub enum Spec {
    Function {
        file: Option<String>,
        name: String,
    },
    Line {
        file: String,
        line: u32,
    },
    Address(u64),
    /// An address by its place in a host file, so that it follows the file to where it is mapped.
    InFile {
        path: std::path::PathBuf,
        offset: u64,
    },
    /// An address by its place in a device function, since each load lands somewhere else.
    InDeviceFunction {
        linkage_name: String,
        offset: u64,
    },
    /// The start of one kernel, or of all.
    Kernel {
        linkage_name: Option<String>,
    },
}

impl Spec {
    /// `FUNCTION`, `FILE:FUNCTION`, `LINE`, `FILE:LINE`, `+N`, `-N`, `*ADDRESS`, or nothing for here.
    pub fn parse(session: &mut Session, text: &str) -> Result<Self> {
        if text.is_empty() {
            let frame = session
                .selected_frame()
                .context("No default location; name a function or FILE:LINE")?;
            return Ok(Self::anchored(session, frame.machine.pc));
        }
        if let Some(expression) = text.strip_prefix('*') {
            let address = values::address_in_selected_frame(session, expression)?;
            return Ok(Self::anchored(session, address));
        }
        if let Ok(number) = text.parse::<i64>() {
            let here = session.default_position()?;
            let base = if text.starts_with(['+', '-']) { i64::from(here.line) } else { 0 };
            return Self::line(here.file.name.to_string(), base.saturating_add(number));
        }
        let unquoted = |text: &str| text.trim().trim_matches(['"', '\'']).to_owned();
        let (file, rest) =
            split_file(text).map_or((None, text), |(file, rest)| (Some(unquoted(file)), rest));
        let name = unquoted(rest);
        ensure!(!name.is_empty(), "Malformed location \"{text}\"; write FUNCTION or FILE:LINE.");
        match (file, name.parse::<i64>()) {
            (Some(file), Ok(line)) => Self::line(file, line),
            (file, _) => Ok(Self::Function { file, name }),
        }
    }

    fn line(file: String, line: i64) -> Result<Self> {
        let line = u32::try_from(line).ok().filter(|line| *line > 0);
        Ok(Self::Line {
            file,
            line: line.context("That line number is out of range; lines count from 1.")?,
        })
    }

    fn anchored(session: &Session, address: u64) -> Self {
        let anchor = session.module_at(address).and_then(|module| match module.image.is_device() {
            true => module.image.symbol_at(address).map(|symbol| Self::InDeviceFunction {
                linkage_name: symbol.name.to_owned(),
                offset: address - symbol.address,
            }),
            false => module
                .image
                .path()
                .map(|path| Self::InFile { path: path.into(), offset: module.offset(address) }),
        });
        anchor.unwrap_or(Self::Address(address))
    }

    /// The places in one module, by addresses in its image. Launch stubs are among them.
    pub fn places_in(&self, module: &Module) -> Vec<CodeLocation> {
        let image = &module.image;
        let exactly = |address: u64| {
            let frame = image
                .contains_code(address)
                .then(|| image.frames_at(address).into_iter().next())??;
            Some(CodeLocation {
                address,
                function: frame.function,
                position: frame.position,
                inlined: frame.inlined,
            })
        };
        match self {
            _ if module.is_system() && !self.may_be_in_system_library(module) => Vec::new(),
            Self::Function { file, name } => {
                let in_file = |place: &CodeLocation| match (file, &place.position) {
                    (Some(file), Some(position)) => {
                        position.file.path.ends_with(file) || *position.file.name == **file
                    }
                    (file, _) => file.is_none(),
                };
                image.resolve_function(name).into_iter().filter(in_file).collect()
            }
            Self::Line { file, line } => image.resolve_line(file, *line).unwrap_or_default(),
            Self::Address(address) => Vec::from_iter(exactly(module.offset(*address))),
            Self::InFile { path, offset } => {
                let is_it = image.path().is_some_and(|own| super::files::same_file(own, path));
                Vec::from_iter(is_it.then(|| exactly(*offset)).flatten())
            }
            Self::InDeviceFunction { linkage_name, offset } => {
                let symbol = image
                    .symbol(linkage_name)
                    .filter(|symbol| image.is_device() && image.contains_code(symbol.address));
                Vec::from_iter(
                    symbol.and_then(|symbol| exactly(symbol.address.wrapping_add(*offset))),
                )
            }
            Self::Kernel { .. } if !image.is_device() || module.is_system() => Vec::new(),
            Self::Kernel { linkage_name } => (image.symbols())
                .filter(|symbol| {
                    symbol.kind == cudbg_dwarf::SymbolKind::Kernel
                        && image.contains_code(symbol.address)
                })
                .filter(|symbol| linkage_name.as_ref().is_none_or(|name| name == symbol.name))
                .filter_map(|symbol| exactly(image.after_prologue(symbol.address)))
                .collect(),
        }
    }

    /// A quick test that spares reading a library's debug info, which is large where installed.
    fn may_be_in_system_library(&self, module: &Module) -> bool {
        match self {
            Self::Function { name, .. } => {
                let qualified = name.split(['<', '(']).next().unwrap_or_default();
                let last = qualified.rsplit("::").next().unwrap_or_default();
                name.contains("operator")
                    || module
                        .image
                        .symbols_containing(last.trim_start_matches('~'))
                        .next()
                        .is_some()
            }
            Self::Line { file, .. } => {
                ![".cu", ".cuh", ".py"].iter().any(|kind| file.ends_with(kind))
            }
            _ => true,
        }
    }

    /// A kernel's name and lines mean the kernel, never the host function that launches it.
    pub fn means_stub(&self, module: &Module, place: &CodeLocation) -> bool {
        matches!(self, Self::Function { .. } | Self::Line { .. })
            && !module.image.is_device()
            && module.image.is_launch_stub(place.address)
    }

    /// Whether a line with no code slid out of its own function, if it had one, into a later one.
    pub fn slid_into_next_function(&self, module: &Module, place: &CodeLocation) -> bool {
        let (Self::Line { line, .. }, Some(position)) = (self, &place.position) else {
            return false;
        };
        let first =
            place.function.as_ref().and_then(|function| module.image.line_at(function.entry));
        position.line != *line && first.is_none_or(|first| first.position.line > *line)
    }
}

/// Splits at the last colon that is not half of a `::`.
fn split_file(text: &str) -> Option<(&str, &str)> {
    let is_single = |at: &usize| !text[..*at].ends_with(':') && !text[at + 1..].starts_with(':');
    let at = text.rmatch_indices(':').map(|(at, _)| at).find(is_single)?;
    Some((&text[..at], &text[at + 1..]))
}

/// A place that a [`Spec`] means, loaded or not.
pub struct Found {
    pub module: Rc<Module>,
    pub place: CodeLocation,
}

impl Session {
    /// The place that a bare line number is relative to.
    pub fn default_position(&mut self) -> Result<Position> {
        if let Some(cursor) = &self.sources.cursor {
            return Ok(cursor.position.clone());
        }
        let program =
            self.program().context("No symbol table is loaded.  Use the \"file\" command.")?;
        let main =
            program.image.resolve_function("main").into_iter().find_map(|place| place.position);
        main.with_context(|| {
            format!(
                "{} has no line information for main; name a file, or rebuild with \"-g\".",
                program.name
            )
        })
    }

    /// Where `spec` is, for showing: in what is loaded, or else in cubins that are still in their files.
    pub fn find(&self, spec: &Spec) -> Vec<Found> {
        let search = |modules: &mut dyn Iterator<Item = &Rc<Module>>| -> Vec<Found> {
            let found = modules.flat_map(|module| {
                spec.places_in(module)
                    .into_iter()
                    .map(|place| Found { module: module.clone(), place })
            });
            found.filter(|found| !spec.means_stub(&found.module, &found.place)).collect()
        };
        let own = || self.host_modules().iter().filter(|module| !module.is_system());
        let mut found = search(&mut self.device_modules().iter().chain(own()));
        let is_exact = |found: &Found| match spec {
            Spec::Line { line, .. } => {
                found.place.position.as_ref().is_some_and(|position| position.line == *line)
            }
            _ => true,
        };
        if !found.iter().any(is_exact) && matches!(spec, Spec::Line { .. } | Spec::Function { .. })
        {
            let with_debug_info = own().enumerate().filter(|(index, module)| {
                *index == 0 || module.image.debug_level() != DebugLevel::None
            });
            found.extend(search(
                &mut with_debug_info.flat_map(|(_, module)| self.embedded_cubins(module)),
            ));
        }
        if found.is_empty() {
            found = search(&mut self.host_modules().iter().filter(|module| module.is_system()));
        }
        if matches!(spec, Spec::Line { .. }) {
            let line = |found: &Found| found.place.position.as_ref().map(|position| position.line);
            let first = found.iter().filter_map(line).min();
            found.retain(|found| line(found) == first);
        }
        found
    }

    /// Why a breakpoint at `spec` has no location.
    pub fn explain_unbound(&self, spec: &Spec) -> Missing {
        let reason = match self.find(spec).first().map(|found| &found.place.position) {
            Some(Some(at)) => format!(
                "Device code in file {}, line {}; it binds when the GPU loads it.",
                at.file.name, at.line
            ),
            Some(None) => format!(
                "Device code with no line information; it binds when the GPU loads it. {REBUILD}"
            ),
            None => return self.explain_missing(spec),
        };
        Missing { reason, is_final: false }
    }

    /// Why [`find`](Self::find) found nothing, and whether loading more code could change that.
    pub fn explain_missing(&self, spec: &Spec) -> Missing {
        let pending = |reason| Missing { reason, is_final: false };
        let Some(program) = self.program() else {
            return pending("No symbol table is loaded.  Use the \"file\" command.".into());
        };
        let images = self.searchable_images();
        let in_stub = self.host_modules().iter().any(|module| {
            spec.places_in(module).iter().any(|place| spec.means_stub(module, place))
        });
        let advice = |near: Option<String>| match near {
            Some(near) => format!("  Did you mean \"{near}\"?"),
            None if program.image.is_stripped() => {
                format!("  {} is stripped: use a copy that is not.", program.name)
            }
            None if program.image.debug_level() == DebugLevel::None
                || self.lacks_device_lines(program) =>
            {
                format!("  {REBUILD}")
            }
            None => String::new(),
        };
        match spec {
            _ if in_stub && self.has_only_ptx(program) => pending(
                "Device code that is only PTX; it binds if a GPU's driver compiles it. For machine code, add \"-arch=sm_90\" or your GPU's.".into(),
            ),
            _ if in_stub => pending(format!("That is device code with no line information. {REBUILD}")),
            Spec::Line { file, line }
                if images
                    .iter()
                    .any(|image| image.resolve_line(file, *line) == Err(LineError::NoCode)) =>
            {
                Missing {
                    reason: format!(
                        "No line {line} in file \"{file}\": there is no code at or after it.{}",
                        advice(None)
                    ),
                    is_final: true,
                }
            }
            Spec::Line { file, .. } => {
                let files = images.iter().flat_map(|image| image.source_files());
                let names =
                    files.filter_map(|file| Some(file.path.file_name()?.to_str()?.to_owned()));
                pending(format!("No source file named {file}.{}", advice(closest(file, names))))
            }
            Spec::Function { name, file } => {
                let names = images.iter().flat_map(|image| image.function_names());
                let near = closest(
                    name,
                    names.map(|name| name.split('<').next().unwrap_or_default().to_owned()),
                );
                let place =
                    file.as_ref().map_or_else(String::new, |file| format!(" in \"{file}\""));
                pending(format!(
                    "Function \"{name}\" not defined{place}.{}",
                    advice(near.filter(|near| near != name))
                ))
            }
            Spec::InFile { .. } => Missing {
                reason: "That address holds data, not code; use \"watch\" for data.".into(),
                is_final: true,
            },
            _ => pending("No loaded code is at that address.".into()),
        }
    }

    /// Whether a host file has kernels, but no machine code for any.
    pub fn has_only_ptx(&self, module: &Module) -> bool {
        let mut entries = module.image.fatbins().flatten().flat_map(|fatbin| fatbin.entries);
        // The link stub's cubin, which every program has, holds no code.
        entries.any(|entry| entry.kind == cudbg_dwarf::EntryKind::Ptx)
            && self
                .embedded_cubins(module)
                .iter()
                .all(|cubin| cubin.image.symbols().all(|symbol| !symbol.is_code()))
    }

    /// Whether a host file has kernels, but no line information for any.
    pub fn lacks_device_lines(&self, module: &Module) -> bool {
        let has_kernels = module.image.fatbins().next().is_some();
        has_kernels
            && self
                .embedded_cubins(module)
                .iter()
                .all(|cubin| cubin.image.source_files().is_empty())
    }
}

pub struct Missing {
    pub reason: String,
    pub is_final: bool,
}
