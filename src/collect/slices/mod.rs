//! Marking in slices, each a short pause, for a heap with a `pause` target.
//!
//! The slices mark ahead of the stop that decides what dies. That stop is an ordinary collection, except that it starts
//! with their marks and rescans what has been written. A young collection is the same, but starts with the marks of the
//! last collection too. Whenever the writes are in doubt, all marks are dropped.

mod thread;

use super::heaps::AnyHeap;
use super::pacer::Census;
use super::pause::Pause;
use super::progress::writes::{Then, Writes};
use super::progress::{Ending, Phase, Sliced, YOUNG_IS_RUNNING, young};
use super::sweeper;
use super::visitors::MarkVisitor;
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::heap::late_sweep::Sweep;
use crate::heap::page::Note;
use crate::heap::store::space::CHUNK;
use crate::heap::sweep::Age;
use crate::os::kernel::time;
use crate::os::output::say_once;
use crate::trace::parallel::pool;
use crate::trace::{Backlog, Marker, Offsets, block_with_callback};

/// A slice looks at the clock after this much of the heap. Less costs more system calls.
const STEP: usize = 2 * CHUNK;
/// A young collection that needs more rounds than this has many survivors, and tracks their pages too.
const ROUNDS_THAT_SPARE: u32 = 2;

/// Makes one slice. `roots` gives the marker as many of the roots as it can.
pub(super) fn run(pause: &Pause, budget: usize, offsets: Option<&'static Offsets>, roots: &dyn Fn(&mut Marker)) {
    let (owner, progress) = (pause.owner(), &pause.owner().collector().progress);
    // The slice takes this thread's claims back. Making them again must not bring the next one on.
    let with_claims = owner.spent() + owner.existing_cache().map_or(0, |cache| cache.unreported());
    let Some(mut sliced) = progress.take().or_else(|| start(pause, budget)) else { return };
    sliced.offsets = offsets;
    let (deadline_ns, start_ns) = (time::now_ns() + sliced.slice_ns, time::thread_ns());
    let has_thread = matches!(owner, AnyHeap::Process) && pool::has_helper();
    let outcome = cover(pause, &sliced).and_then(|()| match sliced.phase {
        Phase::Prepare { from, clears } => prepare(pause, &mut sliced, from, clears, deadline_ns),
        Phase::Ready => Ok(()),
        _ => mark(pause, &mut sliced, deadline_ns, has_thread, roots),
    });
    if outcome.is_err() {
        return give_up(pause);
    }
    sliced.spent_ns += pause.elapsed_ns();
    sliced.processor_ns += time::thread_ns().saturating_sub(start_ns);
    if sliced.age == Age::Young && sliced.phase != Phase::Ready && !may_pay(pause, &sliced) {
        // Its marks are of no more use, and the next collection of the whole heap clears them.
        return sweeper::release(owner, &mut progress.lock());
    }
    let interval = progress.pace(&mut sliced, with_claims) + with_claims.saturating_sub(owner.spent());
    owner.existing_cache().inspect(|cache| owner.heap().ask_for_report(cache, interval));
    if has_thread && sliced.backlog.has_work_for_thread() {
        pause.begin_tracing().share_marks();
        pool::send_on_errand(thread::run);
    }
    progress.lock().sliced = Some(sliced);
}

fn may_pay(pause: &Pause, young: &Sliced) -> bool {
    let (collector, is_by_kernel) = (pause.owner().collector(), is_by_kernel(pause));
    let (last, account) = (collector.pacer.last(), collector.progress.lock().account);
    account.may_pay(young::interval(last, is_by_kernel), young.cost_ns(), last, collector.progress.marking_ns())
}

fn start(pause: &Pause, budget: usize) -> Option<Box<Sliced>> {
    let (owner, collector) = (pause.owner(), pause.owner().collector());
    let (progress, target_ns, spent) = (&collector.progress, collector.target_ns()?, owner.spent());
    // A barrier that has been declared meanwhile takes over from the kernel.
    let suits = |writes: &Writes| writes.is_usable() && writes.are_from_kernel() == collector.barrier.cards().is_none();
    if progress.lock().writes.as_ref().is_some_and(|writes| !suits(writes)) {
        pause.drop_marks();
    }
    open_writes(pause)?;
    let (phase, young) = match progress.age_due(spent, budget) {
        Age::Young => (Phase::Roots, Some(young::interval(collector.pacer.last(), is_by_kernel(pause)) / 2)),
        Age::Any => {
            progress.lock().writes.iter_mut().for_each(Writes::forget_statics);
            let from = owner.heap().directory.span().start;
            (Phase::Prepare { from, clears: pause.begin_tracing().begin_lasting() }, None)
        }
    };
    progress.plan_young(young.map(|_| YOUNG_IS_RUNNING));
    let sliced = fallible::try_box(progress.new_sliced(phase, young, target_ns, spent, budget));
    sliced.or_else(|| {
        give_up(pause);
        None
    })
}

