//! Statistics. The heap counts collectable bytes net of frees, so frees and uncollectable blocks are counted here.

use core::ffi::CStr;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use hunkgc::embed::{AnyHeap, Escaped, HEAP, Relaxed, WORD, is_single_threaded, print_line, process};

use super::budget::{self, heap_size};
use super::lock::{self, Held};
use super::settings::{GC_gc_no, GC_non_gc_bytes, GC_on_heap_resize, GC_parallel, Text};
use crate::{Word, give};

/// No more bytes than this count between two collections, so that no sum overflows.
const MOST_COUNTED: usize = 1 << 48;

/// Since the last collection: collectable bytes freed, and uncollectable ones allocated and freed.
static FREED: AtomicUsize = AtomicUsize::new(0);
static MANUAL: AtomicUsize = AtomicUsize::new(0);
static MANUAL_FREED: AtomicUsize = AtomicUsize::new(0);
static ALLOCATED_BEFORE: AtomicUsize = AtomicUsize::new(0);
static RECLAIMED: AtomicUsize = AtomicUsize::new(0);
static RECLAIMED_BEFORE: AtomicUsize = AtomicUsize::new(0);
/// Other threads report late, so these keep what the client was told from going down.
static HIGHEST_TOTAL: AtomicUsize = AtomicUsize::new(0);
static HIGHEST_SIZE: AtomicUsize = AtomicUsize::new(0);
static ANNOUNCED_SIZE: AtomicUsize = AtomicUsize::new(0);
/// The pauses before the client began to measure them.
static UNMEASURED_NS: AtomicU64 = AtomicU64::new(u64::MAX);

#[inline(always)]
fn add(counter: &AtomicUsize, bytes: usize) {
    if is_single_threaded() {
        counter.set(counter.get().wrapping_add(bytes));
    } else {
        counter.fetch_add(bytes, Ordering::Relaxed);
    }
}

#[inline(always)]
pub fn count_free(bytes: usize, is_manual: bool) {
    add(if is_manual { &MANUAL_FREED } else { &FREED }, bytes);
}

pub fn count_manual(bytes: usize) {
    add(&MANUAL, bytes);
}

/// Counts uncollectable bytes that come, or go.
pub fn count_uncollectable(bytes: isize) {
    add(GC_non_gc_bytes.as_atomic(), bytes as usize);
}

/// Starts the counts anew after a collection. `allocated` is the bytes since the one before, and `dead` what it reclaimed.
pub fn record(_: &Held, allocated: usize, dead: usize) {
    ALLOCATED_BEFORE.set((ALLOCATED_BEFORE.get() + allocated).max(HIGHEST_TOTAL.get()));
    [&FREED, &MANUAL, &MANUAL_FREED].iter().for_each(|counter| counter.set(0));
    RECLAIMED_BEFORE.set(RECLAIMED_BEFORE.get().wrapping_add(RECLAIMED.swap(dead, Ordering::Relaxed)));
}

/// Tells the client if the heap's size has changed.
pub fn announce_size() {
    if let Some(tell) = GC_on_heap_resize.get() {
        let (_held, size) = (lock::hold(), heap_size());
        if ANNOUNCED_SIZE.swap(size, Ordering::Relaxed) != size {
            tell(size);
        }
    }
}

