//! Just enough of an ELF file to find its functions, with no dependency to load into the program.

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};
use std::ffi::CStr;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;

const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;
const STT_FUNC: u8 = 2;

pub struct Elf {
    start: *mut libc::c_void,
    length: usize,
}

pub struct Function<'a> {
    pub name: &'a CStr,
    pub address: usize,
    pub size: usize,
}

impl Function<'_> {
    pub fn starts_with(&self, prefix: &str) -> bool {
        self.name.to_bytes().starts_with(prefix.as_bytes())
    }
}

/// Structures that are valid with any bits in them.
trait Plain {}
impl Plain for Elf64_Ehdr {}
impl Plain for Elf64_Phdr {}
impl Plain for Elf64_Shdr {}
impl Plain for Elf64_Sym {}

impl Elf {
    pub fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let length = file.metadata().ok()?.len() as usize;
        let (anywhere, fd) = (std::ptr::null_mut(), file.as_raw_fd());
        // SAFETY: a new read-only mapping affects no other memory.
        let start =
            unsafe { libc::mmap(anywhere, length, libc::PROT_READ, libc::MAP_PRIVATE, fd, 0) };
        (start != libc::MAP_FAILED).then(|| Self { start, length })
    }

    /// The bytes at `offset`, or none if the file does not hold them all.
    fn bytes(&self, offset: u64, length: u64) -> &[u8] {
        // SAFETY: the mapping lasts until `self` is dropped.
        let file = unsafe { std::slice::from_raw_parts(self.start.cast::<u8>(), self.length) };
        file.get(offset as usize..offset.saturating_add(length) as usize).unwrap_or_default()
    }

    fn table<T: Plain>(&self, offset: u64, length: u64) -> &[T] {
        // SAFETY: `T` is plain data.
        match unsafe { self.bytes(offset, length).align_to() } {
            ([], entries, _) => entries,
            _ => &[],
        }
    }

    fn header(&self) -> Option<&Elf64_Ehdr> {
        self.table(0, size_of::<Elf64_Ehdr>() as u64).first()
    }

    fn sections(&self) -> &[Elf64_Shdr] {
        let length = |count| u64::from(count) * size_of::<Elf64_Shdr>() as u64;
        self.header().map_or(&[], |header| self.table(header.e_shoff, length(header.e_shnum)))
    }

    fn segments(&self) -> impl Iterator<Item = &Elf64_Phdr> {
        let length = |count| u64::from(count) * size_of::<Elf64_Phdr>() as u64;
        (self.header().into_iter())
            .flat_map(move |header| {
                self.table::<Elf64_Phdr>(header.e_phoff, length(header.e_phnum))
            })
            .filter(|segment| segment.p_type == libc::PT_LOAD)
    }

    fn strings(&self, section: u32) -> &[u8] {
        let section = self.sections().get(section as usize);
        section.map_or(&[], |section| self.bytes(section.sh_offset, section.sh_size))
    }

    fn symbol_tables(&self) -> impl Iterator<Item = &Elf64_Shdr> {
        self.sections().iter().filter(|section| matches!(section.sh_type, SHT_SYMTAB | SHT_DYNSYM))
    }

    pub fn has_section(&self, name: &CStr) -> bool {
        self.header().is_some_and(|header| holds(self.strings(header.e_shstrndx.into()), name))
    }

    /// Whether the name of any symbol, defined or not, ends in `name`. It is quick on any file.
    pub fn mentions(&self, name: &CStr) -> bool {
        self.symbol_tables().any(|table| holds(self.strings(table.sh_link), name))
    }

    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        self.symbol_tables().flat_map(|table| {
            let names = self.strings(table.sh_link);
            (self.table::<Elf64_Sym>(table.sh_offset, table.sh_size).iter())
                .filter(|symbol| symbol.st_info & 0xf == STT_FUNC && symbol.st_shndx != 0)
                .filter_map(move |symbol| {
                    let name =
                        CStr::from_bytes_until_nul(names.get(symbol.st_name as usize..)?).ok()?;
                    Some(Function {
                        name,
                        address: symbol.st_value as usize,
                        size: symbol.st_size as usize,
                    })
                })
        })
    }

    /// The address of the function `name`, if it is defined here.
    pub fn find(&self, name: &CStr) -> Option<usize> {
        let function = self.mentions(name).then(|| self.functions().find(|f| f.name == name))??;
        Some(function.address)
    }

    /// The addresses that the file asks to be mapped at.
    pub fn extent(&self) -> Range<usize> {
        let start = self.segments().map(|segment| segment.p_vaddr).min();
        let end = self.segments().map(|segment| segment.p_vaddr + segment.p_memsz).max();
        start.unwrap_or(0) as usize..end.unwrap_or(0) as usize
    }

    /// The function's code as it is in the file.
    pub fn code(&self, function: &Function) -> &[u8] {
        let address = function.address as u64;
        self.segments()
            .find(|segment| {
                (segment.p_vaddr..segment.p_vaddr + segment.p_filesz).contains(&address)
            })
            .map_or(&[], |s| self.bytes(address - s.p_vaddr + s.p_offset, function.size as u64))
    }
}

impl Drop for Elf {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows from it any more.
        unsafe { libc::munmap(self.start, self.length) };
    }
}

fn holds(strings: &[u8], name: &CStr) -> bool {
    let name = name.to_bytes_with_nul();
    // SAFETY: both slices are valid for their lengths.
    !unsafe {
        libc::memmem(strings.as_ptr().cast(), strings.len(), name.as_ptr().cast(), name.len())
    }
    .is_null()
}
