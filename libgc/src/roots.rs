//! The roots outside threads: static data, the client's ranges, and whatever it pushes when asked.

use core::ffi::c_int;
use core::sync::atomic::Ordering;

use hunkgc::heap::process::HEAP;
use hunkgc::os::lock::{Fork, Lock};
use hunkgc::os::table::{AddressMap, address_map};
use hunkgc::os::{Span, WORD, own, probe};
use hunkgc::trace::Marker;
use hunkgc::trace::roots::visit_static_data;

use crate::descriptors::read;
use crate::messages::fail;
use crate::settings::{GC_no_dls, GC_push_other_roots, Variable};
use crate::{Word, lock};

/// A range up to this size is scanned at once, which needs no probe for unreadable pages.
const SHORT: usize = 1024;

struct Roots {
    /// The end of the range at each start.
    ranges: AddressMap<Word>,
    /// By their starts. They may overlap.
    excluded: Vec<Span>,
    /// Atomic uncollectable blocks.
    kept: AddressMap<()>,
}

static ROOTS: Lock<Roots> = Lock::new(Roots { ranges: address_map(), excluded: Vec::new(), kept: address_map() });

/// The marker, while the client pushes other roots.
static LENT: Variable<Word> = Variable::new(0);

/// Runs `work` with that marker, if the client is pushing on this thread.
fn with_lent<T>(work: impl FnOnce(&mut Marker) -> T) -> Option<T> {
    // SAFETY: the marker is the collecting thread's, and does nothing else until the client returns.
    lock::is_mine().then(|| unsafe { (LENT.get() as *mut Marker).as_mut() })?.map(work)
}

fn push(marker: &mut Marker, span: Span) {
    if span.len() <= SHORT { marker.visit_range(span) } else { marker.add_range(span) }
}

impl Roots {
    /// Pushes the parts of `span` that are not excluded, and returns their bytes.
    fn push_static(&self, marker: &mut Marker, span: Span) -> usize {
        let (mut start, mut bytes) = (span.start, 0);
        let gaps = self.excluded.iter().filter(|gap| gap.start < span.end).cloned();
        for gap in gaps.chain(core::iter::once(span.end..span.end)) {
            if start < gap.start {
                push(marker, start..gap.start);
                bytes += gap.start - start;
            }
            start = start.max(gap.end);
        }
        bytes
    }
}

/// Visits them all, with the world stopped. Returns the bytes of those that are static.
pub fn visit(marker: &mut Marker) -> usize {
    let (roots, mut bytes) = (ROOTS.lock(), 0);
    if GC_no_dls.get() == 0 {
        visit_static_data(marker, |marker, span| bytes += roots.push_static(marker, span));
    }
    roots.ranges.iter().for_each(|(&start, &end)| bytes += roots.push_static(marker, start..end));
    roots.kept.keys().for_each(|&block| _ = marker.mark(block));
    drop(roots);
    LENT.set(marker.as_c() as Word);
    GC_push_other_roots.get().inspect(|push_others| push_others());
    LENT.set(0);
    bytes
}

/// Keeps a block until it is [`release`]d, unless memory is short.
pub fn keep(block: Word) -> Option<()> {
    let mut roots = ROOTS.lock();
    roots.kept.try_reserve(1).ok().map(|()| _ = roots.kept.insert(block, ()))
}

pub fn release(block: Word) {
    ROOTS.lock().kept.remove(&block);
}

pub fn at_fork(step: Fork) {
    ROOTS.at_fork(step);
}

#[unsafe(no_mangle)]
extern "C" fn GC_add_roots(start: Word, end: Word) {
    let mut roots = ROOTS.lock();
    if roots.ranges.try_reserve(1).is_err() {
        drop(roots);
        fail(format_args!("no memory to add the roots at {start:#x}"));
    }
    let known = roots.ranges.entry(start).or_insert(start);
    *known = end.max(*known);
}

#[unsafe(no_mangle)]
extern "C" fn GC_remove_roots(low: Word, high: Word) {
    ROOTS.lock().ranges.retain(|&start, &mut end| start < low || end > high);
}

/// Static data is found afresh by each collection, so only `GC_no_dls` removes that.
#[unsafe(no_mangle)]
extern "C" fn GC_clear_roots() {
    ROOTS.lock().ranges.clear();
}

/// Short of memory the range stays a root, which can only keep garbage.
#[unsafe(no_mangle)]
extern "C" fn GC_exclude_static_roots(start: Word, end: Word) {
    let excluded = &mut ROOTS.lock().excluded;
    if start < end && own::try_push(excluded, start..end).is_some() {
        excluded.sort_unstable_by_key(|span| span.start);
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_clear_exclusion_table() {
    ROOTS.lock().excluded.clear();
}

#[unsafe(no_mangle)]
extern "C" fn GC_push_all(start: Word, end: Word) {
    with_lent(|marker| push(marker, start..end.max(start)));
}

/// Every collection is a full one, so every page counts as dirty.
#[unsafe(no_mangle)]
extern "C" fn GC_push_conditional(start: Word, end: Word, _all: c_int) {
    GC_push_all(start, end)
}

/// The range is taken for a stack, so a pointer counts at any offset.
#[unsafe(no_mangle)]
extern "C" fn GC_push_all_eager(start: Word, end: Word) {
    let start = start.next_multiple_of(WORD);
    with_lent(|marker| {
        probe::for_each_readable(start..(end / WORD * WORD).max(start), |part| {
            // SAFETY: the part is readable, and its ends are aligned.
            part.step_by(WORD).for_each(|place| _ = marker.mark(unsafe { read(place) }))
        })
    });
}

/// Outside a collection it does nothing, since the next one starts with no marks.
#[unsafe(no_mangle)]
extern "C" fn GC_set_mark_bit(pointer: Word) {
    if with_lent(|marker| marker.mark(pointer)).is_none()
        && let Some(block) = HEAP.directory.hunk_at(pointer).filter(|block| block.page.is_traced())
    {
        block.page.marks(block.word()).fetch_or(block.bit(), Ordering::Relaxed);
    }
}
