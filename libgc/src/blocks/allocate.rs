//! New blocks. The fast path is the heap's own; the slow one collects, runs finalizers, and copes with exhaustion.

use core::ffi::c_int;
use hunkgc::embed::options::COLLECT_EVERY;
use hunkgc::embed::{
    ALIGNMENT, Address, Busy, Cache, Class, Errno, HEAP, PAGE, Relaxed, Request, Span, TypeId, WORD, memory, process,
};

use crate::Word;
use crate::attached::{finalizers, leaks};
use crate::base::kinds::{self, ATOMIC_UNCOLLECTABLE};
use crate::base::messages::warn;
use crate::base::settings::{EXTRA_BYTES, GC_gc_no, GC_max_retries, GC_oom_fn};
use crate::base::{budget, lock, stats};
use crate::collect::collection;
use crate::process::threads::in_heap;
use crate::process::{roots, startup};

/// The bytes in a list of blocks. A longer one saves calls, and strands more in each of the client's free lists.
const LIST_BYTES: usize = 4096;
/// How often a thread collects again because others took the room that it had made, before it gives up.
const MOST_RACES: usize = 100;

/// The size of a block whose end still counts as inside it, if the client wants that.
#[inline(always)]
pub fn padded(size: usize) -> usize {
    size.saturating_add(EXTRA_BYTES.get())
}

/// Asks the client for the block that the heap cannot give.
#[cold]
pub fn out_of_memory(size: usize) -> Address {
    Errno::NO_MEMORY.set();
    GC_oom_fn.get().map_or(Address::NULL, |ask| ask(size))
}

/// Whether every allocation has to take the slow path.
#[inline(always)]
fn needs_slow_path() -> bool {
    COLLECT_EVERY.get() != 0 || leaks::are_sought()
}

/// Allocates a collectable block of exactly the request's size.
pub fn collectable(request: Request) -> Option<Address> {
    in_heap(|| {
        let class = Class::of(request.size).filter(|_| request.is_plain() && !needs_slow_path());
        let cache = process::cache()?;
        class.and_then(|class| cache.allocate_nearby(request.type_id, class)).or_else(|| with_upkeep(cache, request))
    })
}

#[inline(never)]
fn with_upkeep(cache: &Cache, request: Request) -> Option<Address> {
    HEAP.report_allocated(cache);
    if budget::pacer().is_forced() {
        collection::collect_after(GC_gc_no.get());
    } else {
        collection::collect_when_due(request.size);
    }
    finalizers::run_or_notify();
    let request = Request { singly: needs_slow_path(), ..request };
    let block = HEAP.allocate(cache, request).or_else(|| as_last_resort(cache, request));
    startup::publish_bounds();
    stats::announce_size();
    block
}

/// Whether other threads may have taken room for `size` bytes that the collection with this number made.
fn was_overtaken(number: Word, size: usize) -> bool {
    let _held = lock::hold();
    GC_gc_no.get() != number || HEAP.allocated() >= size.max(PAGE)
}

#[cold]
fn as_last_resort(cache: &Cache, request: Request) -> Option<Address> {
    let could_fit = request.size <= HEAP.limit().min(isize::MAX as usize);
    let (mut tries, mut races, mut has_finalized) = (GC_max_retries.get().saturating_add(1), 0, false);
    while could_fit && tries > 0 {
        let before = GC_gc_no.get();
        if !collection::collect_after(before) {
            break;
        }
        if let Some(block) = HEAP.allocate(cache, request) {
            return Some(block);
        }
        if was_overtaken(before.wrapping_add(1), request.size) && races < MOST_RACES {
            races += 1;
        } else if !has_finalized && finalizers::run_or_notify() {
            // What they held is freed by the next collection.
            has_finalized = true;
        } else {
            tries -= 1;
        }
    }
    warn(c"GC Warning: Out of Memory! Heap size: %lu MiB. Returning NULL!\n", budget::heap_size() >> 20);
    None
}

fn manual(request: Request) -> Option<Address> {
    let nearby = process::bins().take_small(TypeId::MANUAL, request.size);
    let block = nearby.or_else(|| in_heap(|| with_upkeep(process::cache()?, Request { zeroed: true, ..request })))?;
    let span = HEAP.directory.hunk_at(block)?.span();
    // SAFETY: the block was just allocated. All of it is scanned, so all of it must be clean.
    unsafe { memory::clear(Span::new(span.start + if nearby.is_some() { 0 } else { request.size }, span.end)) };
    stats::count_manual(span.len());
    stats::count_uncollectable(span.len() as isize);
    Some(block)
}

fn atomic_uncollectable(request: Request) -> Option<Address> {
    let block = collectable(request)?;
    roots::keep(block)?;
    stats::count_uncollectable(HEAP.directory.hunk_at(block)?.size() as isize);
    Some(block)
}

/// Allocates a block of any type, with room for `size` bytes and their padding.
pub fn any(type_id: TypeId, size: usize) -> Option<Address> {
    match type_id {
        TypeId::MANUAL => manual(Request::new(type_id, size)),
        ATOMIC_UNCOLLECTABLE => atomic_uncollectable(Request::new(type_id, size)),
        _ => {
            // Start-up settles the padding.
            startup::GC_init();
            collectable(Request::new(type_id, padded(size))).inspect(|&block| leaks::note(block, size))
        }
    }
}

#[inline(never)]
extern "C" fn slowly(size: usize, type_number: u16) -> Address {
    any(TypeId(type_number), size).unwrap_or_else(|| out_of_memory(size))
}

