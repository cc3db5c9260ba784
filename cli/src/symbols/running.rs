//! What a running process still has of a module whose file was replaced, moved or deleted.

use super::locate::Elf;
use super::table::Symbol;
use hunkgc_report_format::Module;
use object::elf::{self, Dyn64, FileHeader64, Sym64};
use object::read::elf::{Dyn, FileHeader, GnuHashTable, HashTable, ProgramHeader, Sym};
use object::{NativeEndian as Native, ReadRef, pod};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

type Header = FileHeader64<Native>;

/// Linkers put the program headers at the start of the first page.
const HEADERS_SIZE: u64 = 4096;
/// Above the size of any real table, and a bound on what damaged headers can cost.
const LARGEST_READ: u64 = 64 << 20;

/// The mapping at the start of a module.
pub struct Mapped {
    /// The process's folder in `/proc`.
    process: PathBuf,
    link: PathBuf,
    /// What the kernel calls the file now.
    name: PathBuf,
}

impl Mapped {
    pub fn find(process: &Path, module: &Module) -> Option<Self> {
        let link = process.join("map_files").read_dir().ok()?.flatten().map(|entry| entry.path()).find(|link| {
            let span = link.file_name().and_then(|name| name.to_str()?.split_once('-'));
            let bound = |text| u64::from_str_radix(text, 16).unwrap_or(0);
            span.is_some_and(|(start, end)| (bound(start)..bound(end)).contains(&module.start))
        })?;
        Some(Self { process: process.into(), name: link.read_link().ok()?, link })
    }

    /// Whether the module's path no longer leads to the file that is mapped.
    pub fn is_deleted(&self) -> bool {
        self.name.as_os_str().as_bytes().ends_with(b" (deleted)")
    }

    /// Only a privileged user may follow the link. Others can reach the executable, and a file that was only moved.
    pub fn file(&self, build_id: &[u8]) -> Option<Elf> {
        let executable = Some(self.process.join("exe")).filter(|exe| exe.read_link().is_ok_and(|it| it == self.name));
        let moved = Some(self.name.clone()).filter(|_| !build_id.is_empty());
        [Some(self.link.clone()), executable, moved].into_iter().flatten().find_map(|path| Elf::open(path, build_id))
    }

    /// The exported symbols, which the loader keeps in the process's memory.
    pub fn exports(&self, module: &Module) -> Option<Vec<Symbol>> {
        let memory = File::open(self.process.join("mem")).ok()?;
        let read = |address: u64, size: u64| {
            let mut bytes = vec![0; size.min(module.end.checked_sub(address)?).min(LARGEST_READ) as usize];
            // A read ends early at a gap between the segments.
            let length = memory.read_at(&mut bytes, address).ok()?;
            bytes.truncate(length);
            Some(bytes)
        };
        let page = read(module.start, HEADERS_SIZE)?;
        let segments = Header::parse(&*page).ok()?.program_headers(Native, &*page).ok()?;
        let contents = |kind| {
            let wanted = segments.iter().filter(move |segment| segment.p_type(Native) == kind);
            wanted.filter_map(|it| read(module.bias.wrapping_add(it.p_vaddr(Native)), it.p_memsz(Native)))
        };
        let id = module.build_id.as_slice();
        if !id.is_empty() && !contents(elf::PT_NOTE).any(|notes| notes.windows(id.len()).any(|bytes| bytes == id)) {
            return None;
        }
        let dynamic = contents(elf::PT_DYNAMIC).next()?;
        let entries = pod::slice_from_all_bytes::<Dyn64<Native>>(&dynamic).ok()?;
        let value = |tag| entries.iter().find(|entry| entry.d_tag(Native) == tag).map(|entry| entry.d_val(Native));
        // The loader adds the bias to these addresses, unless the segment is read-only.
        let table = |tag, size| read(value(tag).map(|at| if at < module.start { at + module.bias } else { at })?, size);
        let count = match table(elf::DT_GNU_HASH, u64::MAX) {
            Some(hashes) => GnuHashTable::<Header>::parse(Native, &hashes).ok()?.symbol_table_length(Native)?,
            None => HashTable::<Header>::parse(Native, &table(elf::DT_HASH, u64::MAX)?).ok()?.symbol_table_length(),
        };
        let symbols = table(elf::DT_SYMTAB, u64::from(count) * size_of::<Sym64<Native>>() as u64)?;
        let names = table(elf::DT_STRTAB, value(elf::DT_STRSZ)?)?;
        let symbol = |raw: &Sym64<Native>| {
            let name = names.read_bytes_at_until(raw.st_name(Native).into()..names.len() as u64, 0).ok()?;
            let is_wanted = [elf::STT_FUNC, elf::STT_OBJECT].contains(&raw.st_type()) && !raw.is_undefined(Native);
            let name = String::from_utf8_lossy(name).into();
            is_wanted.then_some(Symbol { address: raw.st_value(Native), size: raw.st_size(Native), local: false, name })
        };
        Some(pod::slice_from_all_bytes::<Sym64<Native>>(&symbols).ok()?.iter().filter_map(symbol).collect())
    }
}
