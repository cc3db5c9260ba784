//! The dynamic symbols of a loaded object, read from its own tables.
//!
//! Unlike `dlsym`, a look-up takes no lock, never allocates, leaves `dlerror` alone, and asks one object only.

use core::ffi::CStr;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

use super::kernel::auxiliary;
use crate::base::address::Address;

// The tags of the dynamic section.
const NEEDED: usize = 1;
const HASH: usize = 4;
const STRINGS: usize = 5;
const SYMBOLS: usize = 6;
const STRINGS_SIZE: usize = 10;
const SONAME: usize = 14;
const GNU_HASH: usize = 0x6fff_fef5;
const VERSIONS: usize = 0x6fff_fff0;

/// A symbol that an object defines.
#[derive(Clone, Copy)]
pub struct Definition {
    pub address: Address,
    pub size: usize,
    /// The address is that of a function which chooses the real one.
    pub is_indirect: bool,
}

impl Definition {
    /// The function that calls should go to. Its object must have been relocated.
    pub fn resolved(self) -> Address {
        if !self.is_indirect {
            return self.address;
        }
        // SAFETY: such a symbol is a function that takes the processor's capabilities, or nothing.
        let choose = unsafe { core::mem::transmute::<Address, extern "C" fn(usize) -> Address>(self.address) };
        choose(auxiliary::capabilities())
    }
}

/// An object's dynamic section, and where its tables are. One that it lacks is null.
#[derive(Clone, Copy)]
pub struct Symbols {
    pub bias: usize,
    pub dynamic: Address,
    strings: Address,
    symbols: Address,
    versions: Address,
    gnu_hash: Address,
    hash: Address,
}

impl Symbols {
    /// # Safety
    /// These must be the load bias and the dynamic section of an object that stays loaded while the result is used.
    pub unsafe fn new(bias: usize, dynamic: Address) -> Symbols {
        let none = Address::NULL;
        let mut new =
            Symbols { bias, dynamic, strings: none, symbols: none, versions: none, gnu_hash: none, hash: none };
        for [tag, value] in new.entries() {
            let table = match tag {
                STRINGS => &mut new.strings,
                SYMBOLS => &mut new.symbols,
                VERSIONS => &mut new.versions,
                GNU_HASH => &mut new.gnu_hash,
                HASH => &mut new.hash,
                _ => continue,
            };
            // The loader adds the bias only where the section is writable. The true address is the one nearby.
            let moved = value.wrapping_add(bias);
            let is_moved = moved.abs_diff(dynamic.get()) < value.abs_diff(dynamic.get());
            *table = Address::new(if is_moved { moved } else { value });
        }
        new
    }

    /// The symbols of the object whose ELF header is at `start`.
    ///
    /// # Safety
    /// The object's file must be mapped there in one piece, for good.
    pub unsafe fn of_image(start: Address) -> Option<Symbols> {
        // SAFETY: the caller vouches for the object, whose headers say where its parts are.
        unsafe {
            let header = &*start.as_ptr::<Elf64_Ehdr>();
            let first = (start + header.e_phoff as usize).as_ptr::<Elf64_Phdr>();
            let headers = core::slice::from_raw_parts(first, header.e_phnum.into());
            let section = headers.iter().find(|it| it.p_type == libc::PT_DYNAMIC)?;
            let dynamic = start + section.p_offset as usize;
            Some(Symbols::new(dynamic.get().wrapping_sub(section.p_vaddr as usize), dynamic))
        }
    }

    fn entries(&self) -> impl Iterator<Item = [usize; 2]> + use<> {
        let first = self.dynamic.as_ptr::<[usize; 2]>();
        // SAFETY: the section is an array of pairs, which ends with the tag 0.
        (0..).map(move |index| unsafe { *first.add(index) }).take_while(|&[tag, _]| tag != 0)
    }

    fn values(&self, wanted: usize) -> impl Iterator<Item = usize> {
        self.entries().filter_map(move |[tag, value]| (tag == wanted).then_some(value))
    }

    fn string(&self, offset: usize) -> &CStr {
        // SAFETY: the object's tables hold only offsets of its strings.
        unsafe { CStr::from_ptr((self.strings + offset).as_ptr()) }
    }

    /// The object's soname, which may be empty.
    pub fn name(&self) -> &[u8] {
        self.values(SONAME).next().map_or(&[], |offset| self.string(offset).to_bytes())
    }

    /// The sonames of the objects that it was linked with.
    pub fn needed(&self) -> impl Iterator<Item = &[u8]> {
        self.values(NEEDED).map(|offset| self.string(offset).to_bytes())
    }

    /// The names of all that it defines or imports, each with a NUL byte after it.
    pub fn all_names(&self) -> &[u8] {
        // SAFETY: the table has this size.
        let table = |size| unsafe { core::slice::from_raw_parts(self.strings.as_ptr(), size) };
        self.values(STRINGS_SIZE).next().map_or(&[], table)
    }

    /// The object's definition of `name`, in its default version.
    pub fn find(&self, name: &str) -> Option<Definition> {
        if self.gnu_hash.is_null() { self.find_by_hash(name) } else { self.find_by_gnu_hash(name) }
    }

    fn find_by_gnu_hash(&self, name: &str) -> Option<Definition> {
        let table = self.gnu_hash.non_null()?;
        // SAFETY: each index comes from the table's own counts, or follows a link that is not its chain's last.
        let word = |index: usize| unsafe { *table.as_ptr::<u32>().add(index) } as usize;
        let hash = name.bytes().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into())) as usize;
        let (bucket_count, first_symbol, buckets) = (word(0), word(1), 4 + 2 * word(2));
        let first = Some(word(buckets + hash.checked_rem(bucket_count)?)).filter(|&first| first != 0);
        let link = |index| word(buckets + bucket_count + index - first_symbol);
        core::iter::successors(first, |&index| (link(index) & 1 == 0).then_some(index + 1))
            .filter(|&index| link(index) | 1 == hash | 1)
            .find_map(|index| self.definition(index, name))
    }

    fn find_by_hash(&self, name: &str) -> Option<Definition> {
        let table = self.hash.non_null()?;
        // SAFETY: each index comes from the table's own count or links.
        let word = |index: usize| unsafe { *table.as_ptr::<u32>().add(index) } as usize;
        let hash = name.bytes().fold(0, |hash: usize, byte| {
            let sum = (hash << 4) + usize::from(byte);
            (sum ^ (sum >> 24 & 0xf0)) & 0xfff_ffff
        });
        core::iter::successors(Some(word(2 + hash.checked_rem(word(0))?)), |&index| Some(word(2 + word(0) + index)))
            .take_while(|&index| index != 0)
            .find_map(|index| self.definition(index, name))
    }

    fn definition(&self, index: usize, name: &str) -> Option<Definition> {
        const INDIRECT_FUNCTION: u8 = 10;
        const OLD_VERSION: u16 = 0x8000;
        // SAFETY: the index is from a hash table, and both arrays have an entry for each symbol.
        let (symbol, version) = unsafe {
            let version = self.versions.non_null().map_or(0, |table| *table.as_ptr::<u16>().add(index));
            (&*self.symbols.as_ptr::<Elf64_Sym>().add(index), version)
        };
        let is_defined = symbol.st_shndx != 0 && version & OLD_VERSION == 0;
        (is_defined && self.string(symbol.st_name as usize).to_bytes() == name.as_bytes()).then(|| Definition {
            address: Address::new(self.bias.wrapping_add(symbol.st_value as usize)),
            size: symbol.st_size as usize,
            is_indirect: symbol.st_info & 0xf == INDIRECT_FUNCTION,
        })
    }
}
