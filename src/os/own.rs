//! The allocator for the library's own data: Rust's global allocator here.
//!
//! Its memory is never a root, so tables of block addresses keep nothing alive. Small requests come from free lists of
//! power-of-two sizes; each large one is a mapping. Every mapping starts with a header that links it to the others.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::null_mut;

use super::local::local;
use super::lock::{Fork, Lock};
use super::relaxed::Relaxed;
use super::{Span, memory};

const SMALLEST: usize = 16;
const LARGEST: usize = 32 << 10;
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
    fn pop(&mut self) -> Option<(usize, bool)> {
        // SAFETY: a free piece holds its record and the addresses that it counts.
        unsafe {
            let first = self.first.as_mut()?;
            if first.given_back > 0 {
                first.given_back -= 1;
                return Some((*self.first.add(1).cast::<usize>().add(first.given_back), true));
            }
            self.count -= 1;
            Some((core::mem::replace(&mut self.first, first.next) as usize, false))
        }
    }

    /// # Safety
    /// The piece must be unused, and of this list's `size`.
    unsafe fn push(&mut self, piece: usize, size: usize) {
        let room = (size - size_of::<FreePiece>()) / size_of::<usize>();
        // SAFETY: both pieces are free, and the first has room for one more address.
        unsafe {
            if self.count >= KEPT_WARM
                && size >= memory::system_page()
                && (*self.first).given_back < room
                && memory::discard(piece..piece + size)
            {
                *self.first.add(1).cast::<usize>().add((*self.first).given_back) = piece;
                (*self.first).given_back += 1;
            } else {
                (piece as *mut FreePiece).write(FreePiece { next: self.first, given_back: 0 });
                (self.first, self.count) = (piece as *mut FreePiece, self.count + 1);
            }
        }
    }
}

// SAFETY: the pointers lead only to mappings that the pool owns.
unsafe impl Send for Pool {}

static POOL: Lock<Pool> = Lock::new(Pool {
    mappings: null_mut(),
    fresh: 0..0,
    reserve: 0..0,
    free: [FreePieces { first: null_mut(), count: 0 }; SIZES],
});

impl Pool {
    fn map(&mut self, size: usize) -> Option<Span> {
        let size = size.checked_add(HEADER)?;
        let header = memory::map(size).ok()? as *mut Header;
        // SAFETY: the new mapping has room for a header, and the list holds only live ones.
        unsafe {
            header.write(Header { previous: null_mut(), next: self.mappings, size });
            if let Some(next) = self.mappings.as_mut() {
                next.previous = header;
            }
        }
        self.mappings = header;
        Some(header as usize + HEADER..header as usize + size)
    }

