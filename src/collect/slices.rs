//! Collecting in slices, each a short pause, for a heap with a `pause` target.
//!
//! The slices mark ahead of the stop that decides what dies, and sweep after it. That stop is an ordinary collection,
//! except that it starts with their marks and rescans what has been written. Whenever that is in doubt, the marks are
//! dropped and it starts from nothing.

use super::pacer::Census;
use super::pause::Pause;
use super::progress::{Phase, Sliced};
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::heap::Heap;
use crate::heap::page::Note;
use crate::heap::store::space::CHUNK;
use crate::heap::sweep::{Swept, Tracing};
use crate::os::kernel::time;
use crate::os::kernel::writes::WriteTracker;
use crate::os::output::say;
use crate::trace::{Backlog, Marker, Visitor};

/// A slice looks at the clock after this much of the heap. Less costs more system calls.
const STEP: usize = 2 * CHUNK;

/// Makes one slice. `roots` gives the marker as many of the roots as it can.
pub(super) fn run(pause: &Pause, budget: usize, visitor: &dyn Visitor, roots: &dyn Fn(&mut Marker)) {
    let collector = pause.owner().collector();
    let sliced = if collector.progress.is_under_way() { take(pause) } else { start(pause, budget) };
    let Some(mut sliced) = sliced else { return };
    let deadline_ns = time::now_ns() + sliced.slice_ns;
    let outcome = match sliced.phase {
        Phase::Prepare(from) => prepare(pause, &mut sliced, from, deadline_ns),
        Phase::Roots | Phase::Rescan(_) => mark(pause, &mut sliced, deadline_ns, visitor, roots),
        Phase::Ready => Ok(()),
        Phase::Sweep(from, mut swept, census) => match sweep(pause, &sliced, from, &mut swept, deadline_ns) {
            Some(next) => {
                sliced.phase = Phase::Sweep(next, swept, census);
                Ok(())
            }
            None => return collector.pacer.revise(census.with(swept).without(sliced.during_marking)),
        },
    };
    sliced.spent_ns += pause.elapsed_ns();
    match outcome {
        Ok(()) => keep(pause, sliced, budget),
        Err(_) => give_up(pause, sliced),
    }
}

/// The collection that is under way, unless another pause has dropped its marks.
fn take(pause: &Pause) -> Option<Box<Sliced>> {
    let (heap, sliced) = (pause.owner().heap(), pause.owner().collector().progress.take()?);
    if !heap.is_between_slices() {
        release(heap, &sliced, heap.directory.span());
    }
    heap.is_between_slices().then_some(sliced)
}

fn keep(pause: &Pause, sliced: Box<Sliced>, budget: usize) {
    let (heap, collector) = (pause.owner().heap(), pause.owner().collector());
    let interval = collector.progress.keep(sliced, heap.allocated() + collector.pacer.outside(), budget);
    pause.owner().existing_cache().inspect(|cache| heap.ask_for_report(cache, interval));
}

fn start(pause: &Pause, budget: usize) -> Option<Box<Sliced>> {
    let (heap, collector) = (pause.owner().heap(), pause.owner().collector());
    let (target_ns, allocated) = (collector.options.pause_ns()?, heap.allocated() + collector.pacer.outside());
    let new = |tracker| Sliced::new(tracker, heap.directory.span().start, target_ns, allocated, budget);
    let sliced = WriteTracker::open().and_then(|tracker| fallible::try_box(new(tracker)).ok_or(Errno::NO_MEMORY));
    let sliced = sliced.inspect_err(|&error| {
        collector.progress.note_failure();
        if !matches!(error.0, libc::EMFILE | libc::ENFILE | libc::ENOMEM) {
            collector.progress.is_refused.set(true);
            complain(error);
        }
    });
    sliced.ok()
}

fn complain(error: Errno) {
    static SAID: core::sync::atomic::AtomicBool = core::sync::atomic::AtomicBool::new(false);
    if !SAID.swap(true, core::sync::atomic::Ordering::Relaxed) {
        let cause =
            if error == Errno::INVALID { "needs Linux 6.7" } else { "needs userfaultfd, which is refused here" };
        say!("short pauses are off: tracking writes {cause}; each collection stops the program once");
    }
}

fn give_up(pause: &Pause, sliced: Box<Sliced>) {
    let heap = pause.owner().heap();
    pause.owner().collector().progress.note_failure();
    pause.begin_tracing().end_slices();
    release(heap, &sliced, heap.directory.span());
}

fn release(heap: &Heap, sliced: &Sliced, span: Span) {
    let _ = heap.try_for_each_mapped::<()>(span, |part| {
        sliced.tracker.release(part);
        Ok(())
    });
}

/// The step of the heap that starts at `from`, unless that is its end.
fn step_at(heap: &Heap, from: Address) -> Option<Span> {
    Some(Span::sized(from, STEP).within(heap.directory.span())).filter(|step| !step.is_empty())
}

/// Calls `each` with the written parts of `span`, and perhaps `protects` them.
fn for_each_written(
    pause: &Pause,
    tracker: &WriteTracker,
    span: Span,
    protects: bool,
    mut each: impl FnMut(Span),
) -> Result<(), Errno> {
    let heap = pause.owner().heap();
    heap.try_for_each_mapped(span, |part| {
        // Memory that has been mapped since is covered here, and counts as written.
        tracker.cover(part)?;
        pause.tracer().pagemap.for_each_written(part, protects, &mut each)
    })
}

