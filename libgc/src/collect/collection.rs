//! One collection by Boehm's rules, and what the client hears of it.

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_uint};

use hunkgc::embed::Coverage;
use hunkgc::embed::{
    Address, AnyHeap, Busy, Cycle, Errno, GarbageCheck, HEAP, Marker, Marking, Offsets, Pause, Rules, StopError, Terms,
    World, collect, exit, help_to_sweep, options, process, start_markers,
};

use super::disclaim::{self, Pending};
use super::{incremental, marks};
use crate::Word;
use crate::attached::{finalizers, guards, leaks, links, toggles};
use crate::base::lock::{self, Held};
use crate::base::settings::*;
use crate::base::{budget, pointers, stats, time_limit};
use crate::process::threads::{self, in_heap};
use crate::process::world::{self, ThreadEvent};
use crate::process::{roots, startup};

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

/// One collection, and what it leaves to be done once the world runs again.
struct Boehm<'a> {
    held: &'a Held,
    /// How many finalizers were ready before it.
    were_ready: Cell<usize>,
    pending: Cell<Pending>,
    leak_check: RefCell<Option<&'a mut GarbageCheck>>,
}

impl Marking for Boehm<'_> {
    /// This comes before any mark procedure runs. One that asks in a slice hears that all is marked, so it is called again.
    fn allow(&self, _: &Pause) -> bool {
        marks::ARE_VOID.set(false);
        true
    }

    fn offsets(&self) -> Option<&'static Offsets> {
        pointers::displacements()
    }

    fn visit_roots_early(&self, pause: &Pause, marker: &mut Marker) {
        roots::visit_known(pause, marker);
        finalizers::visit_roots(marker);
    }
}

impl Rules for Boehm<'_> {
    fn needs_sweep_in_pause(&self) -> bool {
        disclaim::is_used() || leaks::are_sought()
    }

    fn shows_marks(&self) -> bool {
        true
    }

    fn visit_roots(&self, cycle: &Cycle, marker: &mut Marker) -> usize {
        let world = cycle.pause.world().expect("the process heap");
        // SAFETY: `run` takes it back before it next calls the client.
        unsafe { world::lend(self.held, Some(cycle.pause)) };
        world::announce(ThreadEvent::Stopped, world::stopped(self.held, world));
        announce(&[Event::AfterStop, Event::MarkStart]);
        startup::publish_bounds();
        world::visit_corrected_stacks(world, marker);
        let bytes = roots::visit(cycle.pause, marker);
        finalizers::visit_roots(marker);
        toggles::visit_strong(marker);
        bytes
    }

    fn settle(&self, cycle: &Cycle) -> Result<(), StopError> {
        disclaim::keep_referents(cycle);
        announce(&[Event::MarkEnd]);
        links::SHORT.clear_dead();
        self.were_ready.set(finalizers::ready_count());
        finalizers::revive_dying(cycle);
        links::SHORT.forget_dangling();
        toggles::forget_dead();
        links::LONG.clear_dead();
        links::LONG.forget_dangling();
        self.pending.set(Pending::revive(cycle));
        leaks::examine(cycle, self.leak_check.borrow_mut().as_deref_mut());
        announce(&[Event::BeforeResume]);
        world::announce(
            ThreadEvent::Resumed,
            world::stopped(self.held, cycle.pause.world().expect("the process heap")),
        );
        // It comes after every callback, which may change a mark.
        guards::check_all();
        Ok(())
    }
}

/// The collection itself. Returns whether it could be made.
#[inline(never)]
fn run(held: &Held, paced_by: Option<usize>, leak_check: Option<&mut GarbageCheck>) -> bool {
    announce(&[Event::BeforeStop]);
    let allocated = stats::GC_get_bytes_since_gc();
    let rules =
        Boehm { held, were_ready: Cell::new(usize::MAX), pending: Cell::default(), leak_check: leak_check.into() };
    let collected = collect(AnyHeap::Process, Terms { paced_by, ..world::terms(held) }, &rules);
    // SAFETY: nothing is lent.
    unsafe { world::lend(held, None) };
    marks::ARE_VOID.set(collected.is_none() || incremental::is_sliced());
    let pending = rules.pending.take();
    pending.unmark(held);
    if let Some(collected) = collected {
        stats::record(held, allocated, collected.swept.dead);
        budget::note_disclaimed(held, 0);
        GC_gc_no.set(GC_gc_no.get().wrapping_add(1));
    }
    // The sweep is not here, but clients expect these with the world running.
    announce(&[Event::AfterResume, Event::ReclaimStart]);
    if collected.is_some() {
        finalizers::announce_ready(held, rules.were_ready.get());
        budget::note_disclaimed(held, pending.disclaim(held));
    }
    announce(&[Event::ReclaimEnd, Event::End]);
    finalizers::report_cycle();
    collected.is_some()
}