    /// # Safety
    /// `start` must come from [`Pool::map`].
    unsafe fn unmap(&mut self, start: usize) {
        // SAFETY: a header precedes `start`, and the list holds only live ones.
        unsafe {
            let Header { previous, next, size } = ((start - HEADER) as *const Header).read();
            // A mapping that cannot be removed stays on the list, or a leak check would take it for the program's.
            if !memory::unmap(start - HEADER..start - HEADER + size) {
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
    fn take(&mut self, layout: Layout) -> Option<(usize, bool)> {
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
        let piece = Some(source.start.next_multiple_of(alignment)).filter(|piece| piece + size <= source.end)?;
        source.start = piece + size;
        Some((piece, true))
    }
}

/// The size that serves `layout`, and its free list.
fn small(layout: Layout) -> Option<(usize, usize)> {
    let size = layout.size().max(layout.align()).max(SMALLEST);
    let size = (size <= LARGEST && layout.align() <= HEADER).then(|| size.next_power_of_two())?;
    Some((size, (size / SMALLEST).ilog2() as usize))
}

struct Own;

#[global_allocator]
static OWN: Own = Own;

// SAFETY: pieces are disjoint, at least as large as asked, and aligned to their size or to `HEADER`.
unsafe impl GlobalAlloc for Own {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        POOL.lock().take(layout).map_or(null_mut(), |(piece, _)| piece as *mut u8)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let Some((piece, zero)) = POOL.lock().take(layout) else { return null_mut() };
        if !zero {
            // SAFETY: the piece was just taken.
            unsafe { memory::clear(piece..piece + layout.size()) };
        }
        piece as *mut u8
    }

    unsafe fn dealloc(&self, piece: *mut u8, layout: Layout) {
        let (mut pool, piece) = (POOL.lock(), piece as usize);
        // SAFETY: the caller gives up a piece that `take` made for this layout.
        unsafe {
            let Some((size, list)) = small(layout) else { return pool.unmap(piece) };
            pool.free[list].push(piece, size);
        }
    }
}

/// A type for which all-zero bytes are a valid value.
///
/// # Safety
/// That must be true.
pub unsafe trait Zeroable {}

/// A zeroed value, or nothing if memory is short. Parts that are never written cost no memory.
pub fn try_zeroed<T: Zeroable>() -> Option<Box<T>> {
    // SAFETY: zero bytes are a valid `T`, and the global allocator made the piece for its layout.
    unsafe {
        let piece = std::alloc::alloc_zeroed(Layout::new::<T>()).cast::<T>();
        (!piece.is_null()).then(|| Box::from_raw(piece))
    }
}

/// Like [`try_zeroed`], for `len` values.
pub fn try_zeroed_slice<T: Zeroable>(len: usize) -> Option<Box<[T]>> {
    // SAFETY: zero bytes are a valid `T`, and the global allocator made the piece for the slice's layout.
    unsafe {
        let piece = std::alloc::alloc_zeroed(Layout::array::<T>(len.max(1)).ok()?).cast::<T>();
        (!piece.is_null()).then(|| Box::from_raw(core::ptr::slice_from_raw_parts_mut(piece, len.max(1))))
    }
}

// SAFETY: zero is an integer.
unsafe impl Zeroable for core::sync::atomic::AtomicU64 {}
// SAFETY: zero is an integer.
unsafe impl Zeroable for core::sync::atomic::AtomicU32 {}

/// Like `Box::new`, but gives nothing if memory is short.
pub fn try_box<T>(value: T) -> Option<Box<T>> {
    // SAFETY: the global allocator made the piece for a `T`, which is written before it is owned.
    unsafe {
        let piece = std::alloc::alloc(Layout::new::<T>()).cast::<T>();
        (!piece.is_null()).then(|| {
            piece.write(value);
            Box::from_raw(piece)
        })
    }
}

/// Like `Vec::push`, but gives nothing if memory is short.
pub fn try_push<T>(list: &mut Vec<T>, value: T) -> Option<()> {
    list.try_reserve(1).ok().map(|()| list.push(value))
}

/// Like `Vec::extend`, but gives nothing if memory is short.
pub fn try_extend<T>(list: &mut Vec<T>, values: impl IntoIterator<Item = T>) -> Option<()> {
    let mut values = values.into_iter();
    list.try_reserve(values.size_hint().0).ok()?;
    values.try_for_each(|value| try_push(list, value))
}

/// Like `Vec::from_iter`, but gives nothing if memory is short.
pub fn try_collect<T>(values: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    let mut list = Vec::new();
    try_extend(&mut list, values).map(|()| list)
}

/// Like `concat`, but gives nothing if memory is short.
pub fn try_concat(parts: &[&[u8]]) -> Option<Vec<u8>> {
    let mut whole = Vec::new();
    whole.try_reserve_exact(parts.iter().map(|part| part.len()).sum()).ok()?;
    parts.iter().for_each(|part| whole.extend_from_slice(part));
    Some(whole)
}

/// Like `to_vec`, but gives nothing if memory is short.
pub fn try_copy(bytes: &[u8]) -> Option<Vec<u8>> {
    try_concat(&[bytes])
}

/// Sets memory aside for a few small allocations by code that aborts when it gets none.
pub fn has_room() -> bool {
    POOL.lock().refill(2 * LARGEST).is_some()
}

/// While it exists, the calling thread gets small pieces even if other threads have taken all the memory there is.
pub struct Reserve(());

impl Reserve {
    pub fn open() -> Option<Reserve> {
        let mut pool = POOL.lock();
        if pool.reserve.len() < RESERVE / 2 {
            pool.reserve = pool.map(RESERVE - HEADER)?;
            memory::advise_huge(pool.reserve.start - HEADER..pool.reserve.end, false);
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

/// The library's own mappings, including the one that holds the list returned.
pub fn mappings() -> Option<Vec<Span>> {
    let mut spans = Vec::new();
    loop {
        let pool = POOL.lock();
        // SAFETY: the list holds only live headers, and the lock keeps them.
        let headers = || core::iter::successors(unsafe { pool.mappings.as_ref() }, |at| unsafe { at.next.as_ref() });
        let count = headers().count();
        if count <= spans.capacity() {
            let span = |header: &Header| header as *const _ as usize..header as *const _ as usize + header.size;
            spans.extend(headers().map(span));
            return Some(spans);
        }
        drop(pool);
        spans.try_reserve(count + 2).ok()?;
    }
}

pub fn at_fork(step: Fork) {
    POOL.at_fork(step);
}
