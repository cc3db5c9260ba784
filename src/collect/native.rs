//! The rules of `hunkgc.h`: which roots count, what becomes of weak references and finalizers, and the budget.

use crate::base::relaxed::Relaxed;
use core::cell::Cell;

use super::attached::{Attachments, Scope};
use super::cycle::{Cycle, Marking, Rules};
use super::inhibit;
use super::pacer::Census;
use super::pause::Pause;
use super::visitors::{self, MarkVisitor};
use crate::base::address::Address;
use crate::heap::page::block::Block;
use crate::heap::page::{Page, marks};
use crate::heap::sweep::{Age, Condemned, Swept};
use crate::roots::registered::Callback;
use crate::roots::{self, Label, Source};
use crate::runtime::stop::StopError;
use crate::trace::{Marker, Thoroughness};

/// The most that costly roots add to a budget. They may be addresses that the program has only reserved.
const MOST_FOR_ROOTS: usize = 64 << 20;
/// Stopping, scanning and resuming a thread takes about as long as marking this much.
const THREAD_COST: usize = 32 << 10;
/// Ranges are read in order and few of their words are pointers, so they are this much quicker than blocks.
const RANGE_SPEEDUP: usize = 8;

/// How much may be allocated after a collection: as much as it traced, so that the cost for each byte is constant.
///
/// A small heap gets more, up to the `allowance`, to spread the fixed cost of a collection. It stays in proportion, though.
#[inline]
pub fn budget(last: Census, allowance: usize) -> usize {
    let roots = (last.ranges / RANGE_SPEEDUP + last.threads * THREAD_COST).min(MOST_FOR_ROOTS);
    // What was kept only for finalizers will probably be gone. In full, it would add to the budget at every collection.
    let traced = (last.marking() + last.leaves).saturating_sub(last.revived / 2) + roots;
    traced.max(allowance.min(traced + allowance / 3 * last.threads.max(1)))
}

/// Decides after the sweep whether to pack.
pub type PackIf<'a> = &'a dyn Fn(Swept) -> bool;

pub struct Native<'a> {
    pack_if: Option<PackIf<'a>>,
    roots: ExactRoots,
    /// The arguments and results of the call that collects.
    kept: &'a [Address],
    has_made_due: Cell<bool>,
    revived: Cell<usize>,
}

enum ExactRoots {
    /// The heap's root callbacks.
    OfHeap,
    /// What the program keeps of a road that it leaves.
    OfRoad(Option<Callback>),
}

impl<'a> Native<'a> {
    pub fn for_heap(pack_if: Option<PackIf<'a>>) -> Native<'a> {
        Native { pack_if, roots: ExactRoots::OfHeap, kept: &[], has_made_due: false.into(), revived: 0.into() }
    }

    pub fn for_road(keep: Option<Callback>, may_move: bool) -> Native<'a> {
        let pack_if: PackIf = &|swept| swept.live > 0;
        Native { roots: ExactRoots::OfRoad(keep), ..Native::for_heap(may_move.then_some(pack_if)) }
    }

    /// Keeps these blocks too, in a collection that does not pack.
    pub fn keeping(self, kept: &'a [Address]) -> Native<'a> {
        Native { kept, ..self }
    }

    /// Whether the collection has added to the finalizers that are due.
    pub fn has_made_finalizers_due(&self) -> bool {
        self.has_made_due.get()
    }
}

impl Marking for Native<'_> {
    fn allow(&self, pause: &Pause) -> bool {
        pause.world().is_none() || !inhibit::is_on(pause.has_held_off_inhibitors())
    }

    fn visit_roots_early(&self, pause: &Pause, marker: &mut Marker) {
        visit_ranges(pause, marker);
        self.visit_exact_roots(pause, marker);
        let (tracer, attachments) = (pause.tracer(), pause.attachments());
        MarkVisitor::new(tracer, false).keep_pinned(marker, &attachments, Scope::Table);
    }
}

