//! When to collect and when to pack.

use core::sync::atomic::{AtomicUsize, Ordering};

use super::cycle::{self, Outcome, PackIf};
use super::halt::{self, Halt, STOPS};
use super::{AnyHeap, finalize};
use crate::heap::alloc::Order;
use crate::heap::cache::Cache;
use crate::heap::class::{Class, PAGE};
use crate::heap::kind::TypeId;
use crate::heap::process::{self, HEAP};
use crate::heap::sweep::Swept;
use crate::options;
use crate::os::local::Busy;
use crate::os::lock::Fork;
use crate::os::relaxed::Relaxed;
use crate::os::world::StopError;

/// The least that is allocated between collections. It spreads the fixed cost of finding roots.
const LEAST_BUDGET: usize = 4 << 20;
/// The most that costly roots add to that. They may be addresses that the program has only reserved.
const MOST_FOR_ROOTS: usize = 64 << 20;
const LEAST_SAFEPOINT_BUDGET: usize = 2 << 20;
/// A safepoint packs when this share of the pages in use is idle.
const IDLE_SHARE: usize = 3;
/// Collections before a safepoint packs again: after a pack that paid, and after one that did not.
const COOL_DOWN: u64 = 4;
const LONG_COOL_DOWN: u64 = 32;

static INHIBITS: AtomicUsize = AtomicUsize::new(0);
static SHIELDS: AtomicUsize = AtomicUsize::new(0);
/// Collectable allocations, while `collect_every` is set.
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

pub fn inhibit() {
    INHIBITS.fetch_add(1, Ordering::SeqCst);
}

pub fn allow() {
    let _ = INHIBITS.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |count| count.checked_sub(1));
}

/// While one exists, the process heap is not collected. Unlike the program's inhibitions, it ends at a `fork`.
pub struct Shield(());

impl Shield {
    pub fn raise() -> Shield {
        SHIELDS.fetch_add(1, Ordering::SeqCst);
        Shield(())
    }
}

impl Drop for Shield {
    fn drop(&mut self) {
        let _ = SHIELDS.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |count| count.checked_sub(1));
    }
}

pub(super) fn at_fork(step: Fork) {
    if step == Fork::InChild {
        SHIELDS.set(0);
    }
}

impl AnyHeap {
    fn is_inhibited(self) -> bool {
        matches!(self, AnyHeap::Process) && INHIBITS.load(Ordering::SeqCst) + SHIELDS.load(Ordering::SeqCst) > 0
    }

    /// How much may be allocated after a collection: as much as it traced, so that the cost for each byte is constant.
    fn budget(self, least: usize) -> usize {
        self.ledger().live.get().saturating_add(self.ledger().roots.get()).max(least)
    }

    fn cache(self) -> Option<&'static Cache> {
        match self {
            AnyHeap::Process => process::cache(),
            AnyHeap::Private(private) => Some(private.road()),
        }
    }
}

/// Runs one collection in a halted heap, and records it.
fn run(halt: &Halt, pack_if: Option<PackIf>) -> Result<Outcome, StopError> {
    // A thread may have inhibited collections just before it was stopped.
    if halt.owner.is_inhibited() {
        return Ok(Outcome::default());
    }
    let (ledger, outcome) = (halt.owner.ledger(), cycle::collect(halt, pack_if)?);
    ledger.live.set(outcome.swept.live + outcome.manual);
    ledger.roots.set(outcome.roots.min(MOST_FOR_ROOTS));
    let collections = halt.count_collection();
    if let Some(given_back) = outcome.given_back {
        ledger.packs.fetch_add(1, Ordering::Relaxed);
        ledger
            .next_pack
            .set(collections + if given_back >= outcome.swept.idle / 2 { COOL_DOWN } else { LONG_COOL_DOWN });
    }
    Ok(outcome)
}

/// Puts the next try off, after a collection that could not be made.
fn give_up(owner: AnyHeap, error: StopError) -> Outcome {
    halt::complain(error);
    owner.ledger().live.set(2 * owner.budget(LEAST_BUDGET).max(owner.heap().allocated()));
    Outcome::default()
}

fn collect_now(owner: AnyHeap, pack_if: Option<PackIf>) -> Outcome {
    if owner.is_inhibited() || Busy::now() {
        owner.heap().forbid_callbacks();
        return Outcome::default();
    }
    owner.halt(|halt| run(halt, pack_if)).unwrap_or_else(|error| give_up(owner, error))
}

