//! The heap's size as the client sees it, and when a collection is due.
//!
//! As in Boehm, the bytes between collections are the work of one, divided by `GC_free_space_divisor`. A heap that
//! the client has expanded is filled first. Expanding only sets that size: pages are committed as they are used.

use core::sync::atomic::AtomicUsize;

use hunkgc::embed::{AnyHeap, CHUNK, Census, HEAP, PAGE, Pacer, Relaxed, Span, memory, options};

use super::lock::Held;
use super::settings::{GC_dont_expand, GC_free_space_divisor, LEAST_BUDGET};

/// Counted as the work of every collection, for stopping threads and finding roots. It trades the memory of a small
/// program against its time.
const FIXED_WORK: usize = 3 << 19;
/// Free pages put a collection off for at most this many budgets, so that a heap whose data has gone does shrink.
const MOST_STRETCH: usize = 4;
/// The size of a heap that nobody has expanded.
const FIRST_SIZE: usize = 4 * PAGE;

/// The size that the client has asked for.
static EXPANDED: AtomicUsize = AtomicUsize::new(FIRST_SIZE);
/// The bytes that survived the last collection only to be freed at once, after their disclaim procedures.
static DISCLAIMED: AtomicUsize = AtomicUsize::new(0);

pub fn note_disclaimed(_: &Held, bytes: usize) {
    DISCLAIMED.set(bytes);
}

pub fn pacer() -> &'static Pacer {
    &AnyHeap::Process.collector().pacer
}

pub fn heap_size() -> usize {
    HEAP.footprint().committed().max(EXPANDED.get().min(HEAP.limit()))
}

/// Makes the heap `bytes` larger, unless its limit or the system would not allow that.
pub fn expand(_: &Held, bytes: usize) -> Option<()> {
    let bytes = bytes.max(1).checked_next_multiple_of(PAGE)?;
    let size = heap_size().checked_add(bytes).filter(|&size| size <= HEAP.limit())?;
    let probe = memory::map(bytes).ok()?;
    // SAFETY: the mapping was just made.
    unsafe { memory::unmap(Span::sized(probe, bytes)) };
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

/// Boehm's formula for the bytes that may be allocated after a collection.
pub fn after(last: Census) -> usize {
    let work = 2 * last.marking() + last.leaves / 4 + last.ranges;
    let earned = (work.saturating_add(FIXED_WORK) / GC_free_space_divisor.get().max(1)).max(PAGE);
    // Some growth is always allowed, or a heap that is nearly full would do nothing but collect.
    let growth = if GC_dont_expand.get() != 0 { earned / 4 } else { earned };
    growth.max(EXPANDED.get().saturating_sub(last.live())).max(LEAST_BUDGET.get())
}

/// The bytes of free pages that cost no more memory to use. Beyond its first chunk the heap grows by huge pages.
fn spare() -> usize {
    let footprint = HEAP.footprint();
    // Page 0 is never used.
    let end = footprint.committed() + PAGE;
    footprint.free + if end > CHUNK { end.next_multiple_of(CHUNK) - end } else { 0 }
}

/// Whether to collect in one stop before allocating `size` bytes. Pages that are committed anyway are used up first.
pub fn is_spent(size: usize) -> bool {
    let (mut last, disclaimed) = (pacer().last(), DISCLAIMED.get());
    last.leaves = last.leaves.saturating_sub(disclaimed.saturating_sub(last.scanned));
    last.scanned = last.scanned.saturating_sub(disclaimed);
    let (outside, budget) = (pacer().outside(), after(last));
    let allocated = disclaimed.saturating_add_signed(HEAP.allocated_with(None));
    pacer().is_due(allocated, budget)
        && ((allocated + outside) / MOST_STRETCH >= budget || spare() < size.max(PAGE).max(outside))
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_set_max_heap_size(size: usize) {
    options::HEAP_LIMIT.set(if size == 0 { usize::MAX } else { size });
}
