//! The data of loaded objects, found without the loader's locks.
//!
//! `dl_iterate_phdr` takes a lock that a stopped thread may hold, and that the child of a `fork` can inherit held.
//! With the world stopped, the list that debuggers use can be read instead. A thread may be half-way through
//! loading or unloading an object, so every read is checked.

use libc::{Elf64_Ehdr, Elf64_Phdr, c_char};

use super::internals;
use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::os::elf::Symbols;
use crate::os::kernel::auxiliary;
use crate::os::kernel::probe::{self, try_read};

/// Linux runs no program with more program headers than fit in 64 KiB.
const MOST_HEADERS: usize = (64 << 10) / size_of::<Elf64_Phdr>();

/// The public start of `struct link_map`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LinkMap {
    pub bias: usize,
    pub name: Address,
    pub dynamic: Address,
    pub next: Address,
}

/// `struct r_debug`: the loader's record of one namespace, for debuggers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Namespace {
    version: u32,
    pub first_object: Address,
    pub breakpoint: Address,
    pub state: u32,
    /// The loader's bias.
    pub loader: usize,
}

/// A loaded object's program headers.
///
/// Nothing here keeps the object loaded. That is safe while the world is stopped, and for an object that the calling
/// thread is running in. Any other use races with a `dlclose`.
pub struct Object {
    pub bias: usize,
    headers: &'static [Elf64_Phdr],
}

impl Object {
    fn new(bias: usize, headers: Address, count: usize) -> Option<Object> {
        let is_plausible = !headers.is_null() && headers.is_aligned(WORD) && (1..=MOST_HEADERS).contains(&count);
        let readable = is_plausible
            && probe::is_readable(Span::new(headers, headers.checked_add(count * size_of::<Elf64_Phdr>())?));
        // SAFETY: the headers are aligned and readable. They stay so unless their object is unloaded: see `Object`.
        let read = || Object { bias, headers: unsafe { core::slice::from_raw_parts(headers.as_ptr(), count) } };
        readable.then(read)
    }

    /// The program itself, which a static link leaves out of the loader's list.
    pub fn program() -> Option<Object> {
        let (headers, count) = auxiliary::program_headers();
        let unbiased = Object::new(0, headers, count)?;
        // Without that entry the headers follow the ELF header, at the start of the first segment.
        let linked_at = (unbiased.segments(libc::PT_PHDR).next().map(|span| span.start))
            .or_else(|| Some(unbiased.segments(libc::PT_LOAD).next()?.start + size_of::<Elf64_Ehdr>()))?;
        Some(Object { bias: headers.offset_from(linked_at), ..unbiased })
    }

    /// The object of `map`, if its ELF header is where that of nearly every library is: at its address 0.
    fn by_header(map: &LinkMap) -> Option<Object> {
        let start = Address::new(map.bias);
        let header = try_read::<Elf64_Ehdr>(start).filter(|header| header.e_ident.starts_with(b"\x7fELF"))?;
        Object::new(map.bias, start.checked_add(header.e_phoff as usize)?, header.e_phnum.into())
    }

    /// The object of `map`, which is a copy of the start of the loader's `record`.
    ///
    /// The private rest of that has the headers' address and, a little further on, their number. Where varies
    /// between versions, so each place is tried until the headers are this object's.
    pub fn of(record: Address, map: &LinkMap) -> Option<Object> {
        const SEARCHED: usize = 2048;
        let by_record = |at| {
            let words = try_read::<[usize; 3]>(at)?;
            Object::new(map.bias, Address::new(words[0]), usize::from(words[internals::HEADER_COUNT_AT] as u16))
        };
        let rest = Span::new(record + size_of::<LinkMap>(), record + SEARCHED).step_by(WORD).filter_map(by_record);
        Object::by_header(map).into_iter().chain(rest).find(|object| object.is(map))
    }

