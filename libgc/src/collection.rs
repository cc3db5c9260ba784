//! One collection by Boehm's rules, and what the client hears of it.

use core::ffi::{c_int, c_uint};

use hunkgc::embed::Coverage;
use hunkgc::embed::{
    Address, AnyHeap, Busy, Cycle, Errno, HEAP, Marker, Offsets, Others, Rules, StopError, Terms, World, collect,
    process, start_markers,
};

use crate::lock::{self, Held};
use crate::settings::*;
use crate::threads::{self, in_heap};
use crate::{Word, budget, finalizers, guards, links, pointers, roots, startup, stats};

/// `GC_EventType`.
#[derive(Clone, Copy)]
enum Event {
    Start,
    MarkStart,
    MarkEnd,
    ReclaimStart,
    ReclaimEnd,
    End,
    BeforeStop,
    AfterStop,
    BeforeResume,
    AfterResume,
}

fn announce(events: &[Event]) {
    ON_EVENT.get().inspect(|tell| events.iter().for_each(|&event| tell(event as c_uint)));
}

struct Boehm;

impl Rules for Boehm {
    fn offsets(&self) -> Option<&Offsets> {
        pointers::displacements()
    }

    fn visit_roots(&self, cycle: &Cycle, marker: &mut Marker) -> usize {
        announce(&[Event::AfterStop, Event::MarkStart]);
        startup::publish_bounds();
        let bytes = roots::visit(cycle.pause.world().expect("the process heap"), marker);
        finalizers::visit_roots(marker);
        bytes
    }

    fn settle(&self, cycle: &Cycle) -> Result<(), StopError> {
        announce(&[Event::MarkEnd]);
        links::SHORT.clear_dead();
        finalizers::revive_dying(cycle);
        links::SHORT.forget_dangling();
        links::LONG.clear_dead();
        links::LONG.forget_dangling();
        guards::check_all();
        announce(&[Event::BeforeResume]);
        Ok(())
    }
}

/// The collection itself. Returns whether it could be made.
#[inline(never)]
fn run(held: &Held) -> bool {
    announce(&[Event::Start]);
    ON_START.get().inspect(|tell| tell());
    announce(&[Event::BeforeStop]);
    let allocated = stats::GC_get_bytes_since_gc();
    // SAFETY: an absent thread needs the allocation lock to come back.
    let others = unsafe { Others::stop_all_but(threads::absent(held)) };
    let collected = collect(AnyHeap::Process, Terms { others, ..Terms::default() }, &Boehm);
    if let Some(collected) = collected {
        stats::record(held, allocated, collected.swept.dead);
        GC_gc_no.set(GC_gc_no.get().wrapping_add(1));
    }
    // The sweep is over by now, but clients expect these with the world running.
    announce(&[Event::AfterResume, Event::ReclaimStart, Event::ReclaimEnd, Event::End]);
    finalizers::report_cycle();
    collected.is_some()
}

/// Collects if that is allowed, and still `is_wanted` once it is this thread's turn. Returns whether it did.
#[inline(never)]
fn collect_if(is_wanted: &dyn Fn() -> bool, should_stop: ShouldStop) -> bool {
    // With the lock held the client may be reading hidden pointers, or be in a callback of a collection.
    if GC_dont_gc.get() != 0 || lock::is_mine() || Busy::now() {
        return false;
    }
    let errno = Errno::current();
    // Both come before the lock, which a new thread may need, and for which the others may be waiting.
    if threads::may_have_helpers() {
        // Boehm starts its markers with the client's first thread.
        start_markers(AnyHeap::Process, if threads::is_threaded() { Coverage::WholeHeap } else { Coverage::Survivors });
    }
    World::let_threads_run();
    let held = lock::hold_in_turn();
    let proceeds = GC_dont_gc.get() == 0 && is_wanted() && should_stop.is_none_or(|should_stop| should_stop() == 0);
    GC_clear_stack(Address::NULL);
    let has_collected = proceeds && run(&held);
    errno.set();
    has_collected
}

/// Sees to it that a collection follows the one with this number, whatever the client's stop function would say.
/// Returns whether one has.
pub fn collect_after(number: Word) -> bool {
    collect_if(&|| GC_gc_no.get() == number, None);
    GC_gc_no.get() != number
}

/// Of the threads that find a collection due at the same time, one runs it.
#[inline]
pub fn collect_when_due(size: usize) {
    if budget::is_spent(size) && ONLY_WHEN_ASKED.get() == 0 {
        collect_if(&|| budget::is_spent(size), SHOULD_STOP.get());
    }
}

#[inline(never)]
fn collect_as_asked(should_stop: ShouldStop, unmaps: bool) -> bool {
    in_heap(|| {
        let has_collected = collect_if(&|| true, should_stop);
        if has_collected && unmaps {
            budget::shrink(&lock::hold());
            HEAP.trim(process::existing_cache());
        }
        stats::announce_size();
        finalizers::run_or_notify();
        has_collected
    })
}

/// Zeroes some stack below the caller, where the next frames would hold stale pointers in the words they never write.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn GC_clear_stack(result: Address) -> Address {
    core::hint::black_box(&mut [0u8; 2048]);
    result
}

#[unsafe(no_mangle)]
extern "C" fn GC_gcollect() {
    GC_clear_stack(Address::NULL);
    collect_as_asked(SHOULD_STOP.get(), ALWAYS_UNMAP.get() != 0);
}

#[unsafe(no_mangle)]
extern "C" fn GC_gcollect_and_unmap() {
    GC_clear_stack(Address::NULL);
    collect_as_asked(None, true);
}

/// `should_stop` is asked once: a collection that has begun runs to its end.
#[unsafe(no_mangle)]
extern "C" fn GC_try_to_collect(should_stop: ShouldStop) -> c_int {
    GC_clear_stack(Address::NULL);
    collect_as_asked(should_stop, false).into()
}

#[unsafe(no_mangle)]
extern "C" fn GC_collect_a_little() -> c_int {
    in_heap(|| {
        collect_when_due(0);
        finalizers::run_or_notify();
    });
    0
}

#[unsafe(no_mangle)]
extern "C" fn GC_disable() {
    let _held = lock::hold();
    GC_dont_gc.set(GC_dont_gc.get() + 1);
}

#[unsafe(no_mangle)]
extern "C" fn GC_enable() {
    let _held = lock::hold();
    GC_dont_gc.set(GC_dont_gc.get() - 1);
}

#[unsafe(no_mangle)]
extern "C" fn GC_is_disabled() -> c_int {
    (GC_dont_gc.get() != 0).into()
}
