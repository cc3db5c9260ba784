//! What starts a collection under the rules of `hunkgc.h`: a call, a safepoint, or an allocation that has spent the budget.

use core::sync::atomic::Ordering;

use super::cycle::{self, Collected};
use super::heaps::{AnyHeap, Handle, Mode};
use super::listener::{self, Event};
use super::native::{self, Native};
use super::pack::inspect;
use super::pause::{Coverage, Terms};
use super::{finalize, inhibit, sweeper};
use crate::base::address::{Address, Span};
use crate::base::relaxed::Relaxed;
use crate::heap::allocate::Request;
use crate::heap::cache::Cache;
use crate::heap::page::class::{Class, PAGE};
use crate::heap::page::kind::TypeId;
use crate::heap::process::HEAP;
use crate::heap::sweep::Swept;
use crate::runtime::options::heap::Move;
use crate::runtime::thread::Busy;

/// How much a small heap may allocate between collections: see [`native::budget`]. A safepoint comes first.
const ALLOWANCE: usize = 4 << 20;
const SAFEPOINT_ALLOWANCE: usize = 2 << 20;
/// A safepoint packs when this share of the pages in use is idle, and at least this much.
const IDLE_SHARE: usize = 3;
const LEAST_IDLE: usize = 1 << 20;
/// Collections before a safepoint packs again: after a pack that paid, and after one that did not.
const COOL_DOWN: u64 = 4;
const LONG_COOL_DOWN: u64 = 32;

/// A collection that the program has asked for does not wait for other threads' inhibitions, but an allocation does.
fn is_refused(owner: AnyHeap, terms: Terms) -> bool {
    let is_inhibited = match owner {
        AnyHeap::Private(private) => private.is_walked(),
        AnyHeap::Process if terms.waits_for_inhibitors.is_some() => inhibit::is_own() || inhibit::is_on(true),
        AnyHeap::Process => inhibit::is_on(false),
    };
    is_inhibited || Busy::now() || listener::is_running()
}

fn collect_now(owner: AnyHeap, rules: Native, terms: Terms) -> Option<Collected> {
    owner.heap().forbid_callbacks();
    if is_refused(owner, terms) {
        return None;
    }
    if let Some(budget) = terms.paced_by.filter(|_| owner.collector().is_slice_next(owner.heap().allocated())) {
        // A young collection is not worth starting a thread for.
        let starts_markers = Some(Coverage::Survivors)
            .filter(|_| !owner.heap().is_private() && !owner.collector().progress.awaits_young());
        cycle::slice(owner, Terms { starts_markers, ..terms }, &rules, budget);
        return None;
    }
    let (collector, listener) = (owner.collector(), listener::of(owner));
    let tell = |event| listener.map_or((), |listener| listener.tell(event));
    tell(Event::Start);
    let collected = cycle::collect(owner, Terms { starts_markers: Some(Coverage::Survivors), ..terms }, &rules);
    collected.inspect(|_| inhibit::note_collection());
    if let Some(Collected { swept, given_back: Some(given_back) }) = collected {
        collector.wants_pack.set(false);
        cool_down(owner, if given_back >= swept.idle / 2 { COOL_DOWN } else { LONG_COOL_DOWN });
    }
    tell(Event::End);
    if rules.has_made_finalizers_due() {
        tell(Event::FinalizersDue);
    }
    collected
}

fn collect_and_finalize(handle: Handle, rules: Native, terms: Terms) -> Collected {
    let collected = handle.get().and_then(|owner| collect_now(owner, rules, terms));
    finalize::run_due(handle);
    collected.unwrap_or_default()
}

/// Collects inside an allocation, where nothing may move. If a pack would pay, the next safepoint makes it.
fn collect_in_place(owner: AnyHeap, kept: &[Address], terms: Terms) -> Option<()> {
    let collector = owner.collector();
    let collected = collect_now(owner, Native::for_heap(None).keeping(kept), terms)?;
    collector.wants_pack.set(collector.options.moves() == Move::Auto && pack_pays(owner, collected.swept));
    Some(())
}