    pub fn is(&self, map: &LinkMap) -> bool {
        self.segments(libc::PT_DYNAMIC).any(|span| span.start == map.dynamic)
    }

    fn span(&self, header: &Elf64_Phdr) -> Span {
        let start = Address::new(self.bias.wrapping_add(header.p_vaddr as usize));
        Span::new(start, start.saturating_add(header.p_memsz as usize))
    }

    pub fn segments(&self, kind: u32) -> impl Iterator<Item = Span> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| self.span(header))
    }

    /// The segments that are never written.
    pub fn constants(&self) -> impl Iterator<Item = Span> {
        let fixed = self.headers.iter().filter(|at| at.p_type == libc::PT_LOAD && at.p_flags & libc::PF_W == 0);
        fixed.map(|header| self.span(header))
    }

    /// Its dynamic symbols, for use at once: nothing keeps the object loaded.
    pub fn symbols(&self) -> Option<Symbols> {
        let dynamic = self.segments(libc::PT_DYNAMIC).next().filter(|&span| probe::is_readable(span))?;
        // SAFETY: the section is this object's, and is mapped.
        Some(unsafe { Symbols::new(self.bias, dynamic.start) })
    }

    /// The writable segments, less the part that turns read-only before any of the object's code runs.
    /// With no loader, the C library stores blocks there first.
    fn data(&self) -> impl Iterator<Item = Span> {
        let fixed = self.segments(libc::PT_GNU_RELRO).find(|_| auxiliary::has_loader()).unwrap_or_default();
        let writable = self.headers.iter().filter(|at| at.p_type == libc::PT_LOAD && at.p_flags & libc::PF_W != 0);
        writable.map(move |header| {
            let span = self.span(header);
            let whole = internals::with_slack(span);
            Span::new(if fixed.contains(span.start) { fixed.end.min(span.end) } else { whole.start }, whole.end)
        })
    }
}

/// Whether `address` lies in the program itself, and not in a shared library.
pub fn is_in_program(address: Address) -> bool {
    Object::program().is_none_or(|program| program.segments(libc::PT_LOAD).any(|span| span.contains(address)))
}

/// The loader's current record for debuggers. The program may hold a stale copy under the symbol's name.
pub fn first_namespace(program: Option<&Object>) -> Address {
    const DT_DEBUG: usize = 21;
    let dynamic = program.and_then(|program| program.segments(libc::PT_DYNAMIC).next()).unwrap_or_default();
    // SAFETY: the program's dynamic section is a mapped array of pairs.
    let mut entries = dynamic.step_by(2 * WORD).map(|entry| unsafe { entry.read::<[usize; 2]>() });
    entries
        .find(|&[tag, value]| tag == DT_DEBUG && value != 0)
        .map_or_else(internals::debugger_interface, |entry| Address::new(entry[1]))
}

/// The first namespace, and those that `dlmopen` has made.
fn namespaces(program: Option<&Object>) -> impl Iterator<Item = Namespace> {
    let read = |address| Some((address, try_read::<Namespace>(address)?));
    let first = read(first_namespace(program));
    // From version 2, the address of the next follows each.
    let linked = core::iter::successors(first, move |&(address, namespace)| {
        read((namespace.version >= 2).then(|| try_read(address + size_of::<Namespace>()))??)
    });
    // Up to 2.34 glibc stays at version 1. Its other records are among the loader's variables, and have the same breakpoint.
    let unlinked = first.filter(|(_, first)| first.version == 1).into_iter().flat_map(move |(_, first)| {
        // SAFETY: the loader's variables are always mapped.
        let found = internals::loader_namespaces()
            .step_by(WORD)
            .filter(move |&at| unsafe { at.read::<Address>() } == first.breakpoint);
        found.filter_map(move |at| read(at - core::mem::offset_of!(Namespace, breakpoint)))
    });
    linked.chain(unlinked).map(|(_, namespace)| namespace)
}

