//! Folders outside git that are filled once and shared by every checkout and concurrent run.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Written last, so that an interrupted fill is never taken for a finished one.
const STAMP: &str = ".complete";

pub fn root() -> PathBuf {
    if let Some(chosen) = env::var_os("CUDBG_TOOLKIT") {
        return chosen.into();
    }
    let home = || env::home_dir().unwrap_or_else(env::temp_dir).join(".cache");
    env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("cudbg-rs-toolkit")
}

/// A folder name that changes whenever `content` does.
pub fn keyed_name(label: &str, content: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{label}-{:016x}", hasher.finish())
}

pub fn is_filled(folder: &Path) -> bool {
    folder.join(STAMP).exists()
}

/// Runs `fill` on an empty `folder` unless that was done before. The work is done in place rather
/// than renamed into it, because debug info and conda packages record where they were made.
pub fn fill_once(folder: &Path, fill: impl FnOnce() -> Result<()>) -> Result<()> {
    if is_filled(folder) {
        return Ok(());
    }
    let cannot_write = || format!("cannot write {}; set CUDBG_TOOLKIT", folder.display());
    folder.parent().map_or(Ok(()), fs::create_dir_all).with_context(cannot_write)?;
    let lock = File::create(folder.with_added_extension("lock")).with_context(cannot_write)?;
    lock.lock()?;
    if !is_filled(folder) {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        fs::create_dir(folder)?;
        fill()?;
        File::create(folder.join(STAMP))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interrupted_fill_is_redone_from_empty_and_a_finished_one_is_kept() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("entry");
        let interrupted = fill_once(&folder, || {
            fs::write(folder.join("half"), "")?;
            anyhow::bail!("interrupted")
        });
        assert!(interrupted.is_err() && !is_filled(&folder));
        fill_once(&folder, || Ok(())).unwrap();
        assert!(!folder.join("half").exists());
        fill_once(&folder, || anyhow::bail!("filled twice")).unwrap();
    }
}