/// Collects. Returns the bytes reclaimed.
pub fn collect(handle: Handle) -> usize {
    collect_and_finalize(handle, Native::for_heap(None), Terms::default()).swept.dead
}

/// Collects and packs. Returns the bytes given back to the system.
pub fn pack(handle: Handle) -> usize {
    collect_and_finalize(handle, Native::for_heap(Some(&|_| true)), Terms::default()).given_back.unwrap_or(0)
}

fn cool_down(owner: AnyHeap, collections: u64) {
    owner.collector().next_pack.set(owner.collector().collections.get() + collections);
}

/// A pack is one long stop, so a heap that needs slices makes none unasked.
fn may_pack(owner: AnyHeap) -> bool {
    let collector = owner.collector();
    collector.collections.get() >= collector.next_pack.get() && collector.mode() != Mode::Slices
}

fn pack_pays(owner: AnyHeap, swept: Swept) -> bool {
    let least_idle = LEAST_IDLE.min(owner.heap().limit() / 4);
    may_pack(owner) && swept.idle >= least_idle.max((swept.live + swept.idle) / IDLE_SHARE)
}

/// Collects if the heap has grown enough, and packs too if much would come back. Returns the bytes reclaimed.
pub fn safepoint(handle: Handle) -> usize {
    let Some(owner) = handle.get() else { return 0 };
    let (heap, collector) = (owner.heap(), owner.collector());
    let (allocated, last) = (owner.cache().map_or(0, |cache| heap.report_allocated(cache)), collector.pacer.last());
    // Near its limit, a heap collects when half of the room that was left is gone.
    let room = heap.limit().saturating_sub(last.live());
    let budget = native::budget(last, SAFEPOINT_ALLOWANCE).min((room / 2).max(PAGE));
    owner.set_settled(collector.options.collect_every() == 0);
    let is_forced = collector.is_forced();
    if !is_forced && !collector.wants_pack.get() && !collector.is_due(allocated, budget) {
        finalize::run_due(handle);
        return 0;
    }
    let moves = collector.options.moves();
    let packs = |swept| moves == Move::Always || pack_pays(owner, swept);
    let may_pack = moves == Move::Always || (moves == Move::Auto && may_pack(owner));
    let (seen, wants_pack) = (collector.collections.get(), collector.wants_pack.get());
    let is_due = || (wants_pack && collector.collections.get() == seen) || collector.is_due(heap.allocated(), budget);
    let paced = Terms { is_needed: Some(&is_due), paced_by: (!may_pack).then_some(budget), ..waiting_briefly() };
    let terms = if is_forced { Terms::default() } else { paced };
    let collected = collect_now(owner, Native::for_heap(may_pack.then_some(&packs)), terms);
    // A wish that was not met is dropped, or every safepoint would stop the world in vain.
    if collector.wants_pack.swap(false, Ordering::Relaxed) && collected.is_some() {
        cool_down(owner, LONG_COOL_DOWN);
    }
    finalize::run_due(handle);
    collected.map_or(0, |collected| collected.swept.dead)
}

/// Counts memory outside the heap that its blocks have come to keep alive, or no longer keep.
pub fn account(owner: AnyHeap, bytes: isize) {
    owner.heap().forbid_callbacks();
    owner.collector().pacer.account(bytes);
    hasten(owner);
}

/// Makes the thread's next allocation collect if that is due. Small handles use up a claim too slowly to wait for that.
#[inline]
pub(super) fn hasten(owner: AnyHeap) {
    owner.set_settled(false);
    if matches!(owner, AnyHeap::Process) && is_due() && !is_refused(owner, Terms::default()) {
        owner.drop_claims();
    }
}

/// Whether an option has to see each allocation.
#[inline(always)]
fn needs_slow_path(owner: AnyHeap) -> bool {
    let options = &owner.collector().options;
    options.moves() == Move::Always || (options.collect_every() != 0 && owner.collects_in_allocations())
}