/// Allocates a collectable block.
#[inline(always)]
fn quickly(type_id: TypeId, size: usize) -> Address {
    match process::bins().take_small(type_id, padded(size)) {
        Some(block) => block,
        None => slowly(size, type_id.0),
    }
}

/// Like [`any`], by the fast path if that serves.
#[inline(always)]
pub fn any_quickly(type_id: TypeId, size: usize) -> Option<Address> {
    let is_collectable = kinds::is_collectable(type_id);
    is_collectable.then(|| process::bins().take_small(type_id, padded(size))).flatten().or_else(|| any(type_id, size))
}

/// Puts a list of new blocks, linked through their first words, in `head`.
#[inline(always)]
fn list(type_id: TypeId, size: usize, head: *mut Address) {
    // SAFETY: it is given the client's word, and the first words of new blocks.
    let link = |place: *mut Address, block: Address| unsafe { place.write_volatile(block) };
    let is_collectable = kinds::is_collectable(type_id);
    let first = if is_collectable { collectable(Request::new(type_id, size)) } else { any(type_id, size) };
    let Some(mut last) = first else { return link(head, Address::NULL) };
    leaks::note(last, size);
    // The links of atomic blocks are the client's to trace, so it has to get the whole list at once.
    let _busy = Busy::enter();
    link(head, last);
    if let Some(class) = Class::listed(size).filter(|_| is_collectable) {
        let bins = process::bins();
        for block in (1..LIST_BYTES / size).map_while(|_| bins.take(type_id, class)) {
            link(core::mem::replace(&mut last, block).as_ptr::<Address>(), block);
        }
    }
    link(last.as_ptr::<Address>(), Address::NULL);
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_malloc(size: usize) -> Address {
    quickly(TypeId::CONSERVATIVE, size)
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_malloc_atomic(size: usize) -> Address {
    quickly(TypeId::LEAF, size)
}

#[unsafe(no_mangle)]
extern "C" fn GC_malloc_ignore_off_page(size: usize) -> Address {
    quickly(TypeId::CONSERVATIVE, size)
}

#[unsafe(no_mangle)]
extern "C" fn GC_malloc_atomic_ignore_off_page(size: usize) -> Address {
    quickly(TypeId::LEAF, size)
}

#[unsafe(no_mangle)]
extern "C" fn GC_malloc_stubborn(size: usize) -> Address {
    GC_malloc(size)
}

#[unsafe(no_mangle)]
extern "C" fn GC_malloc_uncollectable(size: usize) -> Address {
    slowly(size, TypeId::MANUAL.0)
}

#[unsafe(no_mangle)]
extern "C" fn GC_malloc_atomic_uncollectable(size: usize) -> Address {
    slowly(size, ATOMIC_UNCOLLECTABLE.0)
}

/// Exports names for allocating a block of a numbered kind.
macro_rules! by_kind {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(size: usize, kind: c_int) -> Address {
            of_kind(size, kind)
        }
    )*};
}

by_kind! {
    GC_generic_malloc GC_generic_malloc_ignore_off_page GC_generic_malloc_uncollectable GC_generic_or_special_malloc
    GC_malloc_kind GC_malloc_kind_global
}

pub fn of_kind(size: usize, kind: c_int) -> Address {
    startup::GC_init();
    match kinds::type_of(kind) {
        type_id @ (TypeId::MANUAL | ATOMIC_UNCOLLECTABLE) => slowly(size, type_id.0),
        type_id => quickly(type_id, size),
    }
}

/// The size is final: the client has padded it. On failure the client calls its out-of-memory function itself.
#[unsafe(no_mangle)]
extern "C" fn GC_generic_malloc_many(size: usize, kind: c_int, head: *mut Address) {
    startup::GC_init();
    match kinds::type_of(kind) {
        TypeId::CONSERVATIVE => list(TypeId::CONSERVATIVE, size.max(ALIGNMENT), head),
        type_id => list(type_id, size.max(ALIGNMENT), head),
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_malloc_many(size: usize) -> Address {
    let mut head = Address::NULL;
    startup::GC_init();
    GC_generic_malloc_many(padded(size), kinds::number_of(TypeId::CONSERVATIVE), &mut head);
    head
}

#[unsafe(no_mangle)]
extern "C" fn GC_memalign(alignment: usize, size: usize) -> Address {
    startup::GC_init();
    let request = |alignment| Request { alignment, ..Request::new(TypeId::CONSERVATIVE, padded(size)) };
    let alignment = alignment.max(ALIGNMENT).checked_next_power_of_two();
    let block = alignment.and_then(|alignment| collectable(request(alignment)));
    block.inspect(|&block| leaks::note(block, size)).unwrap_or_else(|| out_of_memory(size))
}

#[unsafe(no_mangle)]
extern "C" fn GC_posix_memalign(block: &mut Address, alignment: usize, size: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < WORD {
        return libc::EINVAL;
    }
    match GC_memalign(alignment, size) {
        Address::NULL => libc::ENOMEM,
        new => {
            *block = new;
            0
        }
    }
}

/// The size of the block that a request for `size` bytes gets, for the sizes that Boehm's table has.
#[unsafe(no_mangle)]
extern "C" fn GC_get_size_map_at(size: c_int) -> usize {
    let listed = usize::try_from(size).ok().filter(|&size| size <= 2048);
    listed.and_then(|size| Class::of(padded(size))).map_or(usize::MAX, Class::size)
}
