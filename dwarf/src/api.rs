#![allow(unused_variables, clippy::todo)]
use crate::*;
use std::{borrow::Cow, ops::Range, path::Path};

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Image;
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DebugLevel {
    None,
    Lines,
    Full,
}
#[derive(Clone, Debug)]
pub struct Segment {
    pub address: u64,
    pub memory_size: u64,
    pub file_offset: u64,
    pub file_size: u64,
    pub executable: bool,
    pub writable: bool,
}
#[derive(Clone, Debug)]
pub struct Section {
    pub index: usize,
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub align: u64,
    pub executable: bool,
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    Kernel,
    Indirect,
    Data,
    ThreadLocal,
    Other,
}
#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    pub name: &'a str,
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
    pub global: bool,
    pub section: usize,
}
/// `ns::f<int>(int)`; an unmangled name is returned as it is.
pub fn demangle(name: &str) -> String {
    todo!()
}
/// `ns::f<int>`
pub fn demangle_name(name: &str) -> String {
    todo!()
}

/// x86-64 registers by DWARF number (rax rdx rcx rbx rsi rdi rbp rsp r8..r15 rip); `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HostRegisters(pub [Option<u64>; 17]);
impl HostRegisters {
    pub const BP: usize = 6;
    pub const SP: usize = 7;
    pub const PC: usize = 16;
}
#[derive(Clone, Debug)]
pub struct Unwound {
    pub cfa: u64,
    /// Its pc is `None` at the outermost frame.
    pub caller: HostRegisters,
    /// The stack slot that each of the caller's registers came from.
    pub saved_at: [Option<u64>; 17],
    /// This frame is a signal trampoline, so the caller's pc is not a return address.
    pub signal_frame: bool,
}
/// CFA = R`cfa_register` + `cfa_offset`, in local memory. The caller's R1 is the CFA.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceFrameRule {
    pub cfa_register: u32,
    pub cfa_offset: i64,
    pub saved: Vec<(u32, Saved)>,
}
/// Where the caller's value of a register is; registers not listed are unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    AtCfa(i64),
    InRegister(u32),
    Lost,
}
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Predicate(u32),
    Register(u32),
    Half { register: u32, upper: bool },
    Local(u32),
    Spill { base: u32, offset: i32 },
    UniformPredicate(u32),
    UniformRegister(u32),
    UniformHalf { register: u32, upper: bool },
}
/// Word `word` of PTX register `name` is in `slot` from `start` to `end` inclusive, relative to the function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisterEntry {
    pub name: String,
    pub word: u32,
    pub slot: Slot,
    pub start: u32,
    pub end: u32,
}
/// `lines[n - 1]` is PTX line `n`.
#[derive(Clone, Debug)]
pub struct PtxUnit {
    pub lines: Vec<String>,
    pub rows: Vec<PtxRow>,
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PtxRow {
    pub address: u64,
    pub line: u32,
}
/// `base` is the offset in constant bank 0; each parameter's range is relative to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelInfo {
    pub base: u32,
    pub parameters: Vec<Range<u32>>,
    pub registers: u32,
    pub frame_size: u32,
}

