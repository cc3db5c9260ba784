//! The allocator for the library's own data. It is Rust's global allocator, or stands behind it: see
//! [`sharing`](super::sharing).
//!
//! Its memory is never a root, so tables of block addresses keep nothing alive. Small requests come from free lists of
//! power-of-two sizes; each large one is a mapping. Every mapping starts with a header that links it to the others.

use core::alloc::{GlobalAlloc, Layout};
use core::mem::offset_of;
use core::ptr::null_mut;

use hunkgc_report_format::outline::MappingFields;

use super::lock::Lock;
use super::options::{self, HugePages};
use super::thread::local;
use crate::base::address::{Address, Span};
use crate::base::relaxed::Relaxed;
use crate::os::kernel::memory;
use crate::os::libc::threads::Fork;

const SMALLEST: usize = 16;
/// A larger request takes two system calls.
pub const LARGEST: usize = 32 << 10;
const SIZES: usize = (LARGEST / SMALLEST).ilog2() as usize + 1;
const CHUNK: usize = 256 << 10;
/// The room for a header, and so the greatest alignment.
const HEADER: usize = 128;
/// Free pieces of one size past this many give their memory back, if they have whole system pages.
const KEPT_WARM: usize = 8;
/// The addresses kept for [`Reserve`]. Half of them cover a start and an end of every marking thread.
const RESERVE: usize = 2 << 20;
/// No larger piece comes from the reserve, so that the packets of a trace cannot use it up.
const LARGEST_RESERVED: usize = 4 << 10;

struct Header {
    previous: *mut Header,
    next: *mut Header,
    size: usize,
}

struct Pool {
    mappings: *mut Header,
    /// The part of the newest chunk that was never used, and so is zero.
    fresh: Span,
    reserve: Span,
    free: [FreePieces; SIZES],
}

/// The free pieces of one size: a list of pieces, each of which also holds the addresses of some given back.
#[derive(Clone, Copy)]
struct FreePieces {
    first: *mut FreePiece,
    count: usize,
}

#[repr(C)]
struct FreePiece {
    next: *mut FreePiece,
    /// This many addresses follow.
    given_back: usize,
}

impl FreePieces {
    /// Returns a piece, and whether it is zero.
    fn pop(&mut self) -> Option<(Address, bool)> {
        // SAFETY: a free piece holds its record and the addresses that it counts.
        unsafe {
            let first = self.first.as_mut()?;
            if first.given_back > 0 {
                first.given_back -= 1;
                return Some((*self.first.add(1).cast::<Address>().add(first.given_back), true));
            }
            self.count -= 1;
            Some((Address::of(core::mem::replace(&mut self.first, first.next).cast_const()), false))
        }
    }

    /// # Safety
    /// The piece must be unused, and of this list's `size`.
    unsafe fn push(&mut self, piece: Address, size: usize) {
        let room = (size - size_of::<FreePiece>()) / size_of::<usize>();
        // SAFETY: both pieces are free, and the first has room for one more address.
        unsafe {
            if self.count >= KEPT_WARM
                && size >= memory::system_page()
                && (*self.first).given_back < room
                && memory::discard(Span::sized(piece, size))
            {
                *self.first.add(1).cast::<Address>().add((*self.first).given_back) = piece;
                (*self.first).given_back += 1;
            } else {
                piece.as_ptr::<FreePiece>().write(FreePiece { next: self.first, given_back: 0 });
                (self.first, self.count) = (piece.as_ptr::<FreePiece>(), self.count + 1);
            }
        }
    }
}

// SAFETY: the pointers lead only to mappings that the pool owns.
unsafe impl Send for Pool {}

static POOL: Lock<Pool> = Lock::new(Pool {
    mappings: null_mut(),
    fresh: Span::EMPTY,
    reserve: Span::EMPTY,
    free: [FreePieces { first: null_mut(), count: 0 }; SIZES],
});

/// For `hunkgc stats`.
pub const FIRST_MAPPING_WORD: *const u8 = POOL.value_address().cast::<u8>().wrapping_add(offset_of!(Pool, mappings));
pub const FIELDS: MappingFields =
    MappingFields { next: offset_of!(Header, next) as u64, size: offset_of!(Header, size) as u64 };

impl Pool {
    fn map(&mut self, size: usize) -> Option<Span> {
        // A leak check would take the rest of the last system page for the program's.
        let size = size.checked_add(HEADER)?.checked_next_multiple_of(memory::system_page())?;
        let header = memory::map(size).ok()?.as_ptr::<Header>();
        if options::huge_pages() == HugePages::Never {
            // Even small mappings merge into one that a huge page fits.
            memory::advise_huge(Span::sized(Address::of(header), size), false);
        }
        // SAFETY: the new mapping has room for a header, and the list holds only live ones.
        unsafe {
            header.write(Header { previous: null_mut(), next: self.mappings, size });
            if let Some(next) = self.mappings.as_mut() {
                next.previous = header;
            }
        }
        self.mappings = header;
        Some(Span::new(Address::of(header) + HEADER, Address::of(header) + size))
    }

    /// # Safety
    /// `start` must come from [`Pool::map`].
    unsafe fn unmap(&mut self, start: Address) {
        // SAFETY: a header precedes `start`, and the list holds only live ones.
        unsafe {
            let Header { previous, next, size } = (start - HEADER).as_ptr::<Header>().read();
            // A mapping that cannot be removed stays on the list, or a leak check would take it for the program's.
            if !memory::unmap(Span::sized(start - HEADER, size)) {
                return;
            }
            *previous.as_mut().map_or(&mut self.mappings, |previous| &mut previous.next) = next;
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
        }
    }

