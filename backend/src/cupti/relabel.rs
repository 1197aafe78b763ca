//! Giving serial kernel records the kind that the program asked for.
//!
//! Only CUPTI knows how long its records are, so the work is done inside the program: a few
//! instructions stand in for its buffer callback, walk each buffer once with CUPTI's own iterator,
//! and jump to the callback. That costs no stop, and goes on working after a detach.

use cudbg_inject::cupti_abi::kind::{CONCURRENT_KERNEL, KERNEL};

use crate::host::{Memory, Result};

// The page starts with three words, which the code finds by their distance.
const ACTIVE: u64 = 0;
const NEXT_RECORD: u64 = 8;
const CALLBACK: u64 = 16;
const CODE: u64 = 32;
const CODE_BYTES: usize = 128;

std::arch::global_asm!(
    ".pushsection .rodata",
    ".globl cudbg_relabel_code",
    ".hidden cudbg_relabel_code",
    "cudbg_relabel_code:",
    "2:  push rbp",
    "    mov rbp, rsp",
    "    push rdi",
    "    push rsi",
    "    push rdx", // the buffer
    "    push rcx",
    "    push r8",  // its valid bytes
    "    push 0",   // the current record
    "    test r8, r8",
    "    jz 4f",
    "    cmp qword ptr [rip + 2b - {code} + {active}], 0",
    "    je 4f",
    "3:  mov rdi, [rbp - 24]",
    "    mov rsi, [rbp - 40]",
    "    mov rdx, rsp",
    "    call qword ptr [rip + 2b - {code} + {next_record}]",
    "    test eax, eax",
    "    jnz 4f",
    "    mov rax, [rsp]",
    "    cmp dword ptr [rax], {serial}",
    "    jne 3b",
    "    mov dword ptr [rax], {concurrent}",
    "    jmp 3b",
    "4:  pop rax",
    "    pop r8",
    "    pop rcx",
    "    pop rdx",
    "    pop rsi",
    "    pop rdi",
    "    pop rbp",
    "    jmp qword ptr [rip + 2b - {code} + {callback}]",
    ".org 2b + {bytes}, 0xcc",
    ".popsection",
    code = const CODE,
    active = const ACTIVE,
    next_record = const NEXT_RECORD,
    callback = const CALLBACK,
    serial = const KERNEL,
    concurrent = const CONCURRENT_KERNEL,
    bytes = const CODE_BYTES,
);

unsafe extern "C" {
    safe static cudbg_relabel_code: [u8; CODE_BYTES];
}

/// The code, in a page of the program.
#[derive(Clone, Copy)]
pub struct Relabeller {
    page: u64,
}

impl Relabeller {
    /// `page` is fresh and executable; `next_record` is `cuptiActivityGetNextRecord`.
    pub fn install(memory: &Memory, page: u64, next_record: u64) -> Result<Self> {
        memory.write(page + NEXT_RECORD, &next_record.to_le_bytes())?;
        memory.write(page + CODE, &cudbg_relabel_code)?;
        Ok(Self { page })
    }

    /// Gives the function to register in place of `callback`.
    pub(super) fn wrap(self, memory: &Memory, callback: u64) -> Result<u64> {
        memory.write(self.page + CALLBACK, &callback.to_le_bytes())?;
        Ok(self.page + CODE)
    }

    pub(super) fn set_active(self, memory: &Memory, active: bool) -> Result<()> {
        memory.write(self.page + ACTIVE, &[active.into()])
    }
}
