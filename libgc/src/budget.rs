//! The heap's size as the client sees it, and when a collection is due.
//!
//! As `gc.h` has it, the bytes between collections are the work of one, divided by `GC_free_space_divisor`. A heap that
//! the client has expanded is filled first. Expanding only sets that size: pages are committed as they are used.

use core::sync::atomic::AtomicUsize;

use hunkgc::collect::front_end::Census;
use hunkgc::heap::class::PAGE;
use hunkgc::heap::process::HEAP;
use hunkgc::options::HEAP_LIMIT;
use hunkgc::os::memory;
use hunkgc::os::relaxed::Relaxed;

use crate::lock::Held;
use crate::settings::{GC_dont_expand, GC_free_space_divisor, LEAST_BUDGET};

/// Counted as the work of every collection, for stopping threads and finding roots. It trades the memory of a small
/// program against its time.
const FIXED_WORK: usize = 3 << 20;
/// The size of a heap that nobody has expanded.
const FIRST_SIZE: usize = 4 * PAGE;

/// The size that the client has asked for.
static EXPANDED: AtomicUsize = AtomicUsize::new(FIRST_SIZE);
/// What the last collection found.
static LIVE: AtomicUsize = AtomicUsize::new(0);
static WORK: AtomicUsize = AtomicUsize::new(0);

pub fn heap_size() -> usize {
    HEAP.footprint().committed().max(EXPANDED.get().min(HEAP.limit()))
}

/// Makes the heap `bytes` larger, unless its limit or the system would not allow that.
pub fn expand(_: &Held, bytes: usize) -> Option<()> {
    let bytes = bytes.max(1).checked_next_multiple_of(PAGE)?;
    let size = heap_size().checked_add(bytes).filter(|&size| size <= HEAP.limit())?;
    let probe = memory::map(bytes).ok()?;
    // SAFETY: the mapping was just made.
    unsafe { memory::unmap(probe..probe + bytes) };
    EXPANDED.set(size);
    Some(())
}

/// Makes the heap at least this large, under the same conditions.
pub fn expand_to(held: &Held, size: usize) -> Option<()> {
    size.checked_sub(heap_size()).filter(|&more| more > 0).map_or(Some(()), |more| expand(held, more))
}

/// Undoes every expansion.
pub fn shrink(_: &Held) {
    EXPANDED.set(FIRST_SIZE);
}

/// Notes what a collection found, and the bytes of its roots outside the heap.
pub fn record(_: &Held, census: Census, roots: usize) {
    LIVE.set(census.scanned + census.leaves);
    WORK.set(2 * census.scanned + census.leaves + roots);
}

/// Puts the next try off, after a collection that could not be made.
pub fn postpone(_: &Held) {
    WORK.set(budget().max(HEAP.allocated()).saturating_mul(2).saturating_mul(divisor()));
}

fn divisor() -> usize {
    GC_free_space_divisor.get().max(1)
}

fn budget() -> usize {
    let earned = (WORK.get().saturating_add(FIXED_WORK) / divisor()).max(PAGE);
    // Some growth is always allowed, or a heap that is nearly full would do nothing but collect.
    let growth = if GC_dont_expand.get() != 0 { earned / 4 } else { earned };
    growth.max(EXPANDED.get().saturating_sub(LIVE.get())).max(LEAST_BUDGET.get())
}

pub fn is_spent() -> bool {
    HEAP.allocated() >= budget()
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_set_max_heap_size(size: usize) {
    HEAP_LIMIT.set(if size == 0 { usize::MAX } else { size });
}
