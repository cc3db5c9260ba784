//! The end of a collection, after its last pause: sweeping, and then either resting or releasing the heap.
//!
//! Whoever allocates meanwhile does a part, in proportion. Any later pause first finishes it all.

use core::sync::atomic::Ordering;

use super::heaps::AnyHeap;
use super::progress::{Ending, State, young};
use crate::base::address::Span;
use crate::base::relaxed::Relaxed;
use crate::heap::page::Page;
use crate::heap::page::kind::Kind;
use crate::heap::rest::Tracing;
use crate::heap::sweep::{Age, Swept};
use crate::os::kernel::pagemap::Pagemap;
use crate::os::kernel::time;
use crate::runtime::thread::Busy;

/// The bytes of pages that are done under the lock at a time, and at least for each allocation that helps.
const STEP: usize = 4 << 20;
/// A large allocation does so many times its size, so that it finds the room that has become free.
const SPEED: usize = 256;

/// Settles the heap, in the pause that has ended the marking.
pub(super) fn begin(owner: AnyHeap, tracing: &Tracing, ending: Ending) {
    let collector = owner.collector();
    tracing.settle(ending.plan);
    if ending.plan.age == Age::Any {
        // The budget stays as it was until the sweep has counted the survivors.
        collector.pacer.record(collector.pacer.last());
    } else {
        collector.young_collections.fetch_add(1, Ordering::Relaxed);
        collector.pacer.resume();
    }
    collector.progress.lock().ending = Some(ending);
    collector.progress.has_work_left.set(true);
}

/// Does a part of what is left, if anything is, before an allocation of `size` bytes.
#[inline]
pub fn help(owner: AnyHeap, size: usize) {
    #[cold]
    fn help_now(owner: AnyHeap, size: usize) {
        let (collector, start_ns) = (owner.collector(), time::now_ns());
        for _ in (0..size.saturating_mul(SPEED).max(1)).step_by(STEP) {
            step(owner);
            let is_late = collector.target_ns().is_some_and(|target_ns| time::now_ns() - start_ns > target_ns / 2);
            if is_late || !collector.progress.has_work_left.get() {
                return;
            }
        }
    }
    if owner.collector().progress.has_work_left.get() && !Busy::now() && !owner.heap().is_tracing() {
        help_now(owner, size);
    }
}

/// Does all that is left.
pub fn finish(owner: AnyHeap) {
    while owner.collector().progress.has_work_left.get() {
        step(owner);
    }
}

/// The bytes of the large leaves among `pages` that were never touched. No marker looks at them.
pub(super) fn untouched_leaves(pagemap: &Pagemap, pages: impl Iterator<Item = &'static Page>) -> usize {
    let leaves = pages.filter(|page| page.is_large() && page.kind() == Kind::Leaf);
    leaves.map(|page| pagemap.for_each_touched(page.span(), |_| {})).sum()
}

fn step(owner: AnyHeap) {
    let (heap, progress) = (owner.heap(), &owner.collector().progress);
    let state = &mut *progress.lock();
    if let Some(ending) = &mut state.ending {
        let processor_ns = || if ending.plan.age == Age::Young { time::thread_ns() } else { 0 };
        let (start_ns, (passed, swept)) = (processor_ns(), heap.sweep_some(STEP));
        ending.cost_ns += processor_ns().saturating_sub(start_ns);
        if ending.plan.age == Age::Any {
            let uncounted = heap.directory.runs_starting_in(passed).take_while(|_| ending.was_sliced);
            ending.untouched_leaves += untouched_leaves(&Pagemap::new(), uncounted);
            state.writes.iter().filter(|_| ending.plan.keeps_marks).for_each(|it| it.spare_free_pages(heap, passed));
        }
        if let Some(swept) = swept {
            let ending = *ending;
            end(owner, state, ending, swept);
        }
    } else if let (Some(from), Some(writes)) = (state.releasing, &mut state.writes) {
        let part = Span::sized(from, STEP).within(heap.directory.span());
        if part.is_empty() || !writes.are_from_kernel() {
            writes.forget_statics();
            (state.writes, state.releasing) = (None, None);
        } else {
            writes.release(heap, part);
            state.releasing = Some(part.end);
        }
    }
    progress.has_work_left.set(state.ending.is_some() || state.releasing.is_some());
}

/// Tells the pacer what the sweep has found, and decides whether a young collection comes next.
fn end(owner: AnyHeap, state: &mut State, ending: Ending, swept: Swept) {
    let (heap, collector) = (owner.heap(), owner.collector());
    let goes_on = match ending.plan.age {
        Age::Any => {
            let census = ending.census.with(swept, ending.untouched_leaves);
            collector.pacer.revise(census.without(ending.during_marking));
            state.account = young::Account::NEW;
            ending.plan.keeps_marks
        }
        Age::Young => {
            heap.count_reclaimed(young::won_bytes(swept));
            let (last, whole_ns) = (collector.pacer.last(), collector.progress.marking_ns());
            state.account.book(young::won_bytes(swept), ending.cost_ns, last, whole_ns)
        }
    };
    state.ending = None;
    if goes_on && !ending.is_abandoned { rest(owner, state) } else { release(owner, state) }
}

/// Waits for the next young collection. Every block is marked, or new.
fn rest(owner: AnyHeap, state: &State) {
    let collector = owner.collector();
    let interval = state.writes.as_ref().map(|it| young::interval(collector.pacer.last(), it.are_from_kernel()));
    collector.progress.plan_young(interval.map(|interval| owner.spent() + interval));
}

/// Ends all that relies on the marks, so that the next collection clears them. It needs no pause.
///
/// A collection of the whole heap that this cuts short is made again in one stop, or slices might never end.
pub fn abandon_marks(owner: AnyHeap) {
    let progress = &owner.collector().progress;
    let state = &mut *progress.lock_ahead_of_thread();
    if let Some(ending) = &mut state.ending {
        ending.is_abandoned = true;
        return;
    }
    progress.take_from(state).filter(|sliced| sliced.age == Age::Any).inspect(|_| progress.note_failure());
    release(owner, state);
}

/// Starts to end the tracking of the heap's writes, if there is any.
pub(super) fn release(owner: AnyHeap, state: &mut State) {
    state.releasing = state.writes.as_ref().map(|_| owner.heap().directory.span().start);
    owner.collector().progress.plan_young(None);
    owner.collector().progress.has_work_left.set(state.releasing.is_some());
}
