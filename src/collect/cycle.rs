//! The one driver of a collection: condemn, mark, settle, sweep, and perhaps pack.
//!
//! What differs between `hunkgc.h` and Boehm's interface is in their [`Rules`]. In the process heap, threads and manual
//! blocks are roots under any rules. If some root cannot be found, nothing dies.

use core::sync::atomic::Ordering;

use super::heaps::private::PrivateHeap;
use super::heaps::{AnyHeap, Mode};
use super::pacer::Census;
use super::pack;
use super::pause::{self, Pause, Terms};
use super::progress::Ending;
use super::slices::{self, HeadStart};
use super::sweeper;
use super::visitors::{HoldVisitor, MarkVisitor};
use crate::base::assertions::slow_assert;
use crate::heap::cache::Cache;
use crate::heap::late_sweep::Sweep;
use crate::heap::rest::Tracing;
use crate::heap::store;
use crate::heap::sweep::{Age, Condemned, Swept};
use crate::os::output::{say, say_once};
use crate::roots::{self, Source};
use crate::runtime::options::heap::Move;
use crate::runtime::stop::StopError;
use crate::trace::{Marker, Offsets};

/// A smaller heap is swept in the pause, sooner than a stopped thread could have resumed.
const LEAST_SWEPT_LATE: usize = 16 << 20;

/// What an interface decides about marking, in a slice too. Its methods run with the heap at rest.
pub trait Marking {
    /// Whether to go ahead. Another thread may have forbidden it just before it was stopped.
    fn allow(&self, _pause: &Pause) -> bool {
        true
    }

    /// The only offsets at which a pointer keeps its block, unless a thread holds it. With none, any offset does.
    fn offsets(&self) -> Option<&'static Offsets> {
        None
    }

    /// Visits as many of [`Rules::visit_roots`] as it can with no other effect, for a slice.
    fn visit_roots_early(&self, _pause: &Pause, _marker: &mut Marker) {}
}

/// What it decides about the rest of a collection.
pub trait Rules: Marking {
    /// Whether a pack may follow, for which marking has to note the blocks that cannot move.
    fn may_pack(&self) -> bool {
        false
    }

    /// Whether the program may ask between two collections which blocks the first has marked.
    fn shows_marks(&self) -> bool {
        false
    }

    /// Whether the sweep has to come in the pause.
    fn needs_sweep_in_pause(&self) -> bool {
        self.may_pack()
    }

    /// Visits the roots other than threads and manual blocks. Returns the bytes of those that are ranges.
    fn visit_roots(&self, cycle: &Cycle, marker: &mut Marker) -> usize;

    /// Deals with weak references and finalizers, once all that is reachable is marked. What is still unmarked then dies.
    fn settle(&self, cycle: &Cycle) -> Result<(), StopError>;

    /// The bytes that were kept only for finalizers.
    fn revived(&self) -> usize {
        0
    }

    /// Decides after the sweep whether to pack.
    fn packs(&self, _swept: Swept) -> bool {
        false
    }

    /// Visits the roots that a pack can rewrite.
    fn visit_exact_roots(&self, _pause: &Pause, _marker: &mut Marker) {}
}

/// A collection that is marking.
pub struct Cycle<'a> {
    pub pause: &'a Pause<'a>,
    pub condemned: &'a Condemned<'a>,
    pub visitor: MarkVisitor<'a>,
}

impl Cycle<'_> {
    /// Marks all that `roots` gives to the marker, and all that this reaches.
    pub fn keep(&self, roots: impl FnOnce(&mut Marker)) {
        self.pause.tracer().trace(&self.visitor, roots);
    }
}

/// What a collection did.
#[derive(Clone, Copy, Default)]
pub struct Collected {
    pub swept: Swept,
    /// The bytes given back to the system, if there was a pack.
    pub given_back: Option<usize>,
}

/// Collects a heap, unless that is refused or no longer needed. A failure is reported once.
///
/// With a `pause` target, a collection that the budget asks for leaves its sweep to later allocations, and reports nothing
/// as swept.
pub fn collect(owner: AnyHeap, terms: Terms, rules: &dyn Rules) -> Option<Collected> {
    let collector = owner.collector();
    let work = |pause: &Pause| {
        let is_large = collector.mode() == Mode::Slices || owner.heap().footprint().in_use >= LEAST_SWEPT_LATE;
        let is_late = (is_large || collector.progress.is_marking())
            && !(rules.needs_sweep_in_pause() || collector.barrier.is_checked());
        let collected = match is_late {
            true => mark_for_late_sweep(pause, rules, terms.paced_by.is_some()).map(|()| None)?,
            false => Some(collect_whole(pause, rules)?),
        };
        collector.collections.fetch_add(1, Ordering::Relaxed);
        Ok(collected)
    };
    let sweep = || {
        let is_paced = terms.paced_by.is_some() && collector.mode() == Mode::Slices;
        let swept = (!is_paced).then(|| sweeper::finish(owner)).map(|()| owner.heap().last_swept());
        Collected { swept: swept.unwrap_or_default(), given_back: None }
    };
    let collected = in_pause(owner, terms, rules, work, |collected| collected.unwrap_or_else(sweep));
    collected.inspect(|_| give_back_if_due(owner, terms.paced_by.is_none()))
}