fn never_less(highest: &AtomicUsize, value: usize) -> usize {
    highest.fetch_max(value, Ordering::Relaxed).max(value)
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_heap_size() -> usize {
    let size = heap_size();
    never_less(&HIGHEST_SIZE, size);
    size
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_free_bytes() -> usize {
    heap_size().saturating_sub(HEAP.footprint().in_use)
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_obtained_from_os_bytes() -> usize {
    never_less(&HIGHEST_SIZE, heap_size())
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_unmapped_bytes() -> usize {
    let size = heap_size();
    never_less(&HIGHEST_SIZE, size) - size
}

/// Also notes the size for `GC_get_unmapped_bytes`, since every collection asks this first.
#[unsafe(no_mangle)]
pub extern "C" fn GC_get_bytes_since_gc() -> usize {
    GC_get_heap_size();
    (FREED.get() + MANUAL.get()).saturating_add_signed(HEAP.allocated_with(process::existing_cache()))
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_expl_freed_bytes_since_gc() -> usize {
    FREED.get() + MANUAL_FREED.get()
}

/// Counts bytes that the client has allocated by its own means, also towards the next collection.
#[unsafe(no_mangle)]
extern "C" fn GC_incr_bytes_allocd(bytes: usize) {
    let bytes = bytes.min(MOST_COUNTED.saturating_sub(budget::pacer().outside()));
    count_manual(bytes);
    budget::pacer().count_outside(bytes);
}

#[unsafe(no_mangle)]
extern "C" fn GC_incr_bytes_freed(bytes: usize) {
    count_free(bytes, true);
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_total_bytes() -> usize {
    never_less(&HIGHEST_TOTAL, ALLOCATED_BEFORE.get() + GC_get_bytes_since_gc())
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_memory_use() -> usize {
    let _held = lock::hold();
    HEAP.footprint().in_use
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_heap_usage_safe(
    size: Option<&mut Word>,
    free: Option<&mut Word>,
    unmapped: Option<&mut Word>,
    since_collection: Option<&mut Word>,
    total: Option<&mut Word>,
) {
    let (_held, whole) = (lock::hold(), GC_get_heap_size());
    give(size, whole);
    give(free, GC_get_free_bytes().min(whole));
    give(unmapped, GC_get_unmapped_bytes());
    give(since_collection, GC_get_bytes_since_gc());
    give(total, GC_get_total_bytes());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_get_prof_stats_unsafe(place: *mut u8, size: usize) -> usize {
    let unmapped = GC_get_unmapped_bytes();
    let fields = [
        GC_get_heap_size() + unmapped,
        GC_get_free_bytes() + unmapped,
        unmapped,
        GC_get_bytes_since_gc(),
        ALLOCATED_BEFORE.get(),
        GC_non_gc_bytes.get(),
        GC_gc_no.get(),
        GC_parallel.get() as Word,
        RECLAIMED.get(),
        RECLAIMED_BEFORE.get(),
        GC_get_expl_freed_bytes_since_gc(),
        GC_get_obtained_from_os_bytes(),
    ];
    let known = size.min(fields.len() * WORD);
    // SAFETY: the client's structure has `size` bytes.
    unsafe {
        place.write_bytes(0xff, size);
        place.copy_from_nonoverlapping(fields.as_ptr().cast(), known);
    }
    known
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_get_prof_stats(place: *mut u8, size: usize) -> usize {
    let _held = lock::hold();
    // SAFETY: the conditions are the same.
    unsafe { GC_get_prof_stats_unsafe(place, size) }
}

fn paused_ns() -> u64 {
    AnyHeap::Process.collector().pauses.total_ns.get()
}

#[unsafe(no_mangle)]
extern "C" fn GC_start_performance_measurement() {
    UNMEASURED_NS.fetch_min(paused_ns(), Ordering::Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn GC_get_full_gc_total_time() -> u64 {
    paused_ns().saturating_sub(UNMEASURED_NS.get()) / 1_000_000
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_dump_named(name: Text) {
    if name.is_null() {
        print_line(format_args!("the heap after collection {}", GC_gc_no.get()));
    } else {
        // SAFETY: the name is a string.
        print_line(format_args!("the heap at {}", Escaped(unsafe { CStr::from_ptr(name) }.to_bytes())));
    }
    HEAP.print_stats();
}

#[unsafe(no_mangle)]
extern "C" fn GC_dump() {
    let _held = lock::hold();
    // SAFETY: the name may be null.
    unsafe { GC_dump_named(core::ptr::null()) }
}
