//! When a collection is due.
//!
//! The pacer remembers what the last collection found, and what has happened since. A set of rules turns that [`Census`]
//! into a *budget* by a formula of its own: the bytes that may be allocated before the next collection.

use core::sync::atomic::{AtomicUsize, Ordering};

use crate::base::relaxed::Relaxed;
use crate::heap::store;
use crate::heap::sweep::Swept;
use crate::os::kernel::pagemap;
use crate::runtime::options;

/// After a collection that could not be made, the next try waits for this much more allocation, or for this share of
/// what has been allocated already. Sooner wastes time on stops that fail; later wastes memory once they work again.
const LEAST_POSTPONEMENT: usize = 4 << 20;
const POSTPONED_SHARE: usize = 4;
/// More than any budget, and little enough for sums not to overflow.
const MOST_OUTSIDE: usize = 1 << 56;
const UNCOUNTED: usize = usize::MAX;

/// What a collection had to look at.
#[derive(Clone, Copy, Default)]
pub struct Census {
    /// The touched bytes of surviving blocks that may hold pointers, manual ones included.
    pub scanned: usize,
    /// The touched bytes of the other survivors.
    pub leaves: usize,
    /// The rest of the survivors, which takes no memory and next to no time.
    pub untouched: usize,
    /// What finding and scanning the stacks took, as the bytes that could have been marked.
    pub stacks: usize,
    /// The bytes of static data, of registered ranges and of the tables of attachments.
    pub ranges: usize,
    pub threads: usize,
    /// The part of the survivors that was kept only for finalizers.
    pub revived: usize,
}

impl Census {
    /// Adds the survivors of a sweep to the manual blocks. So far `untouched` has only the bytes that a marker has skipped.
    pub(super) fn with(self, swept: Swept, untouched_leaves: usize) -> Census {
        let scanned = (self.scanned + swept.live - swept.leaves).saturating_sub(self.untouched);
        let untouched_leaves = untouched_leaves.min(swept.leaves);
        Census {
            scanned,
            leaves: swept.leaves - untouched_leaves,
            untouched: self.untouched + untouched_leaves,
            ..self
        }
    }

    /// Leaves out `bytes` of the survivors, which may have died while they were being marked; but at most a quarter.
    pub(super) fn without(self, bytes: usize) -> Census {
        let touched = (self.scanned + self.leaves).max(1);
        let less = |part: usize| part - (part as u128 * bytes.min(touched / 4) as u128 / touched as u128) as usize;
        Census { scanned: less(self.scanned), leaves: less(self.leaves), ..self }
    }

    pub fn live(self) -> usize {
        self.scanned + self.leaves + self.untouched
    }

    /// The time that marking took, in bytes, leaving aside ranges and threads.
    pub fn marking(self) -> usize {
        self.scanned + self.stacks + self.untouched / pagemap::SPEEDUP
    }
}

pub struct Pacer {
    /// The fields of the last census, in order.
    last: [AtomicUsize; 7],
    /// Taken outside the heap since then, by what only a collection gives back.
    outside: AtomicUsize,
    /// In a heap with finalizers, which may free `malloc` blocks: the least memory that those have had since then.
    malloc_floor: AtomicUsize,
    /// `malloc` blocks are roots, and so part of a census.
    scans_malloc: bool,
    /// No collection is due until this much has been allocated.
    postponed_to: AtomicUsize,
    /// Chances to collect, while `collect_every` is set.
    chances: AtomicUsize,
}

impl Pacer {
    pub(super) const fn new(scans_malloc: bool) -> Pacer {
        const fn zero() -> AtomicUsize {
            AtomicUsize::new(0)
        }
        Pacer {
            last: [const { zero() }; _],
            outside: zero(),
            malloc_floor: AtomicUsize::new(UNCOUNTED),
            scans_malloc,
            postponed_to: zero(),
            chances: zero(),
        }
    }

    #[inline]
    pub fn last(&self) -> Census {
        let [scanned, leaves, untouched, stacks, ranges, threads, revived] = self.last.each_ref().map(Relaxed::get);
        Census { scanned, leaves, untouched, stacks, ranges, threads, revived }
    }

    /// Starts a new period, after a collection.
    pub(super) fn record(&self, census: Census) {
        self.revise(census);
        self.outside.set(0);
        if self.malloc_floor.get() != UNCOUNTED {
            self.malloc_floor.set(store::manual_bytes());
        }
        self.postponed_to.set(0);
    }

    /// Replaces the census, in the same period.
    pub(super) fn revise(&self, Census { scanned, leaves, untouched, stacks, ranges, threads, revived }: Census) {
        self.last
            .iter()
            .zip([scanned, leaves, untouched, stacks, ranges, threads, revived])
            .for_each(|(field, value)| field.set(value));
    }

    /// Puts the next try off, after a collection that could not be made. Failures do not add up.
    pub(super) fn postpone(&self, allocated: usize) {
        let spent = allocated + self.outside();
        self.postponed_to.set(spent + LEAST_POSTPONEMENT.max(spent / POSTPONED_SHARE));
    }

    /// Ends a postponement whose cause has gone.
    pub(super) fn resume(&self) {
        self.postponed_to.set(0);
    }

    /// Counts memory outside the heap as allocated.
    pub fn count_outside(&self, bytes: usize) {
        self.outside.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Like [`Pacer::count_outside`], for any number. What is given back cancels only this period's growth.
    pub(super) fn account(&self, bytes: isize) {
        let changed = |outside: usize| Some(outside.saturating_add_signed(bytes).min(MOST_OUTSIDE));
        let _ = self.outside.fetch_update(Ordering::Relaxed, Ordering::Relaxed, changed);
    }

    /// Says whether the growth of `malloc` memory counts as allocated.
    #[inline]
    pub(super) fn count_malloc(&self, is_on: bool) {
        if is_on == (self.malloc_floor.get() == UNCOUNTED) {
            self.malloc_floor.set(if is_on { store::manual_bytes() } else { UNCOUNTED });
        }
    }

    #[inline]
    fn malloc_growth(&self) -> usize {
        let floor = self.malloc_floor.get();
        if floor == UNCOUNTED {
            return 0;
        }
        let now = store::manual_bytes();
        if now < floor {
            self.malloc_floor.set(now);
            // The census came before the finalizers. What they free would otherwise add to each budget in turn.
            if self.scans_malloc {
                let [scanned, ..] = &self.last;
                scanned.set(scanned.get().saturating_sub(floor - now));
            }
        }
        now.saturating_sub(floor)
    }

    /// A program may account for `malloc` blocks too, so the two measures are not added.
    #[inline]
    pub fn outside(&self) -> usize {
        self.outside.get().max(self.malloc_growth())
    }

    /// Whether a heap that has `allocated` this much since its last collection has spent the `budget`.
    #[inline]
    pub fn is_due(&self, allocated: usize, budget: usize) -> bool {
        allocated + self.outside() >= budget.max(self.postponed_to.get())
    }

    /// Counts a chance to collect, and returns whether `collect_every` takes it.
    #[inline]
    pub fn is_forced(&self) -> bool {
        self.is_nth_chance(options::COLLECT_EVERY.get())
    }

    /// Counts a chance to collect, and returns whether it is one of `every` so many. With 0 none is.
    #[inline]
    pub(super) fn is_nth_chance(&self, every: usize) -> bool {
        every != 0 && (self.chances.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(every)
    }
}