/// Makes the slice that is due in a heap with this `budget`.
pub fn slice(owner: AnyHeap, terms: Terms, rules: &dyn Marking, budget: usize) {
    let work = |pause: &Pause| {
        let roots = |marker: &mut Marker| {
            pause.world().inspect(|world| _ = roots::visit(world, &[Source::Threads], marker, |_| {}));
            rules.visit_roots_early(pause, marker);
        };
        slices::run(pause, budget, rules.offsets(), &roots);
        Ok(())
    };
    in_pause(owner, terms, rules, work, |()| ()).inspect(|()| give_back_if_due(owner, false));
}

/// Gives back the memory that is due. A `pause` target limits its time, unless the program `has_asked` for the collection:
/// that may be the only call that it makes.
fn give_back_if_due(owner: AnyHeap, has_asked: bool) {
    let (heap, collector) = (owner.heap(), owner.collector());
    let limit_ns = collector.target_ns().filter(|_| collector.mode() == Mode::Slices).map(|ns| ns / 4);
    heap.limit_stalls(limit_ns.filter(|_| !has_asked));
    heap.tick_after_collection();
    heap.limit_stalls(limit_ns);
}

fn in_pause<T, U>(
    owner: AnyHeap,
    terms: Terms,
    rules: &dyn Marking,
    work: impl FnOnce(&Pause) -> Result<T, StopError>,
    after: impl FnOnce(T) -> U,
) -> Option<U> {
    let counted = |pause: &Pause| {
        rules.allow(pause).then_some(()).ok_or(StopError::NotNeeded)?;
        work(pause).inspect(|_| owner.collector().pauses.add(pause.elapsed_ns()))
    };
    match pause::pause_then(owner, Terms { uses_marks: true, ..terms }, counted, |outcome| outcome.map(after)).flatten()
    {
        Ok(collected) => return Some(collected),
        Err(StopError::NotNeeded | StopError::InsideAllocator) => {}
        Err(error) => {
            if !matches!(error, StopError::Inhibited) {
                complain(error);
            }
            owner.collector().pacer.postpone(owner.heap().allocated());
        }
    }
    None
}

/// Marks and settles, with the help of earlier slices if it `resumes`. The sweep comes after the pause.
fn mark_for_late_sweep(pause: &Pause, rules: &dyn Rules, resumes: bool) -> Result<(), StopError> {
    pause.owner().collector().barrier.forget_all();
    let mut head_start = resumes.then(|| HeadStart::take(pause)).flatten();
    let (tracing, age) = match &head_start {
        Some(head_start) => (pause.begin_tracing(), head_start.age()),
        None => (start_afresh(pause), Age::Any),
    };
    let outcome = mark_and_settle(pause, &tracing.condemn_in_place(age), rules, head_start.as_mut());
    let census = outcome.inspect_err(|_| slices::give_up(pause))?;
    let ending = match head_start {
        Some(head_start) => head_start.end(pause, census, rules.shows_marks()),
        None => {
            pause.owner().collector().progress.note_marking(pause.elapsed_ns());
            let keeps_marks = slices::track_for_young(pause).is_some() || rules.shows_marks();
            // These are counted now, since the sweep would have to open a descriptor while the program runs.
            let survivors = pause.pages().filter(|page| page.is_large() && page.is_traced() && page.marked(0) != 0);
            let untouched_leaves = sweeper::untouched_leaves(&pause.tracer().pagemap, survivors);
            Ending { untouched_leaves, ..Ending::new(Sweep { age, keeps_marks, retires: false }, census) }
        }
    };
    sweeper::begin(pause.owner(), &pause.begin_tracing(), ending);
    Ok(())
}

fn start_afresh<'a>(pause: &Pause<'a>) -> Tracing<'a> {
    pause.stop_tracking();
    pause.owner().collector().progress.note_fresh_start();
    let tracing = pause.begin_tracing();
    tracing.clear_marks();
    slow_assert!(tracing.are_marks_clear());
    tracing
}

fn collect_whole(pause: &Pause, rules: &dyn Rules) -> Result<Collected, StopError> {
    let (heap, collector) = (pause.owner().heap(), pause.owner().collector());
    collector.barrier.forget_new_blocks(heap);
    pause.drop_marks();
    collector.progress.note_fresh_start();
    let committed = heap.footprint().committed();
    let mut condemned = pause.begin_tracing().condemn_all();
    let outcome = run(pause, &mut condemned, rules);
    let has_packed = outcome.is_ok_and(|(_, _, has_packed)| has_packed);
    // Memory that went back would read as zero, which is far less likely to be noticed than what spoils it.
    let gives_back = has_packed && collector.options.moves() != Move::Always;
    let mut inside_pages = 0;
    condemned.finish(|page| inside_pages += if gives_back { heap.give_back_inside(page) } else { 0 });
    slow_assert!(pause.verify().inspect_err(|broken| say!("{broken}")).is_ok());
    let (swept, census, _) = outcome?;
    let given_back = has_packed.then(|| {
        if gives_back {
            heap.give_back_free_pages();
        }
        collector.packs.fetch_add(1, Ordering::Relaxed);
        inside_pages + committed.saturating_sub(heap.footprint().committed())
    });
    collector.pacer.record(census);
    collector.progress.note_marking(pause.elapsed_ns());
    if collector.barrier.is_checked() {
        collector.barrier.begin_check(pause.tracer(), &pause.begin_tracing());
    }
    Ok(Collected { swept, given_back })
}

