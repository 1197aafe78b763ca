use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use object::{LittleEndian as LE, elf};

use crate::cubin::{DeviceTables, relocate_cubin};
use crate::debug::{Debug, DebugCell};
use crate::elf::{Bytes, Elf, SymbolTable, find_debug_file};
use crate::stubs::Stubs;
use crate::unwind::FrameIndex;
use crate::{Error, Result, Section, Segment, Symbol};

/// Where the sections of a cubin go when no driver has placed it.
const UNLOADED_CUBIN_BASE: u64 = 0x10_0000;

/// One host ELF file or one cubin. Cheap to clone.
#[derive(Clone)]
pub struct Image(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    path: Option<PathBuf>,
    pub elf: Arc<Elf>,
    debug_file: OnceLock<Arc<Elf>>,
    debug: OnceLock<Result<DebugCell>>,
    symbols_by_address: OnceLock<Vec<(u64, usize)>>,
    pub frames: OnceLock<FrameIndex>,
    pub stubs: OnceLock<Stubs>,
    pub device: DeviceTables,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DebugLevel {
    None,
    /// Line tables only, as from `-lineinfo`.
    Lines,
    Full,
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image").field("path", &self.0.path).field("sm", &self.sm()).finish()
    }
}

/// Identity: clones are equal, and two openings of one file are not.
impl PartialEq for Image {
    fn eq(&self, other: &Image) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Image {
    fn new(elf: Elf, path: Option<PathBuf>) -> Result<Image> {
        if !elf.is_cubin() && elf.header.e_machine.get(LE) != elf::EM_X86_64 {
            return Err(Error::Unsupported("built for a processor other than x86-64".into()));
        }
        Ok(Image(Arc::new(Shared {
            path,
            elf: Arc::new(elf),
            debug_file: OnceLock::new(),
            debug: OnceLock::new(),
            symbols_by_address: OnceLock::new(),
            frames: OnceLock::new(),
            stubs: OnceLock::new(),
            device: DeviceTables::default(),
        })))
    }

    /// Maps a host file. Only its headers are read now.
    pub fn open(path: &Path) -> Result<Image> {
        Image::new(Elf::open(path)?, Some(path.to_owned()))
    }

    /// A host image held in memory, such as the vDSO.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Image> {
        Image::new(Elf::parse(Bytes::Owned(bytes))?, None)
    }

    /// A cubin as the compiler wrote it; its sections get made-up, distinct addresses.
    pub fn from_cubin(bytes: &[u8]) -> Result<Image> {
        let mut next = UNLOADED_CUBIN_BASE;
        Image::from_relocated_cubin(relocate_cubin(bytes, |section| {
            let address = next;
            next = next.saturating_add(section.size).saturating_add(0x100) & !0xff;
            address
        })?)
    }

    /// A cubin as the driver (or [`relocate_cubin`]) placed it. Functions at address 0 are not
    /// loaded yet, and no look-up of code finds them.
    pub fn from_relocated_cubin(bytes: Vec<u8>) -> Result<Image> {
        let image = Image::from_bytes(bytes)?;
        if image.is_device() { Ok(image) } else { Err(Error::Unsupported("not a cubin".into())) }
    }

    pub(crate) fn elf(&self) -> &Elf {
        &self.0.elf
    }

    /// The file that holds the debug info: this one, or its separate debug file.
    pub(crate) fn debug_file(&self) -> &Arc<Elf> {
        self.0.debug_file.get_or_init(|| {
            let path = self.path().filter(|_| self.elf().debug_section(".debug_info").is_none());
            let separate = path.and_then(|path| find_debug_file(self.elf(), path));
            separate.map_or_else(|| self.0.elf.clone(), Arc::new)
        })
    }

    fn debug_cell(&self) -> &Result<DebugCell> {
        self.0.debug.get_or_init(|| DebugCell::load(self.debug_file().clone()))
    }