    fn refill(&mut self, size: usize) -> Option<()> {
        if self.fresh.len() < size {
            self.fresh = self.map(CHUNK - HEADER)?;
        }
        Some(())
    }

    /// Returns a piece, and whether it is zero.
    fn take(&mut self, layout: Layout) -> Option<(Address, bool)> {
        let Some((size, list)) = small(layout) else {
            return (layout.align() <= HEADER).then(|| self.map(layout.size()))?.map(|span| (span.start, true));
        };
        if let Some(reused) = self.free[list].pop() {
            return Some(reused);
        }
        let alignment = if size >= memory::system_page() { memory::system_page() } else { size.min(HEADER) };
        let is_reserved = self.refill(size + alignment).is_none();
        (!is_reserved || (size <= LARGEST_RESERVED && local().draws_on_reserve.get())).then_some(())?;
        let source = if is_reserved { &mut self.reserve } else { &mut self.fresh };
        // Whole system pages come from the other end. Between small pieces, they would leave each on a page of its own.
        let is_paged = size >= memory::system_page();
        let piece = if is_paged {
            (source.end - size.min(source.len())).align_down(alignment)
        } else {
            source.start.align_up(alignment)
        };
        (piece >= source.start && piece + size <= source.end).then_some(())?;
        *source = if is_paged { Span::new(source.start, piece) } else { Span::new(piece + size, source.end) };
        Some((piece, true))
    }
}

/// The size that serves `layout`, and its free list.
fn small(layout: Layout) -> Option<(usize, usize)> {
    let size = layout.size().max(layout.align()).max(SMALLEST);
    let size = (size <= LARGEST && layout.align() <= HEADER).then(|| size.next_power_of_two())?;
    Some((size, (size / SMALLEST).ilog2() as usize))
}

pub struct Metadata;

/// Whether any request has come here.
pub fn is_in_use() -> bool {
    !POOL.lock().mappings.is_null()
}

// SAFETY: pieces are disjoint, at least as large as asked, and aligned to their size or to `HEADER`.
unsafe impl GlobalAlloc for Metadata {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        POOL.lock().take(layout).map_or(null_mut(), |(piece, _)| piece.as_ptr::<u8>())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let Some((piece, zero)) = POOL.lock().take(layout) else { return null_mut() };
        if !zero {
            // SAFETY: the piece was just taken.
            unsafe { memory::clear(Span::sized(piece, layout.size())) };
        }
        piece.as_ptr::<u8>()
    }

    unsafe fn dealloc(&self, piece: *mut u8, layout: Layout) {
        let (mut pool, piece) = (POOL.lock(), Address::of(piece));
        // SAFETY: the caller gives up a piece that `take` made for this layout.
        unsafe {
            let Some((size, list)) = small(layout) else { return pool.unmap(piece) };
            pool.free[list].push(piece, size);
        }
    }
}

/// While it exists, the calling thread gets small pieces even if other threads have taken all the memory there is.
pub struct Reserve(());

impl Reserve {
    pub fn open() -> Option<Reserve> {
        let mut pool = POOL.lock();
        if pool.reserve.len() < RESERVE / 2 {
            pool.reserve = pool.map(RESERVE - HEADER)?;
            memory::advise_huge(Span::new(pool.reserve.start - HEADER, pool.reserve.end), false);
        }
        local().draws_on_reserve.set(true);
        Some(Reserve(()))
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        local().draws_on_reserve.set(false);
    }
}

impl Pool {
    fn mappings(&self) -> impl Iterator<Item = Span> {
        // SAFETY: the list holds only live headers, and the borrow of the pool keeps them.
        let headers = core::iter::successors(unsafe { self.mappings.as_ref() }, |at| unsafe { at.next.as_ref() });
        headers.map(|header| Span::sized(Address::of(header), header.size))
    }
}

/// The library's own mapping that holds `address`, or else all the addresses between the two nearest.
pub fn room_around(address: Address) -> Span {
    POOL.lock().mappings().fold(Span::new(Address::NULL, Address::new(isize::MAX as usize)), |room, own| match own {
        _ if own.contains(address) => room.within(own),
        _ if address < own.start => Span::new(room.start, room.end.min(own.start)),
        _ => Span::new(room.start.max(own.end), room.end),
    })
}

/// The library's own mappings, including the one that holds the list returned. They stay so during `work`, which must
/// not allocate: no stop holds the threads that mark another heap.
pub fn mappings_during<T>(work: impl FnOnce() -> T) -> Option<(Vec<Span>, T)> {
    let mut spans = Vec::new();
    loop {
        let pool = POOL.lock();
        let count = pool.mappings().count();
        if count <= spans.capacity() {
            spans.extend(pool.mappings());
            return Some((spans, work()));
        }
        drop(pool);
        spans.try_reserve(count + 2).ok()?;
    }
}

pub fn at_fork(step: Fork) {
    POOL.at_fork(step);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_mapping_covers_the_system_pages_of_its_piece() {
        let layout = Layout::from_size_align(LARGEST + 100, 8).unwrap();
        // SAFETY: the layout has a size.
        let piece = Address::of(unsafe { Metadata.alloc(layout) });
        let (all, ()) = mappings_during(|| ()).unwrap();
        let own = all.into_iter().find(|span| span.contains(piece)).unwrap();
        assert!(own.contains(piece + (LARGEST + 99)) && memory::whole_pages(own).len() == own.len());
        // SAFETY: it was allocated above.
        unsafe { Metadata.dealloc(piece.as_ptr(), layout) };
    }
}
