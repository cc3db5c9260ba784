//! What starts a collection under the rules of `hunkgc.h`: a call, a safepoint, or an allocation that has spent the budget.

use super::cycle::{self, Collected};
use super::heaps::{AnyHeap, Handle};
use super::native::{self, Native, PackIf};
use super::pause::{Coverage, Terms};
use super::{finalize, inhibit};
use crate::base::address::Address;
use crate::base::relaxed::Relaxed;
use crate::heap::allocate::Request;
use crate::heap::cache::Cache;
use crate::heap::page::class::{Class, PAGE};
use crate::heap::page::kind::TypeId;
use crate::heap::process::HEAP;
use crate::heap::sweep::Swept;
use crate::runtime::options;
use crate::runtime::thread::Busy;

/// The least that is allocated between collections. It spreads the fixed cost of finding roots.
const LEAST_BUDGET: usize = 4 << 20;
const LEAST_SAFEPOINT_BUDGET: usize = 2 << 20;
/// A safepoint packs when this share of the pages in use is idle.
const IDLE_SHARE: usize = 3;
/// Collections before a safepoint packs again: after a pack that paid, and after one that did not.
const COOL_DOWN: u64 = 4;
const LONG_COOL_DOWN: u64 = 32;

/// A collection that the program has asked for does not wait for other threads' inhibitions, but an allocation does.
fn collect_now(owner: AnyHeap, pack_if: Option<PackIf>, terms: Terms) -> Collected {
    let is_inhibited = || {
        if terms.waits_for_inhibitors.is_some() {
            inhibit::is_own() || inhibit::is_on(true)
        } else {
            inhibit::is_on(false)
        }
    };
    if (matches!(owner, AnyHeap::Process) && is_inhibited()) || Busy::now() {
        owner.heap().forbid_callbacks();
        return Collected::default();
    }
    let terms = Terms { starts_markers: Some(Coverage::Survivors), ..terms };
    let collected = cycle::collect(owner, terms, &Native::for_heap(pack_if))
        .inspect(|_| inhibit::note_collection())
        .unwrap_or_default();
    if let Some(given_back) = collected.given_back {
        let wait = if given_back >= collected.swept.idle / 2 { COOL_DOWN } else { LONG_COOL_DOWN };
        owner.collector().next_pack.set(owner.collector().collections.get() + wait);
    }
    collected
}

fn collect_and_finalize(handle: Handle, pack_if: Option<PackIf>, terms: Terms) -> Collected {
    let collected = handle.get().map(|owner| collect_now(owner, pack_if, terms));
    finalize::run_due(handle);
    collected.unwrap_or_default()
}

/// Collects. Returns the bytes reclaimed.
pub fn collect(handle: Handle) -> usize {
    collect_and_finalize(handle, None, Terms::default()).swept.dead
}

/// Collects and packs. Returns the bytes given back to the system.
pub fn pack(handle: Handle) -> usize {
    collect_and_finalize(handle, Some(&|_| true), Terms::default()).given_back.unwrap_or(0)
}

/// Collects if the heap has grown enough, and packs too if much would come back. Returns the bytes reclaimed.
pub fn safepoint(handle: Handle) -> usize {
    let Some(owner) = handle.get() else { return 0 };
    let (heap, collector) = (owner.heap(), owner.collector());
    let (allocated, last) = (owner.cache().map_or(0, |cache| heap.report_allocated(cache)), collector.pacer.last());
    // Near its limit, a heap collects when half of the room that was left is gone.
    let room = heap.limit().saturating_sub(last.live());
    let budget = native::budget(last).max(LEAST_SAFEPOINT_BUDGET).min((room / 2).max(PAGE));
    let is_forced = collector.pacer.is_forced();
    if !is_forced && !collector.pacer.is_due(allocated, budget) {
        finalize::run_due(handle);
        return 0;
    }
    let least_idle = (LEAST_SAFEPOINT_BUDGET / 2).min(heap.limit() / 4);
    let pays = |swept: Swept| swept.idle >= least_idle.max((swept.live + swept.idle) / IDLE_SHARE);
    let has_cooled = collector.collections.get() >= collector.next_pack.get();
    let is_due = || collector.pacer.is_due(heap.allocated(), budget);
    let terms = if is_forced { Terms::default() } else { Terms { is_needed: Some(&is_due), ..waiting_briefly() } };
    collect_and_finalize(handle, has_cooled.then_some(&pays), terms).swept.dead
}

/// Allocates a collectable block in the innermost road, or for the calling thread.
#[inline(always)]
pub fn allocate(owner: AnyHeap, type_id: TypeId, size: usize) -> Option<Address> {
    let cache = owner.cache()?;
    let nearby = Class::of(size).filter(|_| options::COLLECT_EVERY.get() == 0);
    nearby
        .and_then(|class| cache.allocate_nearby(type_id, class))
        .or_else(|| allocate_in(owner, cache, Request::new(type_id, size)))
}

/// Fills `blocks` with new ones, as far as memory allows. Returns how many.
pub fn allocate_many(owner: AnyHeap, type_id: TypeId, size: usize, blocks: &mut [Address]) -> usize {
    // The array need not be a root, so nothing may be collected once the first block is in it.
    let Some((first, rest)) = blocks.split_first_mut() else { return 0 };
    let (Some(address), Some(cache)) = (allocate(owner, type_id, size), owner.cache()) else { return 0 };
    let _busy = Busy::enter();
    *first = address;
    1 + owner.heap().allocate_many(cache, Request::new(type_id, size), rest)
}

/// Allocates a collectable block from `cache`. In the process heap it may collect first.
#[inline(never)]
pub fn allocate_in(owner: AnyHeap, cache: &Cache, request: Request) -> Option<Address> {
    owner.heap().report_allocated(cache);
    if let AnyHeap::Private(private) = owner {
        return private.heap.allocate(cache, request);
    }
    if request.size > HEAP.limit().min(isize::MAX as usize) {
        return None;
    }
    if AnyHeap::Process.collector().pacer.is_forced() {
        collect_now(owner, None, Terms::default());
    } else if !is_due() {
    } else if inhibit::is_own() {
        inhibit::note_missed_collection(HEAP.allocated().saturating_sub(budget()));
    } else {
        collect_now(owner, None, Terms { is_needed: Some(&is_due), ..waiting_briefly() });
    }
    let request = Request { singly: options::COLLECT_EVERY.get() != 0, ..request };
    HEAP.allocate(cache, request).or_else(|| {
        collect_now(owner, None, waiting_briefly());
        HEAP.allocate(cache, request)
    })
}

fn waiting_briefly() -> Terms<'static> {
    Terms { waits_for_inhibitors: Some(inhibit::BRIEFLY), ..Terms::default() }
}

/// The process heap's budget.
#[inline]
fn budget() -> usize {
    native::budget(AnyHeap::Process.collector().pacer.last()).max(LEAST_BUDGET)
}

#[inline]
fn is_due() -> bool {
    AnyHeap::Process.collector().pacer.is_due(HEAP.allocated(), budget())
}