impl Image {
    pub fn open(path: &Path) -> Result<Image> {
        todo!()
    }
    /// A host image held in memory, such as the vDSO.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Image> {
        todo!()
    }
    /// A cubin as the compiler wrote it; its sections get made-up, distinct addresses.
    pub fn from_cubin(bytes: &[u8]) -> Result<Image> {
        todo!()
    }
    /// A cubin as the driver (or `relocate_cubin`) placed it. Functions at 0 are not loaded and are ignored.
    pub fn from_relocated_cubin(bytes: Vec<u8>) -> Result<Image> {
        todo!()
    }
    pub fn bytes(&self) -> &[u8] {
        todo!()
    }
    pub fn path(&self) -> Option<&Path> {
        todo!()
    }
    pub fn is_device(&self) -> bool {
        todo!()
    }
    pub fn sm(&self) -> Option<u32> {
        todo!()
    }
    pub fn debug_level(&self) -> DebugLevel {
        todo!()
    }
    /// Why the debug info could not be read, if it is there but damaged.
    pub fn debug_error(&self) -> Option<&Error> {
        todo!()
    }
    pub fn is_stripped(&self) -> bool {
        todo!()
    }
    pub fn is_position_independent(&self) -> bool {
        todo!()
    }
    pub fn entry(&self) -> u64 {
        todo!()
    }
    pub fn interpreter(&self) -> Option<&str> {
        todo!()
    }
    pub fn soname(&self) -> Option<&str> {
        todo!()
    }
    pub fn needed(&self) -> Vec<&str> {
        todo!()
    }
    pub fn segments(&self) -> &[Segment] {
        todo!()
    }
    pub fn sections(&self) -> &[Section] {
        todo!()
    }
    pub fn section(&self, name: &str) -> Option<&Section> {
        todo!()
    }
    /// Empty for a section with no bytes in the file.
    pub fn section_data(&self, section: &Section) -> &[u8] {
        todo!()
    }
    /// The file's bytes for an address range.
    pub fn read(&self, address: u64, size: usize) -> Option<&[u8]> {
        todo!()
    }
    /// Whether the address is in loaded code.
    pub fn contains_code(&self, address: u64) -> bool {
        todo!()
    }
    /// Defined symbols.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        std::iter::empty()
    }
    /// Names of undefined symbols.
    pub fn imports(&self) -> impl Iterator<Item = &str> {
        std::iter::empty()
    }
    /// By exact linkage name.
    pub fn symbol(&self, name: &str) -> Option<Symbol<'_>> {
        todo!()
    }
    pub fn symbol_at(&self, address: u64) -> Option<Symbol<'_>> {
        todo!()
    }
    pub fn line_at(&self, pc: u64) -> Option<Line> {
        todo!()
    }
    /// Rows that overlap a range within one function, by address.
    pub fn lines_in(&self, range: Range<u64>) -> Vec<Line> {
        todo!()
    }
    /// Innermost first; never empty. Pass `pc - 1` for a return address.
    pub fn frames_at(&self, pc: u64) -> Vec<SourceFrame> {
        todo!()
    }
    /// The function with a machine frame.
    pub fn function_at(&self, pc: u64) -> Option<Function> {
        todo!()
    }
    pub fn after_prologue(&self, entry: u64) -> u64 {
        todo!()
    }
    /// All at the first line from `line` on that has code; one for each function or inlined call.
    pub fn resolve_line(&self, file: &str, line: u32) -> Result<Vec<CodeLocation>, LineError> {
        todo!()
    }
    /// Every row of the first line from `line` on that has code (`info line`).
    pub fn rows_of_line(&self, file: &str, line: u32) -> Result<Vec<Line>, LineError> {
        todo!()
    }
    pub fn resolve_function(&self, name: &str) -> Vec<CodeLocation> {
        todo!()
    }
    pub fn is_launch_stub(&self, pc: u64) -> bool {
        todo!()
    }
    pub fn function_names(&self) -> Vec<String> {
        todo!()
    }
    pub fn source_files(&self) -> Vec<SourceFile> {
        todo!()
    }
    /// `pc` is a file address (less 1 for a return address); registers and memory are the process's. `None`: no CFI covers it.
    pub fn unwind(
        &self,
        pc: u64,
        registers: &HostRegisters,
        read_word: &mut dyn FnMut(u64) -> Option<u64>,
    ) -> Result<Option<Unwound>> {
        todo!()
    }
    pub fn device_frame_rule(&self, pc: u64) -> Option<DeviceFrameRule> {
        todo!()
    }
    /// By linkage name; empty without -G.
    pub fn register_map(&self, function: &str) -> &[RegisterEntry] {
        todo!()
    }
    pub fn ptx_units(&self) -> Result<Vec<PtxUnit>> {
        todo!()
    }
    /// Where the function's local depot starts, relative to the CFA.
    pub fn depot_offset(&self, entry: u64) -> Option<i64> {
        todo!()
    }
    pub fn kernel_info(&self, kernel: &str) -> Option<KernelInfo> {
        todo!()
    }
    /// Sorted addresses at which calls made by this function return.
    pub fn return_addresses(&self, function: &str) -> Vec<u64> {
        todo!()
    }
    /// The containers in `.nv_fatbin`; after a damaged one, an error and nothing more.
    pub fn fatbins(&self) -> impl Iterator<Item = Result<Fatbin<'_>>> {
        std::iter::empty()
    }
}

/// The cubin as the driver would hand it out. `place` is asked about each code, global and
/// constant-bank section, in order; 0 leaves a function unloaded.
pub fn relocate_cubin(cubin: &[u8], place: impl FnMut(&Section) -> u64) -> Result<Vec<u8>> {
    todo!()
}

#[derive(Clone, Debug)]
pub struct Fatbin<'a> {
    pub entries: Vec<FatbinEntry<'a>>,
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    Ptx,
    Cubin,
}
#[derive(Clone, Debug)]
pub struct FatbinEntry<'a> {
    pub kind: EntryKind,
    pub sm: u32,
    pub debug: bool,
    pub arch_specific: bool,
    pub source: &'a str,
}
impl<'a> Fatbin<'a> {
    pub const HEADER_SIZE: usize = 16;
    /// The size of the whole container that starts with `header`; `None` if it is not one.
    pub fn size(header: &[u8]) -> Option<u64> {
        todo!()
    }
    pub fn parse(bytes: &'a [u8]) -> Result<Fatbin<'a>> {
        todo!()
    }
}
impl<'a> FatbinEntry<'a> {
    /// Decompressed; PTX comes without its trailing NULs.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>> {
        todo!()
    }
}
