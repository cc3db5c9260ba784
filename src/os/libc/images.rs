//! Loaded objects as a report names them and an unwinder reads them. No lock of the loader's is taken.

use super::objects::{self, LinkMap, Namespace, Object};
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::os::kernel::probe::{self, try_read};
use crate::os::kernel::{auxiliary, file, memory, proc};

const LONGEST_PATH: usize = libc::PATH_MAX as usize;

/// Enough to tell, cheaply, whether the loader's list still has an object. The program's is all zero.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Listing {
    record: Address,
    dynamic: Address,
    name_hash: u64,
}

impl Listing {
    fn of(record: Address, map: &LinkMap) -> Listing {
        let name_hash =
            text_at(map.name).fold(0, |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Listing { record, dynamic: map.dynamic, name_hash }
    }

    pub fn is_current(self) -> bool {
        let is_listed = |map| Listing::of(self.record, &map) == self && probe::page_is_readable(self.dynamic);
        self.record.is_null() || try_read::<LinkMap>(self.record).is_some_and(is_listed)
    }

    /// Reads the object's headers, if it still has any. This fails only if memory is short.
    pub fn image(self) -> Result<Option<Image>, Errno> {
        let Some((object, span)) = self.object() else { return Ok(None) };
        let build_id = object.segments(libc::PT_NOTE).find_map(build_id).unwrap_or_default();
        let (path, build_id) = self.path().zip(fallible::try_collect(bytes_in(build_id))).ok_or(Errno::NO_MEMORY)?;
        Ok(Some(Image { path, build_id, bias: object.bias, span, unwind_index: unwind_index(&object) }))
    }

    /// The object, and the span of its segments.
    fn object(self) -> Option<(Object, Span)> {
        let object =
            if self.record.is_null() { Object::program() } else { Object::of(self.record, &try_read(self.record)?) }?;
        // The kernel leaves the gaps between the loader's segments free. Older loaders have room for other objects there.
        let is_loader = || {
            let namespace = try_read::<Namespace>(objects::first_namespace(Object::program().as_ref()));
            namespace.is_some_and(|namespace| namespace.loader == object.bias) && object.bias != 0
        };
        let span = object.segments(libc::PT_LOAD).reduce(|a, b| {
            let is_apart = b.start > a.end.align_up(memory::system_page()) + memory::system_page() && is_loader();
            if is_apart { a } else { Span::new(a.start.min(b.start), a.end.max(b.end)) }
        })?;
        Some((object, span))
    }

    fn path(self) -> Option<Vec<u8>> {
        if self.record.is_null() {
            return executable();
        }
        let name =
            fallible::try_collect(text_at(try_read::<LinkMap>(self.record).map_or(Address::NULL, |map| map.name)))?;
        let is_relative = !name.starts_with(b"/") && name.contains(&b'/');
        if is_relative { fallible::try_concat(&[&directory()?, b"/", &name]) } else { Some(name) }
    }
}

/// Calls `each` for the program and for every library.
pub fn for_each_listing(mut each: impl FnMut(Listing)) {
    each(Listing::default());
    objects::for_each_library(Object::program().as_ref(), |record, map| each(Listing::of(record, map)));
}

/// The loaded object that holds `address`, after the loader's record of it, and with the span of its segments.
///
/// Another thread may be unloading other libraries, so their headers are left alone. Nearly every library starts at its
/// bias, which makes the nearest bias below the address the right one. Only if it is not are the others tried.
pub fn object_at(address: Address) -> Option<(Address, Object, Span)> {
    let holder = |record| {
        let (object, span) = Listing { record, ..Listing::default() }.object()?;
        span.contains(address).then_some((record, object, span))
    };
    holder(Address::NULL).or_else(|| {
        let (program, mut nearest) = (Object::program(), None);
        objects::for_each_library(program.as_ref(), |record, map| {
            nearest = nearest.max((map.bias <= address.get()).then_some((map.bias, record)));
        });
        let mut found = nearest.and_then(|(_, record)| holder(record));
        objects::for_each_library(program.as_ref(), |record, _| found = found.take().or_else(|| holder(record)));
        found
    })
}

#[derive(PartialEq, Eq)]
pub struct Image {
    pub path: Vec<u8>,
    pub build_id: Vec<u8>,
    pub bias: usize,
    pub span: Span,
    /// Its `.eh_frame_hdr`.
    pub unwind_index: Span,
}

/// An object's `.eh_frame_hdr`, which is empty if it has none.
pub fn unwind_index(object: &Object) -> Span {
    object.segments(libc::PT_GNU_EH_FRAME).next().unwrap_or_default()
}

fn build_id(mut notes: Span) -> Option<Span> {
    const BUILD_ID: u32 = 3;
    while notes.len() >= 16 {
        let [name_size, size, kind, name] = try_read::<[u32; 4]>(notes.start)?;
        let start = notes.start + 12 + (name_size as usize).next_multiple_of(4);
        if kind == BUILD_ID && name.to_ne_bytes() == *b"GNU\0" {
            return Some(Span::new(start, notes.end.min(start + size as usize)));
        }
        notes.start = start + (size as usize).next_multiple_of(4);
    }
    None
}

/// The bytes of `span`, up to the first that cannot be read.
pub fn bytes_in(span: Span) -> impl Iterator<Item = u8> {
    let start = span.start;
    let is_readable =
        move |&at: &Address| (at != start && !at.is_aligned(memory::LEAST_SYSTEM_PAGE)) || probe::page_is_readable(at);
    // SAFETY: the byte's page is readable.
    span.step_by(1).take_while(is_readable).map(|at| unsafe { at.read() })
}

/// The C string at `address`, cut off at the length of a path.
pub fn text_at(address: Address) -> impl Iterator<Item = u8> {
    bytes_in(Span::new(address, address.saturating_add(LONGEST_PATH))).take_while(|&byte| byte != 0)
}

fn path_buffer() -> Option<Vec<u8>> {
    fallible::try_collect(core::iter::repeat_n(0, LONGEST_PATH))
}

/// The path of the program's file, unless memory is short.
pub fn executable() -> Option<Vec<u8>> {
    let (mut room, mut copy) = (path_buffer()?, None);
    let mut found = |path: &[u8]| copy = Some(fallible::try_copy(path.strip_suffix(b" (deleted)").unwrap_or(path)));
    // The kernel's link names the file that it ran, which may be the loader.
    let _ = if auxiliary::is_started_by_loader() {
        proc::find_mapped_file(auxiliary::program_headers().0, &mut room, found)
    } else {
        file::read_link(c"/proc/thread-self/exe", &mut room).map(&mut found)
    };
    copy.unwrap_or_else(|| fallible::try_collect(text_at(auxiliary::executed_path())))
}

/// The working directory, which is empty if it has gone, unless memory is short.
pub fn directory() -> Option<Vec<u8>> {
    fallible::try_copy(file::working_directory(&mut path_buffer()?))
}

/// The loader, as debuggers watch it.
#[derive(Clone)]
pub struct Loader {
    record: Address,
    code: Span,
}

impl Loader {
    pub fn get() -> Option<Loader> {
        let record = objects::first_namespace(Object::program().as_ref());
        let code = object_at(try_read::<Namespace>(record)?.breakpoint).map_or(Span::EMPTY, |(_, _, span)| span);
        Some(Loader { record, code })
    }

    /// Whether `caller` is the loader in the middle of loading objects. It allocates after mapping each, and before any of them runs.
    #[inline(always)]
    pub fn is_adding(&self, caller: Address) -> bool {
        const STATE_AT: usize = core::mem::offset_of!(Namespace, state);
        const ADDING: u32 = 1;
        // SAFETY: the record is a static `struct r_debug`.
        self.code.contains(caller) && unsafe { (self.record + STATE_AT).read::<u32>() } == ADDING
    }
}
