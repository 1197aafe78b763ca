//! Finding a file's separate debug info, by build id or debug link.

use std::path::{Path, PathBuf};

use super::Elf;
use crate::string_at;

const DEBUG_ROOT: &str = "/usr/lib/debug";

pub(crate) fn find_debug_file(elf: &Elf, path: &Path) -> Option<Elf> {
    let path = path.canonicalize().ok()?;
    let folder = path.parent()?;
    by_build_id(elf).or_else(|| by_debug_link(elf, folder))
}

fn build_id(elf: &Elf) -> Option<&[u8]> {
    // The note's header and its owner, "GNU", come first.
    elf.data_of(".note.gnu.build-id").get(16..).filter(|id| id.len() > 1)
}

fn by_build_id(elf: &Elf) -> Option<Elf> {
    let id = build_id(elf)?;
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let name = format!(".build-id/{}/{}.debug", &hex[..2], &hex[2..]);
    debug_roots()
        .filter_map(|root| Elf::open(&root.join(&name)).ok())
        .find(|found| build_id(found) == Some(id))
}

fn by_debug_link(elf: &Elf, folder: &Path) -> Option<Elf> {
    let link = elf.data_of(".gnu_debuglink");
    let checksum = u32::from_le_bytes(*link.last_chunk()?);
    let name = string_at(link, 0);
    let relative = folder.strip_prefix("/").ok()?;
    // Matching build ids spare reading a large file for its checksum.
    let belongs = |found: &Elf| match (build_id(elf), build_id(found)) {
        (Some(ours), Some(theirs)) => ours == theirs,
        _ => crc32fast::hash(&found.bytes) == checksum,
    };
    [folder.to_owned(), folder.join(".debug")]
        .into_iter()
        .chain(debug_roots().map(|root| root.join(relative)))
        .filter_map(|folder| Elf::open(&folder.join(name)).ok())
        .find(|found| found.debug_section(".debug_info").is_some() && belongs(found))
}

fn debug_roots() -> impl Iterator<Item = PathBuf> {
    let extra = std::env::var_os("CUDBG_DEBUG_FILE_DIRECTORY");
    let extra: Vec<_> = extra.iter().flat_map(std::env::split_paths).collect();
    extra.into_iter().chain([PathBuf::from(DEBUG_ROOT)])
}
