//! The variables that an object's file lists for debuggers. That table is not loaded, so it is read from the file.

use core::ffi::CStr;
use core::slice;

use libc::{Elf64_Ehdr, Elf64_Shdr, Elf64_Sym};

use super::kernel::file::File;
use super::kernel::memory;
use crate::base::address::{Address, Span};

const SYMBOL_TABLE: u32 = 2;
const VARIABLE: u8 = 1;
/// The start of an object, which holds its headers and its build ID.
const COMPARED: usize = 1024;

/// Calls `each` with the name and the address of the variables of the object that was loaded from `path` at `start`.
/// There are none if the file is stripped, or has been replaced since.
///
/// # Safety
/// `path` must be a C string, and the object's ELF header must be mapped at `start`, which is also its bias.
pub unsafe fn for_each_variable(path: Address, start: Address, mut each: impl FnMut(&[u8], Address)) -> Option<()> {
    // SAFETY: the caller vouches for the path and for the object's first page.
    let (path, loaded, header) =
        unsafe { (CStr::from_ptr(path.as_ptr()), &*start.as_ptr::<[u8; COMPARED]>(), &*start.as_ptr::<Elf64_Ehdr>()) };
    let file = File::open(path).ok()?;
    (Part::read(&file, 0, COMPARED as u64)?.items::<u8>() == loaded).then_some(())?;
    let sections = Part::read(&file, header.e_shoff, u64::from(header.e_shnum) * size_of::<Elf64_Shdr>() as u64)?;
    let sections = sections.items::<Elf64_Shdr>();
    let table = sections.iter().find(|section| section.sh_type == SYMBOL_TABLE)?;
    let read = |section: &Elf64_Shdr| Part::read(&file, section.sh_offset, section.sh_size);
    let (symbols, names) = (read(table)?, read(sections.get(table.sh_link as usize)?)?);
    for symbol in symbols.items::<Elf64_Sym>().iter().filter(|it| it.st_info & 0xf == VARIABLE && it.st_shndx != 0) {
        let name = CStr::from_bytes_until_nul(names.items().get(symbol.st_name as usize..)?).ok()?;
        each(name.to_bytes(), start.checked_add(symbol.st_value as usize)?);
    }
    Some(())
}

/// Bytes of a file, in a mapping of their own.
struct Part(Span);

/// A type for which any bytes are a value.
trait Plain {}
impl Plain for u8 {}
impl Plain for Elf64_Shdr {}
impl Plain for Elf64_Sym {}

impl Part {
    fn read(file: &File, offset: u64, size: u64) -> Option<Part> {
        let part = Part(Span::sized(memory::map(size as usize).ok()?, size as usize));
        // SAFETY: the mapping is new, and has this size.
        let room = unsafe { slice::from_raw_parts_mut(part.0.start.as_ptr(), part.0.len()) };
        (file.read_at(offset as usize, room) == Ok(part.0.len())).then_some(part)
    }

    fn items<T: Plain>(&self) -> &[T] {
        // SAFETY: the mapping is aligned to a page, and lasts as long as `self`.
        unsafe { slice::from_raw_parts(self.0.start.as_ptr(), self.0.len() / size_of::<T>()) }
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        // SAFETY: the mapping is this part's, and nothing borrows it.
        unsafe { memory::unmap(Span::new(self.0.start, self.0.end.align_up(memory::system_page()))) };
    }
}