/// Whether `dlmopen` has made a second namespace. Its C library starts threads without telling the first.
pub fn has_other_namespace() -> bool {
    namespaces(Object::program().as_ref()).nth(1).is_some()
}

/// Calls `each` with the writable data of every loaded object, and with its path, which is empty for the program.
/// Returns whether it found them all. The world must be stopped.
#[must_use]
pub fn for_each_data_segment(mut each: impl FnMut(Span, *const c_char)) -> bool {
    let program = Object::program();
    program.iter().flat_map(Object::data).for_each(|span| each(span, c"".as_ptr()));
    let (mut is_complete, is_changing) = (program.is_some(), || namespaces(program.as_ref()).any(|it| it.state != 0));
    for_each_library(program.as_ref(), |record, map| match Object::of(record, map) {
        Some(object) => object.data().for_each(|span| each(span, map.name.as_ptr())),
        // One that is coming or going may not be mapped, and then holds nothing.
        None => is_complete &= !probe::page_is_readable(map.dynamic) || is_changing(),
    });
    is_complete
}

/// Calls `each` with the loader's record of every object but the `program`, and with the record's address.
pub fn for_each_library(program: Option<&Object>, mut each: impl FnMut(Address, &LinkMap)) {
    for namespace in namespaces(program) {
        let mut address = namespace.first_object;
        while let Some(map) = try_read::<LinkMap>(address) {
            if !map.dynamic.is_null() && !program.is_some_and(|program| program.is(&map)) {
                each(address, &map);
            }
            address = map.next;
        }
    }
}

/// Calls `each` with the program, and then with every library whose headers can be read.
pub fn for_each_object(mut each: impl FnMut(&Object)) {
    let program = Object::program();
    program.iter().for_each(&mut each);
    for_each_library(program.as_ref(), |record, map| Object::of(record, map).iter().for_each(&mut each));
}

/// The first library that is `wanted`.
pub fn find_library(wanted: impl Fn(&Object, &Symbols) -> bool) -> Option<Symbols> {
    let mut found = None;
    for_each_library(None, |record, map| {
        found = found.or_else(|| {
            let object = Object::of(record, map)?;
            object.symbols().filter(|symbols| wanted(&object, symbols))
        });
    });
    found
}

/// Has the loader keep the loaded object with this `path` for good. Returns whether it will.
pub fn keep_loaded(path: Address) -> bool {
    const FLAGS: libc::c_int = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    type Open = extern "C" fn(Address, libc::c_int) -> Address;
    // An import of it would bring a warning to every static link.
    let dlopen = find_library(|_, it| internals::is_libc(it) && it.find("dlopen").is_some())
        .and_then(|libc| libc.find("dlopen"));
    // SAFETY: the function takes a path and flags. The path is the loader's own string, and no lock is held.
    dlopen.is_some_and(|it| !unsafe { core::mem::transmute::<Address, Open>(it.address) }(path, FLAGS).is_null())
}

/// Does for the object that holds this code what linking it with `-z nodelete` would.
pub fn keep_own_loaded() {
    if !is_in_program(Address::of(keep_own_loaded as *const ())) {
        let own = crate::os::arch::weak_symbol!("_DYNAMIC");
        for_each_library(None, |_, map| _ = map.dynamic == own && keep_loaded(map.name));
    }
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::AtomicUsize;

    #[test]
    fn data_segments_hold_the_variables_of_the_program_and_of_libc() {
        static VARIABLE: AtomicUsize = AtomicUsize::new(0);
        // SAFETY: returns the address of a static buffer of libc's.
        let in_libc = super::Address::of(unsafe { libc::localeconv() });
        let mut spans = Vec::new();
        assert!(super::for_each_data_segment(|span, _| spans.push(span)));
        for address in [super::Address::of(&VARIABLE), in_libc] {
            assert_eq!(spans.iter().filter(|span| span.contains(address)).count(), 1);
        }
    }
}