/// Sees to it that the heap has a source of writes.
fn open_writes(pause: &Pause) -> Option<()> {
    let collector = pause.owner().collector();
    let writes = &mut collector.progress.lock().writes;
    if writes.is_none() {
        let opened = Writes::open(pause.owner().heap(), collector.barrier.cards()).inspect_err(|&error| {
            collector.progress.note_failure();
            if !matches!(error.0, libc::EMFILE | libc::ENFILE | libc::ENOMEM) {
                collector.progress.is_refused.set(true);
                complain(error);
            }
        });
        *writes = Some(opened.ok()?);
    }
    Some(())
}

fn complain(error: Errno) {
    let cause = if error == Errno::INVALID { "needs Linux 6.7" } else { "needs userfaultfd, which is refused here" };
    say_once!("short pauses are off: tracking writes {cause}; each collection stops the program once");
}

/// Drops the marks, and has the next collection made in one stop.
pub(super) fn give_up(pause: &Pause) {
    pause.owner().collector().progress.note_failure();
    pause.drop_marks();
}

fn with_writes<T>(pause: &Pause, work: impl FnOnce(&Writes) -> Result<T, Errno>) -> Result<T, Errno> {
    pause.owner().collector().progress.lock().writes.as_ref().map_or(Err(Errno::INVALID), work)
}

fn is_by_kernel(pause: &Pause) -> bool {
    with_writes(pause, |writes| Ok(writes.are_from_kernel())) == Ok(true)
}

/// Readies the source of writes for this pause, unless the collection cannot go on.
fn cover(pause: &Pause, sliced: &Sliced) -> Result<(), Errno> {
    if sliced.is_broken { Err(Errno::NO_MEMORY) } else { with_writes(pause, |it| it.cover(pause.owner().heap())) }
}

fn report(pause: &Pause, span: Span, then: Then, each: impl FnMut(Span)) -> Result<usize, Errno> {
    with_writes(pause, |writes| writes.report(pause.owner().heap(), &pause.tracer().pagemap, span, then, each))
}

/// Adds the written parts of `span` to the `backlog`. Returns the bytes that it has protected.
fn add_written(pause: &Pause, span: Span, then: Then, backlog: &mut Backlog) -> Result<usize, Errno> {
    let (mut add, mut is_whole) = (backlog.adding_written(&pause.owner().heap().directory), true);
    let protected = report(pause, span, then, |written| is_whole &= add(written).is_some())?;
    is_whole.then_some(protected).ok_or(Errno::NO_MEMORY)
}

fn add_manual(pause: &Pause, backlog: &mut Backlog) -> Result<(), Errno> {
    let mut manual = pause.owner().heap().directory.manual_runs().take_while(|_| pause.world().is_some());
    manual.try_for_each(|page| backlog.add_page(page)).ok_or(Errno::NO_MEMORY)
}

/// The step of the heap that starts at `from`, unless that is its end. It does not end inside a block with a callback,
/// which would then be traced once for each step.
fn step_at(pause: &Pause, from: Address) -> Option<Span> {
    let directory = &pause.owner().heap().directory;
    let end = block_with_callback(directory, from + (STEP - 1)).map_or(from + STEP, |block| block.page.span().end);
    Some(Span::new(from, end).within(directory.span())).filter(|step| !step.is_empty())
}

fn prepare(pause: &Pause, sliced: &mut Sliced, mut from: Address, clears: bool, deadline_ns: u64) -> Result<(), Errno> {
    let tracing = pause.begin_tracing();
    while let Some(step) = step_at(pause, from) {
        clears.then(|| tracing.clear_marks_in(step));
        report(pause, step, Then::Track, |_| {})?;
        from = step.end;
        if time::now_ns() >= deadline_ns {
            sliced.phase = Phase::Prepare { from, clears };
            return Ok(());
        }
    }
    sliced.phase = Phase::Roots;
    Ok(())
}

fn mark(
    pause: &Pause,
    sliced: &mut Sliced,
    deadline_ns: u64,
    has_thread: bool,
    roots: &dyn Fn(&mut Marker),
) -> Result<(), Errno> {
    let (_tracing, tracer, mut backlog) = (pause.begin_tracing(), pause.tracer(), core::mem::take(&mut sliced.backlog));
    let visitor = MarkVisitor::new(tracer, false).at_offsets(sliced.offsets);
    let then = if sliced.age == Age::Young && sliced.rounds < ROUNDS_THAT_SPARE { Then::TrackOld } else { Then::Track };
    let (start_ns, mut searching_ns, mut outcome) = (time::now_ns(), 0, Ok(false));
    let mut work = |marker: &mut Marker, backlog: &mut Backlog| {
        if sliced.phase == Phase::Roots {
            roots(marker);
            if sliced.is_first_round() || !is_by_kernel(pause) {
                add_manual(pause, backlog)?;
            }
            let start = tracer.heap.directory.span().start;
            sliced.phase = if sliced.is_first_round() { Phase::Drain } else { Phase::Rescan(start) };
        }
        // Only a pause can look for writes, so with a thread for the rest of the work, that comes first.
        while let Phase::Rescan(from) = sliced.phase {
            let before_ns = (has_thread || marker.catch_up(backlog)).then(time::now_ns);
            let Some(before_ns) =
                before_ns.filter(|&now_ns| now_ns < deadline_ns || from == tracer.heap.directory.span().start)
            else {
                return Ok(false);
            };
            let step = step_at(pause, from);
            sliced.protected += step.map_or(Ok(0), |step| add_written(pause, step, then, backlog))?;
            sliced.phase = step.map_or(Phase::Drain, |step| Phase::Rescan(step.end));
            searching_ns += time::now_ns() - before_ns;
        }
        Ok(marker.catch_up(backlog))
    };
    let traced = tracer.trace_until(deadline_ns, &visitor, &mut backlog, |marker, it| outcome = work(marker, it));
    sliced.backlog = backlog;
    sliced.untouched += if sliced.is_first_round() { tracer.untouched() } else { 0 };
    sliced.round_ns += time::now_ns() - start_ns - searching_ns;
    if traced.ok_or(Errno::NO_MEMORY).and(outcome)? {
        sliced.end_round();
    }
    Ok(())
}

