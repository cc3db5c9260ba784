//! Finds a module's file and its detached debug data, in the places where gdb looks.

use crate::files::path_of;
use crate::memory;
use crate::terminal::hex;
use memmap2::Mmap;
use object::Object;
use std::fs::File;
use std::path::{Path, PathBuf};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

pub struct Elf {
    pub path: PathBuf,
    bytes: Mmap,
}

impl Elf {
    /// The first file at `path` under one of the roots that has this build id. An empty id accepts any.
    fn find(roots: &[PathBuf], path: &Path, build_id: &[u8]) -> Option<Self> {
        roots.iter().find_map(|root| {
            let path = root.join(path.strip_prefix("/").unwrap_or(path));
            let file = path.is_file().then(|| File::open(&path))?.ok()?;
            // SAFETY: the mapping is only read, and linkers and installers replace such files instead of changing them.
            let elf = Self { bytes: unsafe { Mmap::map(&file) }.inspect_err(memory::give_up_if_short).ok()?, path };
            let found = elf.parse()?.build_id().ok()?;
            (build_id.is_empty() || found == Some(build_id)).then_some(elf)
        })
    }

    fn find_by_id(roots: &[PathBuf], build_id: &[u8]) -> Option<Self> {
        let (first, rest) = build_id.split_first()?;
        Self::find(roots, format!("{DEBUG_DIRECTORY}/.build-id/{first:02x}/{}.debug", hex(rest)).as_ref(), build_id)
    }

    pub fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    pub fn has_dwarf(&self) -> bool {
        self.parse().is_some_and(|file| file.has_debug_symbols())
    }
}

pub fn binary(roots: &[PathBuf], path: &Path, build_id: &[u8]) -> Option<Elf> {
    // After an upgrade, a running process's own executable is still there as `/proc/PID/exe`.
    let running = || Elf::find(&[roots[0].parent()?.into()], "exe".as_ref(), build_id).filter(|_| !build_id.is_empty());
    Elf::find(roots, path, build_id).or_else(running)
}

/// By build id, as Debian installs them, or else by `.gnu_debuglink`.
pub fn debug_file(roots: &[PathBuf], path: &Path, build_id: &[u8], binary: Option<&Elf>) -> Option<Elf> {
    Elf::find_by_id(roots, build_id).or_else(|| {
        let (name, checksum) = binary?.parse()?.gnu_debuglink().ok()??;
        let beside = path.parent()?;
        let mirrored = Path::new(DEBUG_DIRECTORY).join(beside.strip_prefix("/").ok()?);
        [beside, &beside.join(".debug"), &mirrored]
            .iter()
            .filter_map(|directory| Elf::find(roots, &directory.join(path_of(name)), build_id))
            .find(|elf| elf.has_dwarf() && (!build_id.is_empty() || crc(&elf.bytes) == checksum))
    })
}

/// The file in which `dwz` keeps what several debug files share.
pub fn supplement(roots: &[PathBuf], debug: &Elf) -> Option<Elf> {
    let (name, build_id) = debug.parse()?.gnu_debugaltlink().ok()??;
    Elf::find(roots, &debug.path.parent()?.join(path_of(name)), build_id).or_else(|| Elf::find_by_id(roots, build_id))
}

fn crc(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