    /// Runs a query on the debug info; `None` if that cannot be read.
    pub(crate) fn debug<T>(&self, query: impl FnOnce(&Debug<'_>) -> Option<T>) -> Option<T> {
        self.debug_cell().as_ref().ok()?.with_dependent(|_, debug| query(debug))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.elf().bytes
    }

    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    pub fn is_device(&self) -> bool {
        self.elf().is_cubin()
    }

    /// The architecture of a cubin: 90 for sm_90.
    pub fn sm(&self) -> Option<u32> {
        let header = &self.elf().header;
        let shift = if header.e_ident.abi_version >= 8 { 8 } else { 0 };
        self.is_device().then(|| header.e_flags.get(LE).0 >> shift & 0xff)
    }

    pub fn debug_level(&self) -> DebugLevel {
        let has = |name| self.debug_file().debug_section(name).is_some();
        match (has(".debug_info"), has(".debug_line")) {
            (true, _) => DebugLevel::Full,
            (false, true) => DebugLevel::Lines,
            (false, false) => DebugLevel::None,
        }
    }

    /// Why the debug info could not be read, if it is there but damaged.
    pub fn debug_error(&self) -> Option<&Error> {
        self.debug_cell().as_ref().err()
    }

    /// Whether only the dynamic symbols are known.
    pub fn is_stripped(&self) -> bool {
        self.full_symbol_table().is_none()
    }

    pub fn is_position_independent(&self) -> bool {
        self.elf().header.e_type.get(LE) == elf::ET_DYN
    }

    pub fn entry(&self) -> u64 {
        self.elf().header.e_entry.get(LE)
    }

    pub fn interpreter(&self) -> Option<&str> {
        self.elf().interpreter()
    }

    pub fn soname(&self) -> Option<&str> {
        self.elf().dynamic_strings(elf::DT_SONAME).next()
    }

    pub fn needed(&self) -> Vec<&str> {
        self.elf().dynamic_strings(elf::DT_NEEDED).collect()
    }

    pub fn segments(&self) -> &[Segment] {
        &self.elf().segments
    }

    pub fn sections(&self) -> &[Section] {
        &self.elf().sections
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.elf().section(name)
    }

    /// Empty for a section with no bytes in the file.
    pub fn section_data(&self, section: &Section) -> &[u8] {
        self.elf().data(section)
    }

    /// The file's bytes for an address range.
    pub fn read(&self, address: u64, size: usize) -> Option<&[u8]> {
        self.elf().read(address, size as u64)
    }

    /// Whether the address is in loaded code.
    pub fn contains_code(&self, address: u64) -> bool {
        self.elf().code_section_at(address).is_some()
    }

    fn full_symbol_table(&self) -> Option<(SymbolTable<'_>, &Elf)> {
        let table = |elf| Some((SymbolTable::of(elf, elf::SHT_SYMTAB)?, elf));
        table(self.elf()).or_else(|| table(self.debug_file()))
    }

    /// The best symbol table, and the file whose sections it refers to.
    fn symbol_source(&self) -> (SymbolTable<'_>, &Elf) {
        let dynamic = || SymbolTable::of(self.elf(), elf::SHT_DYNSYM).unwrap_or_default();
        self.full_symbol_table().unwrap_or_else(|| (dynamic(), self.elf()))
    }

    pub(crate) fn symbol_table(&self) -> SymbolTable<'_> {
        self.symbol_source().0
    }

    /// The defined symbols.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.symbol_table().defined()
    }

    /// The defined symbols with `text` in their linkage name; far quicker than filtering them all.
    pub fn symbols_containing<'a>(
        &'a self,
        text: &str,
    ) -> impl Iterator<Item = Symbol<'a>> + use<'a> {
        self.symbol_table().containing(text)
    }

    /// The names of undefined symbols.
    pub fn imports(&self) -> impl Iterator<Item = &str> {
        let dynamic = SymbolTable::of(self.elf(), elf::SHT_DYNSYM);
        dynamic.unwrap_or_else(|| self.symbol_table()).undefined()
    }

    /// By exact linkage name.
    pub fn symbol(&self, name: &str) -> Option<Symbol<'_>> {
        self.symbol_table().named(name)
    }

    /// The innermost symbol that covers an address.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol<'_>> {
        let (table, elf) = self.symbol_source();
        table.at(self.0.symbols_by_address.get_or_init(|| table.address_index(elf)), elf, address)
    }
}