fn collect_and_finalize(owner: AnyHeap, pack_if: Option<PackIf>) -> Outcome {
    let outcome = collect_now(owner, pack_if);
    finalize::run_due(owner);
    outcome
}

/// Collects. Returns the bytes reclaimed.
pub fn collect(owner: AnyHeap) -> usize {
    collect_and_finalize(owner, None).swept.dead
}

/// Collects and packs. Returns the bytes given back to the system.
pub fn pack(owner: AnyHeap) -> usize {
    collect_and_finalize(owner, Some(&|_| true)).given_back.unwrap_or(0)
}

/// Collects if the heap has grown enough, and packs too if much would come back. Returns the bytes reclaimed.
pub fn safepoint(owner: AnyHeap) -> usize {
    let (heap, ledger) = (owner.heap(), owner.ledger());
    let allocated = owner.cache().map_or(0, |cache| heap.report_allocated(cache));
    // Near its limit, a heap collects when half of the room that was left is gone.
    let room = heap.limit().saturating_sub(ledger.live.get());
    let is_stressed = options::COLLECT_EVERY.get() != 0 && is_nth(options::COLLECT_EVERY.get());
    if allocated < owner.budget(LEAST_SAFEPOINT_BUDGET).min((room / 2).max(PAGE)) && !is_stressed {
        finalize::run_due(owner);
        return 0;
    }
    let least_idle = (LEAST_SAFEPOINT_BUDGET / 2).min(heap.limit() / 4);
    let pays = |swept: Swept| swept.idle >= least_idle.max((swept.live + swept.idle) / IDLE_SHARE);
    let has_cooled = ledger.collections.get() >= ledger.next_pack.get();
    collect_and_finalize(owner, has_cooled.then_some(&pays)).swept.dead
}

fn is_nth(every: usize) -> bool {
    (ALLOCATIONS.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(every)
}

/// Allocates a collectable block in the innermost road, or for the calling thread.
#[inline(always)]
pub fn allocate(owner: AnyHeap, type_id: TypeId, size: usize) -> Option<usize> {
    let cache = owner.cache()?;
    let nearby = Class::of(size).filter(|_| options::COLLECT_EVERY.get() == 0);
    nearby
        .and_then(|class| cache.allocate_nearby(type_id, class))
        .or_else(|| allocate_in(owner, cache, Order::new(type_id, size)))
}

/// Fills `blocks` with new ones, as far as memory allows. Returns how many.
pub fn allocate_many(owner: AnyHeap, type_id: TypeId, size: usize, blocks: &mut [usize]) -> usize {
    // The array need not be a root, so nothing may be collected once the first block is in it.
    let Some((first, rest)) = blocks.split_first_mut() else { return 0 };
    let (Some(address), Some(cache)) = (allocate(owner, type_id, size), owner.cache()) else { return 0 };
    let _busy = Busy::enter();
    *first = address;
    1 + owner.heap().allocate_many(cache, Order::new(type_id, size), rest)
}

/// Allocates a collectable block from `cache`. In the process heap it may collect first.
#[inline(never)]
pub fn allocate_in(owner: AnyHeap, cache: &Cache, order: Order) -> Option<usize> {
    let allocated = owner.heap().report_allocated(cache);
    if let AnyHeap::Private(private) = owner {
        return private.heap.allocate(cache, order);
    }
    if order.size > HEAP.limit().min(isize::MAX as usize) {
        return None;
    }
    let every = options::COLLECT_EVERY.get();
    if every != 0 && is_nth(every) {
        collect_now(owner, None);
    } else if allocated >= owner.budget(LEAST_BUDGET) {
        collect_when_due();
    }
    let order = Order { singly: every != 0, ..order };
    HEAP.allocate(cache, order).or_else(|| {
        collect_now(owner, None);
        HEAP.allocate(cache, order)
    })
}

/// Of the threads that find a collection due at the same time, one runs it.
#[cold]
fn collect_when_due() {
    let owner = AnyHeap::Process;
    let is_due = || HEAP.allocated() >= owner.budget(LEAST_BUDGET) && !owner.is_inhibited() && !Busy::now();
    while is_due() {
        owner.prepare_to_halt();
        if let Some(turn) = STOPS.enter_or_watch().filter(|_| is_due()) {
            halt::halt_process(&turn, |halt| run(halt, None)).unwrap_or_else(|error| give_up(owner, error));
            return;
        }
    }
}