fn prepare(pause: &Pause, sliced: &mut Sliced, mut from: Address, deadline_ns: u64) -> Result<(), Errno> {
    let (heap, tracing) = (pause.owner().heap(), pause.begin_tracing());
    while let Some(step) = step_at(heap, from) {
        tracing.cover(step);
        for_each_written(pause, &sliced.tracker, step, true, |_| {})?;
        (from, sliced.phase) = (step.end, Phase::Prepare(step.end));
        if time::now_ns() >= deadline_ns {
            return Ok(());
        }
    }
    // Only now is every later write seen. A manual block that was made meanwhile may lie on both sides of a step.
    sliced.phase = Phase::Roots;
    let mut manual = pause.manual_roots().filter(|page| !page.holds_guests());
    manual.try_for_each(|page| sliced.backlog.add_page(page)).ok_or(Errno::NO_MEMORY)
}

fn mark(
    pause: &Pause,
    sliced: &mut Sliced,
    deadline_ns: u64,
    visitor: &dyn Visitor,
    roots: &dyn Fn(&mut Marker),
) -> Result<(), Errno> {
    let _tracing = pause.begin_tracing();
    let (heap, tracer, mut backlog) = (pause.owner().heap(), pause.tracer(), core::mem::take(&mut sliced.backlog));
    let (start_ns, mut searching_ns, mut outcome, mut has_ended) = (time::now_ns(), 0, Ok(()), false);
    let work = |marker: &mut Marker, backlog: &mut Backlog| {
        if let Phase::Roots = sliced.phase {
            roots(marker);
            let span = heap.directory.span();
            sliced.phase = Phase::Rescan(if sliced.rounds == 0 { Address::new(usize::MAX - STEP) } else { span.start });
        }
        while let Phase::Rescan(from) = sliced.phase
            && outcome.is_ok()
            && marker.catch_up(backlog)
            && let before_ns = time::now_ns()
            && before_ns < deadline_ns
        {
            let Some(step) = step_at(heap, from) else { return has_ended = true };
            let (tracker, round) = (&sliced.tracker, &mut sliced.round);
            outcome =
                for_each_written(pause, tracker, step, true, |written| round.bytes += marker.add_written(written));
            searching_ns += time::now_ns() - before_ns;
            sliced.phase = Phase::Rescan(step.end);
        }
    };
    tracer.trace_until(deadline_ns, visitor, &mut backlog, work).ok_or(Errno::NO_MEMORY)?;
    sliced.backlog = backlog;
    sliced.untouched += if sliced.rounds == 0 { tracer.untouched() } else { 0 };
    sliced.round.ns += time::now_ns() - start_ns - searching_ns;
    if has_ended {
        sliced.end_round();
    }
    outcome
}

/// Sweeps from an address on. Returns where to go on, unless the collection is over.
fn sweep(pause: &Pause, sliced: &Sliced, mut from: Address, swept: &mut Swept, deadline_ns: u64) -> Option<Address> {
    let (heap, mut tracing) = (pause.owner().heap(), pause.begin_tracing());
    while let Some(step) = step_at(heap, from) {
        let found;
        (found, tracing) = tracing.sweep(step);
        let untouched = pause.untouched_leaves(heap.directory.runs_starting_in(step)).min(found.leaves);
        *swept += Swept { live: found.live - untouched, leaves: found.leaves - untouched, ..found };
        release(heap, sliced, step);
        from = step.end;
        if time::now_ns() >= deadline_ns {
            return Some(from);
        }
    }
    tracing.end_slices();
    None
}

/// Marks that slices have made, and all that has been written since.
pub(super) struct HeadStart {
    sliced: Box<Sliced>,
    written: Vec<Span>,
}

impl HeadStart {
    /// Takes over from the slices, if the collection `resumes` and they have left marks that can be trusted. Otherwise
    /// no page is left traced.
    pub fn take(pause: &Pause, resumes: bool) -> Option<HeadStart> {
        let (heap, sliced) = (pause.owner().heap(), take(pause)?);
        let (mut written, mut is_whole) = (Vec::new(), true);
        let mut add = |span| is_whole &= fallible::try_push(&mut written, span).is_some();
        let is_known = resumes
            && matches!(sliced.phase, Phase::Roots | Phase::Rescan(_) | Phase::Ready)
            && for_each_written(pause, &sliced.tracker, heap.directory.span(), false, &mut add).is_ok();
        // Before Linux 6.13, pages that `mremap` moves stay protected in their new place.
        pause.pages().filter(|page| is_known && page.has(Note::Remapped)).for_each(|page| add(page.span()));
        if !(is_known && is_whole) {
            give_up(pause, sliced);
            return None;
        }
        pause.tracer().is_resumed.set(true);
        Some(HeadStart { sliced, written })
    }

    /// Gives a marker all that is left to do, but for the roots.
    pub fn add_to(&mut self, marker: &mut Marker) {
        // Waking helpers would take longer than the work should.
        if let Phase::Ready = self.sliced.phase {
            marker.work_alone();
        }
        self.written.iter().for_each(|&span| _ = marker.add_written(span));
        marker.add_blocks_with_callbacks();
        marker.catch_up(&mut self.sliced.backlog);
    }

    /// Leaves the sweep to further slices, now that the marking has ended and found these roots.
    pub fn begin_sweep(self, pause: &Pause, tracing: Tracing, mut census: Census, budget: usize) {
        let (HeadStart { mut sliced, .. }, collector) = (self, pause.owner().collector());
        sliced.during_marking = pause.owner().heap().allocated().saturating_sub(sliced.started_at);
        tracing.settle();
        collector.progress.note_marking(sliced.spent_ns + pause.elapsed_ns());
        collector.pacer.record(collector.pacer.last());
        census.untouched = sliced.untouched;
        sliced.phase = Phase::Sweep(pause.owner().heap().directory.span().start, Swept::default(), census);
        keep(pause, sliced, budget);
    }

    /// Drops the marks, after some roots could not be found.
    pub fn abandon(self, pause: &Pause) {
        give_up(pause, self.sliced);
    }
}
