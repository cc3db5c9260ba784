//! The heap's size as the client sees it, and when a collection is due.
//!
//! As in Boehm, the bytes between collections are the work of one, divided by `GC_free_space_divisor`. A heap that
//! the client has expanded is filled first. Expanding only sets that size: pages are committed as they are used.

use core::sync::atomic::AtomicUsize;

use hunkgc::collect::front_end::Census;
use hunkgc::heap::class::PAGE;
use hunkgc::heap::process::HEAP;
use hunkgc::heap::space::CHUNK;
use hunkgc::options::HEAP_LIMIT;
use hunkgc::os::memory;
use hunkgc::os::relaxed::Relaxed;

use crate::lock::Held;
use crate::settings::{GC_dont_expand, GC_free_space_divisor, LEAST_BUDGET};

/// Counted as the work of every collection, for stopping threads and finding roots. It trades the memory of a small
/// program against its time.
const FIXED_WORK: usize = 3 << 19;
/// Free pages put a collection off for at most this many budgets, so that a heap whose data has gone does shrink.
const MOST_STRETCH: usize = 4;
/// The size of a heap that nobody has expanded.
const FIRST_SIZE: usize = 4 * PAGE;

/// The size that the client has asked for.
static EXPANDED: AtomicUsize = AtomicUsize::new(FIRST_SIZE);
/// Taken outside the heap since the last collection, by what only a collection gives back.
static OUTSIDE: AtomicUsize = AtomicUsize::new(0);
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

/// Counts memory outside the heap as allocated. Callers share a lock.
pub fn count_outside(bytes: usize) {
    OUTSIDE.set(OUTSIDE.get() + bytes);
}

/// Notes what a collection found, and the bytes of its roots outside the heap.
pub fn record(_: &Held, census: Census, roots: usize) {
    OUTSIDE.set(0);
    LIVE.set(census.scanned + census.leaves);
    WORK.set(2 * census.scanned + census.leaves / 4 + roots);
}

/// Puts the next try off, after a collection that could not be made.
pub fn postpone(_: &Held) {
    WORK.set(budget().max(HEAP.allocated() + OUTSIDE.get()).saturating_mul(2).saturating_mul(divisor()));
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

/// The bytes of free pages that cost no more memory to use. Beyond its first chunk the heap grows by huge pages.
fn spare() -> usize {
    let footprint = HEAP.footprint();
    // Page 0 is never used.
    let end = footprint.committed() + PAGE;
    footprint.free + if end > CHUNK { end.next_multiple_of(CHUNK) - end } else { 0 }
}

/// Whether to collect before allocating `size` bytes. Pages that are committed anyway are used up first.
pub fn is_spent(size: usize) -> bool {
    let (outside, budget) = (OUTSIDE.get(), budget());
    let allocated = HEAP.allocated() + outside;
    allocated >= budget && (allocated / MOST_STRETCH >= budget || spare() < size.max(PAGE).max(outside))
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_set_max_heap_size(size: usize) {
    HEAP_LIMIT.set(if size == 0 { usize::MAX } else { size });
}