/// Collects the innermost road of a heap, and moves what survives into `heir`.
pub(super) fn collect_road(private: &'static PrivateHeap, heir: &Cache, rules: &dyn Rules) {
    let outcome = pause::pause(AnyHeap::Private(private), Terms::default(), |pause| {
        let mut condemned = pause.tracer().rest().begin_tracing([heir]).condemn_road(private.road(), heir);
        let outcome = run(pause, &mut condemned, rules);
        condemned.finish(|_| {});
        outcome.map(drop)
    });
    outcome.flatten().unwrap_or_else(complain);
}

/// Marks, settles, sweeps and packs the condemned pages. Also returns whether it packed.
fn run(pause: &Pause, condemned: &mut Condemned, rules: &dyn Rules) -> Result<(Swept, Census, bool), StopError> {
    let census = mark_and_settle(pause, condemned, rules, None)?;
    let swept = condemned.sweep();
    let census = census.with(swept, sweeper::untouched_leaves(&pause.tracer().pagemap, condemned.pages()));
    let packs = rules.packs(swept);
    if packs {
        pack::pack(pause, condemned, &|marker| rules.visit_exact_roots(pause, marker));
    }
    Ok((swept, census, packs))
}

fn mark_and_settle(
    pause: &Pause,
    condemned: &Condemned,
    rules: &dyn Rules,
    head_start: Option<&mut HeadStart>,
) -> Result<Census, StopError> {
    let visitor = MarkVisitor::new(pause.tracer(), rules.may_pack()).at_offsets(rules.offsets());
    let (cycle, is_resumed) = (Cycle { pause, condemned, visitor }, head_start.is_some());
    let census = mark(&cycle, rules, head_start);
    pause.tracer().check()?;
    slow_assert!(!is_resumed || has_missed_nothing(&cycle, rules), "a write between two slices went unseen");
    if condemned.is_whole_heap() {
        pause.owner().collector().barrier.end_check(pause.tracer(), pause.world());
    }
    rules.settle(&cycle)?;
    Ok(Census { untouched: pause.tracer().untouched(), revived: rules.revived(), ..census })
}

/// Whether scanning all static data, every manual block and every marked one again marks no more.
fn has_missed_nothing(cycle: &Cycle, rules: &dyn Rules) -> bool {
    let count = || cycle.condemned.pages().map(|page| page.marked_blocks().count()).sum::<usize>();
    let before = count();
    let progress = &cycle.pause.owner().collector().progress;
    let writes = progress.lock().writes.take();
    cycle.keep(|marker| {
        rules.visit_roots_early(cycle.pause, marker);
        cycle.pause.manual_roots().filter(|page| !page.holds_guests()).for_each(|page| marker.add_page(page));
        cycle.pause.tracer().rescan(marker);
    });
    progress.lock().writes = writes;
    count() == before
}

/// Marks all that the roots reach, and returns what the roots amount to.
fn mark(cycle: &Cycle, rules: &dyn Rules, head_start: Option<&mut HeadStart>) -> Census {
    let (pause, mut census) = (cycle.pause, Census::default());
    let visit_threads = |world, marker: &mut Marker| roots::visit(world, &[Source::Threads], marker, |_| {});
    // A thread keeps a block by a pointer at any offset, and one trace has one rule. So threads get a pass of their own.
    let threads_go_first = rules.offsets().is_some();
    if let Some(world) = pause.world().filter(|_| threads_go_first) {
        pause.tracer().trace(&HoldVisitor, |marker| census.stacks = visit_threads(world, marker));
    }
    cycle.keep(|marker| {
        let has_head_start = head_start.map(|head_start| head_start.add_to(marker)).is_some();
        if let Some(world) = pause.world() {
            if threads_go_first {
                for page in cycle.condemned.pages() {
                    page.held_blocks().for_each(|block| _ = marker.mark(block.address()));
                    page.forget_held();
                }
            } else {
                census.stacks = visit_threads(world, marker);
            }
            census.threads = world.threads().count();
        }
        census.ranges = rules.visit_roots(cycle, marker);
        if has_head_start {
            // Counting the blocks would take too long for this stop.
            return census.scanned = pause.world().map_or(0, |_| store::manual_bytes());
        }
        for page in pause.manual_roots() {
            if !page.holds_guests() {
                marker.add_page(page);
            }
            census.scanned += page.live_bytes();
        }
    });
    census
}

/// Says, once, why collections are not happening.
fn complain(error: StopError) {
    say_once!("cannot find all roots, because {error}; nothing is collected while that lasts");
}