/// What comes before the stack is cleared, since it leaves the addresses of weakly held blocks there.
#[inline(never)]
fn begin(held: &Held) {
    announce(&[Event::Start]);
    ON_START.get().inspect(|tell| tell());
    toggles::review(held);
}

/// Whether a collection, or a slice of one, is due before allocating `size` bytes.
fn is_due(size: usize) -> bool {
    match incremental::sliced_budget() {
        Some(budget) => AnyHeap::Process.collector().is_due(HEAP.allocated(), budget),
        None => budget::is_spent(size),
    }
}

/// Why to collect.
#[derive(Clone, Copy)]
enum Cause<'a> {
    /// The budget is spent, for a block of this size.
    Allocation(usize),
    /// The client asks, if it still does.
    Request(&'a dyn Fn() -> bool),
}

/// Collects with the lock held, if that is still wanted.
#[inline(always)]
fn run_in_turn(cause: Cause, should_stop: ShouldStop, leak_check: Option<&mut GarbageCheck>) -> bool {
    let held = lock::hold_in_turn();
    let (is_wanted, paced_by) = match cause {
        Cause::Allocation(size) => (is_due(size), incremental::sliced_budget()),
        Cause::Request(is_wanted) => (is_wanted(), None),
    };
    if GC_dont_gc.get() != 0 || !is_wanted || should_stop.is_some_and(|should_stop| should_stop() != 0) {
        return false;
    }
    if let Some(budget) = paced_by.filter(|_| AnyHeap::Process.collector().is_slice_next(HEAP.allocated())) {
        incremental::make_slice(&held, budget);
        return false;
    }
    begin(&held);
    GC_clear_stack(Address::NULL);
    run(&held, paced_by, leak_check)
}

/// The same, and then reports the garbage. Other collections are spared its frame.
#[cold]
#[inline(never)]
fn run_and_report(cause: Cause, should_stop: ShouldStop) -> bool {
    let mut check = GarbageCheck::new();
    let has_collected = run_in_turn(cause, should_stop, Some(&mut check));
    leaks::report(check);
    has_collected
}

/// Collects if that is allowed, and still wanted once it is this thread's turn. Returns whether it did.
#[inline(never)]
fn collect_if(cause: Cause, should_stop: ShouldStop) -> bool {
    // With the lock held the client may be reading hidden pointers, or be in a callback of a collection.
    if GC_dont_gc.get() != 0 || lock::is_mine() || Busy::now() {
        return false;
    }
    let errno = Errno::current();
    time_limit::follow();
    // Both come before the lock, which a new thread may need, and for which the others may be waiting.
    // A suspended thread may hold the lock of `malloc`, which starting a thread needs.
    if threads::may_have_helpers() && !lock::has_detained() {
        // Boehm starts its markers with the client's first thread.
        start_markers(AnyHeap::Process, if threads::is_threaded() { Coverage::WholeHeap } else { Coverage::Survivors });
    }
    World::let_threads_run();
    let has_collected =
        if leaks::are_sought() { run_and_report(cause, should_stop) } else { run_in_turn(cause, should_stop, None) };
    errno.set();
    has_collected
}

/// Sees to it that a collection follows the one with this number, whatever the client's stop function would say.
/// Returns whether one has.
pub fn collect_after(number: Word) -> bool {
    collect_if(Cause::Request(&|| GC_gc_no.get() == number), None);
    GC_gc_no.get() != number
}

/// Of the threads that find a collection due at the same time, one runs it.
#[inline]
pub fn collect_when_due(size: usize) {
    if is_due(size) && ONLY_WHEN_ASKED.get() == 0 {
        collect_if(Cause::Allocation(size), SHOULD_STOP.get());
    }
    help_to_sweep(AnyHeap::Process, size);
}

#[inline(never)]
fn collect_as_asked(should_stop: ShouldStop, unmaps: bool) -> bool {
    in_heap(|| {
        let has_collected = collect_if(Cause::Request(&|| true), should_stop);
        if has_collected && unmaps {
            budget::shrink(&lock::hold());
            HEAP.trim(process::existing_cache());
        }
        stats::announce_size();
        finalizers::run_or_notify();
        has_collected
    })
}

// It runs after the destructors of the program, and of the libraries that use this one.
#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = find_last_leaks;

/// As in Boehm, leaks change the exit status only if the user has asked for that.
extern "C" fn find_last_leaks() {
    extern "C" fn fail(_: *mut core::ffi::c_void) {
        // SAFETY: this is an exit handler.
        options::EXIT_CODE.get().inspect(|&status| unsafe { exit::resume_with(status.into()) });
    }
    if leaks::are_sought() {
        GC_gcollect();
    }
    if leaks::were_reported() && options::EXIT_CODE.get().is_some_and(|status| status != 0) {
        exit::add_handler(fail);
    }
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
