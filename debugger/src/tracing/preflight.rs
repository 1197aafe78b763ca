//! What would keep the recorder out of a program, found before it runs.

use std::ffi::CString;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cudbg_dwarf::Image;
use nix::sys::stat::Mode;
use nix::sys::statvfs::{FsFlags, statvfs};

/// Gives the program's image, or nothing for a script.
pub fn check(program: &Path) -> Result<Option<Image>> {
    let name = program.display();
    let metadata = program.metadata().with_context(|| format!("cannot run {name}"))?;
    ensure!(metadata.is_file(), "{name} is not a program");
    let noexec = statvfs(program).is_ok_and(|mount| mount.flags().contains(FsFlags::ST_NOEXEC));
    ensure!(!noexec, "{name} is on a noexec mount; copy it to a folder that allows execution");
    ensure!(metadata.mode() & 0o111 != 0, "{name} is not executable; run `chmod +x` on it");
    ensure!(
        metadata.mode() & (Mode::S_ISUID | Mode::S_ISGID).bits() == 0 && !has_capabilities(program),
        "{name} is setuid, setgid or has file capabilities, so the loader would ignore the \
         recorder; trace a plain copy of it"
    );
    let mut header = [0; 20];
    let readable = File::open(program).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    if !readable || !header.starts_with(b"\x7fELF") {
        return Ok(None);
    }
    ensure!(
        header[4] == 2 && header[18..] == libc::EM_X86_64.to_le_bytes(),
        "{name} is built for another architecture; the recorder needs 64-bit x86"
    );
    let image = Image::open(program)?;
    ensure!(
        image.interpreter().is_some(),
        "{name} is statically linked, so neither the driver nor the recorder can be loaded into \
         it; link it without -static"
    );
    Ok(Some(image))
}

fn has_capabilities(program: &Path) -> bool {
    CString::new(program.as_os_str().as_bytes()).is_ok_and(|path| {
        let attribute = c"security.capability";
        // SAFETY: both names are C strings, and with a size of 0 nothing is written.
        unsafe { libc::getxattr(path.as_ptr(), attribute.as_ptr(), std::ptr::null_mut(), 0) > 0 }
    })
}
