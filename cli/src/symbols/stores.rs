//! Debug files that are kept apart from the process: in the folders of `--debug-dir`, and in debuginfod's cache.
//!
//! A folder may have any layout, since its files are known by their build ids. Nothing is fetched.

use super::locate::Elf;
use crate::terminal::hex;
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};
use walkdir::WalkDir;

static DIRECTORIES: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Every ELF file in the folders, by build id. It is made when a module first turns out to lack debug data.
static INDEX: LazyLock<HashMap<Vec<u8>, Vec<PathBuf>>> = LazyLock::new(|| {
    let mut index = HashMap::<_, Vec<_>>::new();
    let walks = directories().iter().flat_map(|top| WalkDir::new(top).follow_links(true).sort_by_file_name());
    for elf in walks.flatten().filter_map(|entry| Elf::open(entry.into_path(), &[])) {
        if let Some(id) = elf.build_id() {
            index.entry(id.to_vec()).or_default().push(elf.path.clone());
        }
    }
    index
});

/// Has every later search for names look in these folders too.
pub fn search_in(directories: Vec<PathBuf>) -> Result<()> {
    for directory in &directories {
        directory.read_dir().with_context(|| format!("cannot read the folder {}", directory.display()))?;
    }
    let _ = DIRECTORIES.set(directories);
    Ok(())
}

pub fn directories() -> &'static [PathBuf] {
    DIRECTORIES.get().map_or(&[], Vec::as_slice)
}

/// The file of this build that has debug data, or else all files of it, for their symbols.
pub fn find(build_id: &[u8]) -> Vec<Elf> {
    if build_id.is_empty() {
        return Vec::new();
    }
    let cached =
        caches().flat_map(|cache| ["debuginfo", "executable"].map(|kind| cache.join(hex(build_id)).join(kind)));
    let paths = INDEX.get(build_id).into_iter().flatten().cloned().chain(cached);
    let mut files = Vec::from_iter(paths.filter_map(|path| Elf::open(path, build_id)));
    files.iter().position(Elf::has_dwarf).map(|best| vec![files.swap_remove(best)]).unwrap_or(files)
}

/// Where debuginfod's client keeps what it has fetched. Which of them it uses depends on its age.
fn caches() -> impl Iterator<Item = PathBuf> {
    [
        ("DEBUGINFOD_CACHE_PATH", ""),
        ("XDG_CACHE_HOME", "debuginfod_client"),
        ("HOME", ".cache/debuginfod_client"),
        ("HOME", ".debuginfod_client_cache"),
    ]
    .into_iter()
    .filter_map(|(name, rest)| Some(PathBuf::from(std::env::var_os(name).filter(|it| !it.is_empty())?).join(rest)))
}