/// Starts to track writes to a heap whose live blocks have all been marked in this pause, if a young collection could come next.
pub(super) fn track_for_young(pause: &Pause) -> Option<()> {
    let (heap, collector) = (pause.owner().heap(), pause.owner().collector());
    collector.progress.wants_slices(collector.target_ns()).then(|| open_writes(pause))??;
    let covered = with_writes(pause, |writes| writes.cover(heap));
    let tracked = covered.and_then(|()| report(pause, heap.directory.span(), Then::Track, |_| {}));
    tracked.inspect_err(|_| sweeper::release(pause.owner(), &mut collector.progress.lock())).ok().map(drop)
}

/// Marks that slices have made, with all that has been written since in their backlog.
pub(super) struct HeadStart {
    sliced: Box<Sliced>,
    is_by_kernel: bool,
    /// The thread's processor time when it took over.
    start_ns: u64,
}

impl HeadStart {
    /// Takes over from the slices, if they have left marks that can be trusted.
    pub fn take(pause: &Pause) -> Option<HeadStart> {
        let (mut sliced, is_by_kernel) = (pause.owner().collector().progress.take()?, is_by_kernel(pause));
        let start_ns = time::thread_ns();
        let has_begun = !matches!(sliced.phase, Phase::Prepare { .. });
        if !has_begun || cover(pause, &sliced).and_then(|()| complete(pause, &mut sliced, is_by_kernel)).is_err() {
            give_up(pause);
            return None;
        }
        pause.tracer().is_resumed.set(true);
        Some(HeadStart { sliced, is_by_kernel, start_ns })
    }

    pub fn age(&self) -> Age {
        self.sliced.age
    }

    /// Gives a marker all that is left to do, with the manual blocks, but without the other roots.
    pub fn add_to(&mut self, marker: &mut Marker) {
        // Waking helpers would take longer than the work should.
        if self.sliced.phase == Phase::Ready {
            marker.work_alone();
        }
        // A program with a barrier answers for all that its callbacks read.
        if self.is_by_kernel {
            marker.add_blocks_with_callbacks();
        }
        marker.catch_up(&mut self.sliced.backlog);
    }

    /// Plans the sweep, now that the marking has ended and found these roots. If the program is shown the marks, they stay.
    pub fn end(self, pause: &Pause, census: Census, shows_marks: bool) -> Ending {
        let (sliced, collector, spent) = (self.sliced, pause.owner().collector(), pause.owner().spent());
        let is_young = sliced.age == Age::Young;
        if !is_young {
            collector.progress.note_thread(&sliced, spent);
            collector.progress.note_marking(sliced.spent_ns + pause.elapsed_ns());
        }
        let awaits_young = is_young || collector.progress.wants_slices(collector.target_ns());
        let plan =
            Sweep { age: sliced.age, keeps_marks: awaits_young || shows_marks, retires: is_young && self.is_by_kernel };
        Ending {
            was_sliced: true,
            is_abandoned: !awaits_young,
            during_marking: spent.saturating_sub(sliced.started_at),
            cost_ns: sliced.cost_ns() + time::thread_ns().saturating_sub(self.start_ns),
            ..Ending::new(plan, Census { untouched: sliced.untouched, ..census })
        }
    }
}

/// Adds to the backlog all that its marks do not account for.
fn complete(pause: &Pause, sliced: &mut Sliced, is_by_kernel: bool) -> Result<(), Errno> {
    let directory = &pause.owner().heap().directory;
    sliced.backlog.retry_unreadable().ok_or(Errno::NO_MEMORY)?;
    add_written(pause, directory.span(), Then::Leave, &mut sliced.backlog)?;
    if !is_by_kernel || (sliced.is_first_round() && sliced.phase == Phase::Roots) {
        add_manual(pause, &mut sliced.backlog)?;
    }
    // Before Linux 6.13, pages that `mremap` moves stay protected in their new place.
    let runs = directory.runs_starting_in(directory.span()).take_while(|_| is_by_kernel);
    let mut remapped = runs.filter(|page| page.has(Note::Remapped)).map(|page| page.span());
    remapped.try_for_each(sliced.backlog.adding_written(directory)).ok_or(Errno::NO_MEMORY)
}
