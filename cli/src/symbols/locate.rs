//! Finds a module's file and its detached debug data, in the places where gdb looks.

use super::running::Mapped;
use super::stores;
use crate::files::{self, path_of};
use crate::memory;
use crate::terminal::hex;
use lzma_rust2::XzReader;
use memmap2::Mmap;
use object::{Object, ObjectSection};
use std::fs::File;
use std::path::{Path, PathBuf};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";
/// What `.gnu_debugdata` may unpack to, and use for that. The largest real ones have some tens of MiB.
const LARGEST_SYMBOLS: u64 = 256 << 20;

pub struct Elf {
    pub path: PathBuf,
    bytes: Mmap,
}

impl Elf {
    /// The file at `path`, if it has this build id. An empty id accepts any.
    pub fn open(path: PathBuf, build_id: &[u8]) -> Option<Self> {
        let file = path.is_file().then(|| File::open(&path))?.ok()?;
        // SAFETY: the mapping is only read, and linkers and installers replace such files instead of changing them.
        let elf = Self { bytes: unsafe { Mmap::map(&file) }.inspect_err(memory::give_up_if_short).ok()?, path };
        elf.parse()?;
        (build_id.is_empty() || elf.build_id() == Some(build_id)).then_some(elf)
    }

    /// The first such file at `path` under one of the roots.
    fn find(roots: &[PathBuf], path: &Path, build_id: &[u8]) -> Option<Self> {
        roots.iter().find_map(|root| Self::open(root.join(path.strip_prefix("/").unwrap_or(path)), build_id))
    }

    fn find_by_id(roots: &[PathBuf], build_id: &[u8]) -> Option<Self> {
        let (first, rest) = build_id.split_first()?;
        Self::find(roots, format!("{DEBUG_DIRECTORY}/.build-id/{first:02x}/{}.debug", hex(rest)).as_ref(), build_id)
    }

    pub fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.parse()?.build_id().ok()?
    }

    /// The ELF file of symbols that Fedora and others pack into a stripped one.
    pub fn packed_symbols(&self) -> Option<Vec<u8>> {
        let packed = self.parse()?.section_by_name(".gnu_debugdata")?.data().ok()?;
        let unpacker = XzReader::new_mem_limit(packed, false, (LARGEST_SYMBOLS >> 10) as u32);
        files::read_at_most(unpacker, LARGEST_SYMBOLS).ok()
    }

    pub fn has_dwarf(&self) -> bool {
        self.parse().is_some_and(|file| file.has_debug_symbols())
    }
}

/// `mapped` finds the module in the process, if that still runs.
pub fn binary(roots: &[PathBuf], path: &Path, build_id: &[u8], mapped: impl Fn() -> Option<Mapped>) -> Option<Elf> {
    if build_id.is_empty() {
        // Only the kernel can tell such a file from its successor.
        return mapped().filter(Mapped::is_deleted).map_or_else(|| Elf::find(roots, path, &[]), |it| it.file(&[]));
    }
    // gVisor does not list the mapped files.
    let executable = || Elf::open(roots[0].parent()?.join("exe"), build_id);
    Elf::find(roots, path, build_id).or_else(executable).or_else(|| mapped()?.file(build_id))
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
            .chain(stores::directories().iter().filter_map(|it| Elf::open(it.join(path_of(name)), build_id)))
            .find(|elf| elf.has_dwarf() && (!build_id.is_empty() || crc(&elf.bytes) == checksum))
    })
}

/// The file in which `dwz` keeps what several debug files share.
pub fn supplement(roots: &[PathBuf], debug: &Elf) -> Option<Elf> {
    let (name, build_id) = debug.parse()?.gnu_debugaltlink().ok()??;
    Elf::find(roots, &debug.path.parent()?.join(path_of(name)), build_id)
        .or_else(|| Elf::find_by_id(roots, build_id))
        .or_else(|| stores::find(build_id).pop())
}

fn crc(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