/// Allocates a collectable block in the innermost road, or for the calling thread.
#[inline(always)]
pub fn allocate(owner: AnyHeap, type_id: TypeId, size: usize) -> Option<Address> {
    allocate_in(owner, owner.cache()?, Request::new(type_id, size), &[])
}

/// Allocates a collectable block from `cache`. If it collects first, the blocks in `kept` survive that.
#[inline(always)]
pub fn allocate_in(owner: AnyHeap, cache: &Cache, request: Request, kept: &[Address]) -> Option<Address> {
    if needs_slow_path(owner) {
        return allocate_singly(owner, cache, request, kept);
    }
    let nearby = Class::of(request.size).and_then(|class| cache.allocate_nearby(request.type_id, class));
    nearby.or_else(|| allocate_slowly(owner, cache, request, kept))
}

/// Fills `blocks` with new ones, as far as memory allows. Returns how many.
pub fn allocate_many(owner: AnyHeap, type_id: TypeId, size: usize, blocks: &mut [Address]) -> usize {
    let (request, mut made) = (Request::new(type_id, size), 0);
    while made < blocks.len()
        && let Some(cache) = owner.cache()
        && let Some(address) = allocate_in(owner, cache, request, &blocks[..made])
    {
        // In the process heap the array need not be a root, so no other thread may collect once a block is in it.
        let _busy = Busy::enter();
        blocks[made] = address;
        made += 1;
        if !(owner.heap().is_private() && needs_slow_path(owner)) {
            made += owner.heap().allocate_many(cache, request, &mut blocks[made..]);
        }
        owner.collector().barrier.note(Span::of(&blocks[..made]));
        if matches!(owner, AnyHeap::Process) {
            break;
        }
    }
    if needs_slow_path(owner) {
        owner.drop_claims();
    }
    made
}

#[cold]
fn allocate_singly(owner: AnyHeap, cache: &Cache, request: Request, kept: &[Address]) -> Option<Address> {
    if owner.collects_in_allocations() && request.size <= owner.heap().limit() && owner.collector().is_forced() {
        collect_in_place(owner, kept, Terms::default());
    }
    let is_padded = owner.collector().options.moves() == Move::Always && inspect::needs_padding(request.size);
    let request = Request { size: request.size + usize::from(is_padded), singly: true, ..request };
    let address = allocate_slowly(owner, cache, request, kept)?;
    if is_padded {
        // Short of memory, the block only goes without the check of its end.
        let mut attachments = owner.attachments();
        let _ = attachments.pad(owner.heap().directory.hunk_at(address)?);
    }
    Some(address)
}

#[inline(never)]
fn allocate_slowly(owner: AnyHeap, cache: &Cache, request: Request, kept: &[Address]) -> Option<Address> {
    let heap = owner.heap();
    heap.report_allocated(cache);
    if request.size > heap.limit().min(isize::MAX as usize) {
        return None;
    }
    if heap.is_private() || !is_due() {
    } else if inhibit::is_own() {
        inhibit::note_missed_collection(HEAP.allocated().saturating_sub(budget()));
    } else {
        collect_in_place(
            owner,
            kept,
            Terms { is_needed: Some(&is_due), paced_by: Some(budget()), ..waiting_briefly() },
        );
    }
    sweeper::help(owner, request.size);
    heap.allocate(cache, request).or_else(|| {
        owner.collects_in_allocations().then(|| collect_in_place(owner, kept, waiting_briefly()))?;
        heap.allocate(cache, request)
    })
}

fn waiting_briefly() -> Terms<'static> {
    Terms { waits_for_inhibitors: Some(inhibit::BRIEFLY), ..Terms::default() }
}

/// The process heap's budget.
#[inline]
fn budget() -> usize {
    native::budget(AnyHeap::Process.collector().pacer.last(), ALLOWANCE)
}

#[inline]
fn is_due() -> bool {
    AnyHeap::Process.collector().is_due(HEAP.allocated(), budget())
}