impl Rules for Native<'_> {
    fn may_pack(&self) -> bool {
        self.pack_if.is_some()
    }

    fn visit_roots(&self, cycle: &Cycle, marker: &mut Marker) -> usize {
        let (attachments, bytes) = (cycle.pause.attachments(), visit_ranges(cycle.pause, marker));
        self.visit_exact_roots(cycle.pause, marker);
        self.kept.iter().for_each(|&address| cycle.visitor.keep(marker, address));
        cycle.visitor.keep_pinned(marker, &attachments, attachments.scope(cycle.condemned));
        bytes.saturating_add(attachments.bytes())
    }

    fn settle(&self, cycle: &Cycle) -> Result<(), StopError> {
        let (tracer, mut attachments) = (cycle.pause.tracer(), cycle.pause.attachments_mut());
        let (scope, exact_roots) =
            (attachments.scope(cycle.condemned), |marker: &mut Marker| self.visit_exact_roots(cycle.pause, marker));
        cycle.visitor.keep_weak_values(tracer, &attachments, scope);
        tracer.check()?;
        attachments.weaks.clear_dead_keys(&tracer.heap.directory, scope);
        visitors::clear_weak_slots(tracer, cycle.condemned.pages(), &exact_roots, &|block| !block.survives());
        let (collector, dying) = (cycle.pause.owner().collector(), attachments.finalizers.make_dying_due(scope));
        if dying.any {
            self.revived.set(revive_due(cycle, &attachments, scope));
            self.has_made_due.set(dying.any_new);
            collector.has_due.set(true);
        }
        cycle.pause.reshape_attachments(|| attachments.forget_dead(&tracer.heap.directory, scope));
        if cycle.condemned.is_whole_heap() && cycle.condemned.age() == Age::Any {
            attachments.note_collection();
            collector.pacer.count_malloc(!attachments.finalizers.is_empty());
        }
        Ok(())
    }

    fn revived(&self) -> usize {
        self.revived.get()
    }

    fn packs(&self, swept: Swept) -> bool {
        self.pack_if.is_some_and(|pays| pays(swept))
    }

    fn visit_exact_roots(&self, pause: &Pause, marker: &mut Marker) {
        match self.roots {
            ExactRoots::OfHeap => pause.visit_callbacks(marker),
            ExactRoots::OfRoad(keep) => keep.map_or((), |keep| keep.call(marker)),
        }
    }
}

/// Visits the static data and the registered ranges, for the process heap. Returns their bytes.
fn visit_ranges(pause: &Pause, marker: &mut Marker) -> usize {
    let (Some(world), mut bytes) = (pause.world(), 0usize) else { return 0 };
    let outcome = roots::for_each(world, &[Source::Statics, Source::Registered], |root| {
        if root.label == Label::Static {
            pause.add_static(marker, root.span)
        } else {
            root.visit(marker)
        }
        bytes = bytes.saturating_add(root.span.len());
    });
    outcome.inspect_err(|&error| pause.tracer().fail(error)).map_or(0, |_| bytes)
}

/// Keeps the blocks whose finalizers are due, with all that they reach. Returns the bytes of those.
fn revive_due(cycle: &Cycle, attachments: &Attachments, scope: Scope) -> usize {
    let (tracer, unreachable) = (cycle.pause.tracer(), Unreachable::of(cycle.condemned));
    let visitor = cycle.visitor.with_ephemerons(attachments);
    let keep_due = |marker: &mut Marker| {
        attachments.finalizers.for_each_dying(scope, |block| visitor.keep(marker, block.address()))
    };
    if tracer.trace(&visitor, keep_due) == Thoroughness::Rescanned {
        visitor.keep_weak_values(tracer, attachments, scope);
    }
    let was_unreachable = |block: Block| unreachable.as_ref().is_some_and(|it| it.has(block));
    let has_died = |block: Block| !block.survives() || was_unreachable(block);
    visitors::clear_weak_slots(tracer, cycle.condemned.pages(), &|_| {}, &has_died);
    let Some(unreachable) = unreachable else {
        // Young collections would call the callbacks of these blocks after their finalizers.
        cycle.pause.owner().collector().progress.note_failure();
        return 0;
    };
    let mut bytes = 0;
    for page in cycle.condemned.pages_at_risk() {
        for (word, revived) in unreachable.revived_in(page) {
            bytes += revived.count_ones() as usize * page.block_size();
            cycle.condemned.is_swept_late().then(|| page.keep_young(word, revived));
        }
    }
    bytes
}

/// The blocks that were not marked before any was kept for a finalizer. To a weak slot they are all dead.
struct Unreachable(Vec<u64>, Age);

impl Unreachable {
    /// Short of memory there is none, and a dying block's weak slot to another dying block then stays as it is.
    fn of(condemned: &Condemned) -> Option<Unreachable> {
        let mut words = Vec::new();
        words.try_reserve_exact(marks::number_words(condemned.pages_at_risk())).ok()?;
        condemned.pages_at_risk().for_each(|page| words.extend((0..page.words()).map(|word| page.unmarked(word))));
        Some(Unreachable(words, condemned.age()))
    }

    fn has(&self, block: Block) -> bool {
        self.1.is_at_risk(block.page) && self.0[block.number() / 64] & block.bit() != 0
    }

    /// Each bitmap word in which some of those have been marked since, with their bits.
    fn revived_in(&self, page: &Page) -> impl Iterator<Item = (usize, u64)> {
        let revived = (0..page.words()).map(|word| (word, self.0[page.first_word() + word] ^ page.unmarked(word)));
        revived.filter(|&(_, bits)| bits != 0)
    }
}
