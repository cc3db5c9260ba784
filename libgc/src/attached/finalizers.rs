//! Finalizers, with Boehm's ordering: a block that a dying one refers to waits for a later collection.
//!
//! A finalizer is *registered* until its block dies, and then *ready* until it runs. The page of such a block is
//! flagged, which makes `GC_free` look here.

use core::cell::Cell;
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use hunkgc::embed::{
    ALIGNMENT, Address, AnyHeap, Block, Cycle, Fork, HEAP, Kind, Lock, Marker, Reference, Relaxed, SparseMap, WORD,
    fallible, print_line, spare_callback,
};

use super::leaks;
use crate::base::lock::Held;
use crate::base::messages::warn;
use crate::base::pointers::is_dead;
use crate::base::settings::{GC_finalize_on_demand, GC_finalizer_notifier, GC_gc_no, GC_java_finalization, ON_READY};
use crate::base::{kinds, lock, tables};
use crate::give;

/// About what one finalizer takes in the table and then in the queue.
const COST: usize = 3 * size_of::<(Address, Finalizer)>();
/// A queue up to this long keeps its room once it is empty.
const KEPT_QUEUE: usize = 1 << 15;

pub type Function = extern "C" fn(Address, Address);

/// Which other finalizers wait for this one.
#[derive(Clone, Copy, PartialEq)]
pub enum FinalizerOrder {
    /// Those of all that its block reaches, its own included.
    Topological,
    /// The same, but for its block's pointers to itself.
    IgnoringSelf,
    None,
    /// As the first, and it also waits for the unordered ones that reach its block.
    Last,
}

#[derive(Clone, Copy)]
struct Finalizer {
    function: Function,
    data: Address,
    order: FinalizerOrder,
    /// How far into its block the pointer that the function gets is.
    offset: u8,
}

struct Finalizers {
    /// By the [`number`] of the block.
    registered: SparseMap<Finalizer>,
    additions: usize,
    ready: Vec<(Address, Finalizer)>,
}

static FINALIZERS: Lock<Finalizers> =
    Lock::new(Finalizers { registered: SparseMap::new(), additions: 0, ready: Vec::new() });
static ANY_READY: AtomicBool = AtomicBool::new(false);
/// The collection after which the client was last notified.
static NOTIFIED: AtomicUsize = AtomicUsize::new(0);
/// A block that the last collection found to be waiting for itself.
static IN_CYCLE: AtomicUsize = AtomicUsize::new(0);

/// A thread's run of finalizers, or of the notifier. One that allocates should not start another, but one that has left
/// by `longjmp` looks the same from any deeper frame. So runs do nest, after a number of chances that doubles each time.
#[derive(Clone, Copy)]
struct Run {
    /// The address of its frame, or 0.
    frame: Address,
    patience: usize,
    chances_missed: usize,
}

const NO_RUN: Run = Run { frame: Address::NULL, patience: 32, chances_missed: 0 };

thread_local! {
    static RUN: Cell<Run> = const { Cell::new(NO_RUN) };
}

fn number(block: Address) -> usize {
    block.get() / ALIGNMENT
}

fn block_at(number: usize) -> Address {
    Address::new(number * ALIGNMENT)
}

/// Where the client wants the finalizer that it replaces.
pub type Old<'a> = (Option<&'a mut Option<Function>>, Option<&'a mut Address>);

/// Sets or removes the finalizer of the block that starts `offset` bytes before `pointer`.
pub fn register(
    pointer: Address,
    offset: u8,
    function: Option<Function>,
    data: Address,
    order: FinalizerOrder,
    old: Old,
) {
    if leaks::are_sought() {
        return;
    }
    // The lock comes first: it keeps a collection from freeing the block between the look-up and the entry.
    let (mut finalizers, mut replaced) = (tables::open(&FINALIZERS), None);
    if let Some(block) = HEAP.directory.block_at(pointer) {
        let (Finalizers { registered, additions, .. }, number) = (&mut *finalizers, number(block.address()));
        if let Some(function) = function {
            let (new, before) = (Finalizer { function, data, order, offset }, registered.len());
            let Some(place) = registered.get_or_insert(number, new) else { return };
            replaced = Some(core::mem::replace(place, new)).filter(|_| registered.len() == before);
            block.page.note_attachment();
            tables::count_addition(additions, COST);
        } else {
            replaced = registered.remove(number);
        }
    }
    drop(finalizers);
    give(old.0, replaced.map(|finalizer| finalizer.function));
    give(old.1, replaced.map_or(Address::NULL, |finalizer| finalizer.data));
}

/// Drops the finalizer of a block that is being freed.
pub fn forget(block: Address) {
    tables::open(&FINALIZERS).registered.remove(number(block));
}

/// Visits every finalizer's data, and the blocks of those that are ready.
pub fn visit_roots(marker: &mut Marker) {
    let finalizers = FINALIZERS.lock();
    let ready = finalizers.ready.iter().flat_map(|&(block, finalizer)| [block, finalizer.data]);
    let data = finalizers.registered.iter().map(|(_, finalizer)| finalizer.data).filter(|data| !data.is_null());
    data.chain(ready).for_each(|pointer| _ = marker.mark(pointer));
}

fn dying(address: Address) -> Option<Block> {
    HEAP.directory.hunk_at(address).filter(|block| !block.survives())
}

/// Marks what a dying block refers to.
fn keep_referents(marker: &mut Marker, block: Block, order: FinalizerOrder) {
    if order != FinalizerOrder::IgnoringSelf {
        marker.add_block(block.address());
    } else if block.page.kind() != Kind::Leaf {
        // SAFETY: these are the words of a block that has not been swept.
        let words = block.span().step_by(WORD).map(|address| unsafe { address.read::<Address>() });
        for word in words.filter(|word| !block.span().contains(*word)) {
            marker.visit(word, Reference::Conservative);
        }
    }
}

/// Makes ready the finalizers of dying blocks that wait for no other, and keeps all that any finalizer can reach.
pub fn revive_dying(cycle: &Cycle) {
    let Finalizers { registered, ready, .. } = &mut *FINALIZERS.lock();
    if registered.is_empty() {
        return;
    }
    cycle.keep(|marker| {
        marker.work_alone();
        for (number, finalizer) in registered.iter().filter(|(_, finalizer)| finalizer.order != FinalizerOrder::None) {
            let Some(block) = dying(block_at(number)) else { continue };
            keep_referents(marker, block, finalizer.order);
            marker.drain();
            if block.survives() {
                IN_CYCLE.set(block.address().get());
            }
        }
    });
    let (first_new, mut left_behind) = (ready.len(), false);
    let has_last = GC_java_finalization.get() != 0 && registered.iter().any(|(_, it)| it.order == FinalizerOrder::Last);
    let mut make_ready = |is_chosen: &dyn Fn(FinalizerOrder) -> bool| {
        registered.retain(|number, finalizer| {
            let address = block_at(number);
            let is_due = is_chosen(finalizer.order) && is_dead(address);
            let is_queued = is_due && fallible::try_push(ready, (address, finalizer)).is_some();
            left_behind |= is_due && !is_queued;
            !is_queued
        });
        cycle.keep(|marker| ready[first_new..].iter().for_each(|&(block, _)| _ = marker.mark(block)));
        if left_behind {
            cycle.keep(|marker| registered.iter().for_each(|(number, _)| _ = marker.mark(block_at(number))));
        }
    };
    make_ready(&|order| !has_last || order != FinalizerOrder::Last);
    if has_last {
        make_ready(&|_| true);
    }
    ANY_READY.set(!ready.is_empty());
}

/// How many finalizers are ready.
pub fn ready_count() -> usize {
    FINALIZERS.lock().ready.len()
}

/// Tells the client of the blocks whose finalizers have become ready since there were `earlier` many.
#[inline(never)]
pub fn announce_ready(_: &Held, earlier: usize) {
    let Some(tell) = ON_READY.get() else { return };
    let ready_at = |position| FINALIZERS.lock().ready.get(position).map(|&(block, _): &(Address, _)| block);
    (earlier..).map_while(ready_at).for_each(|block| tell(block));
}

pub fn print() {
    let Finalizers { registered, ready, .. } = &*FINALIZERS.lock();
    registered.iter().for_each(|(number, _)| print_line(format_args!("finalizer for {}", block_at(number))));
    ready.iter().for_each(|(block, _)| print_line(format_args!("ready finalizer for {block}")));
}

/// Warns of what the last collection found, now that the world runs again.
pub fn report_cycle() {
    // The address must not stay in static data, which is a root.
    if let block @ 1.. = IN_CYCLE.swap(0, Ordering::Relaxed) {
        warn(c"GC Warning: Finalization cycle involving %p\n", block);
    }
}

fn next_ready() -> Option<(Address, Finalizer)> {
    // The client hears of a block before its finalizer runs, and the collection holds the lock until it has.
    let _held = ON_READY.get().map(|_| lock::hold());
    let ready = &mut tables::open(&FINALIZERS).ready;
    let next = ready.pop();
    if ready.is_empty() {
        if ready.capacity() > KEPT_QUEUE {
            *ready = Vec::new();
        }
        ANY_READY.set(false);
    }
    next
}

/// Runs the ready finalizers, or tells the client to. Returns whether any ran.
#[inline]
pub fn run_or_notify() -> bool {
    ANY_READY.get() && !lock::is_mine() && attend()
}

#[inline(never)]
fn attend() -> bool {
    let is_on_demand = GC_finalize_on_demand.get() != 0;
    if is_on_demand && NOTIFIED.get() == GC_gc_no.get() {
        return false;
    }
    let here = 0u8;
    let frame = Address::of(&here);
    let outer = Some(RUN.get()).filter(|outer| frame < outer.frame).unwrap_or(NO_RUN);
    if !outer.frame.is_null() && outer.chances_missed < outer.patience {
        RUN.set(Run { chances_missed: outer.chances_missed + 1, ..outer });
        return false;
    }
    RUN.set(Run { frame, patience: outer.patience.saturating_mul(2), chances_missed: 0 });
    if is_on_demand && NOTIFIED.swap(GC_gc_no.get(), Ordering::Relaxed) != GC_gc_no.get() {
        GC_finalizer_notifier.get().inspect(|notify| notify());
    }
    let any_ran = !is_on_demand && GC_invoke_finalizers() > 0;
    RUN.set(outer);
    any_ran
}

pub fn at_fork(step: Fork) {
    FINALIZERS.at_fork(step);
}

#[unsafe(no_mangle)]
extern "C" fn GC_invoke_finalizers() -> c_int {
    let mut count: c_int = 0;
    while let Some((block, finalizer)) = next_ready() {
        (finalizer.function)(block + usize::from(finalizer.offset), finalizer.data);
        if kinds::is_clients(block) {
            spare_callback(AnyHeap::Process, block);
        }
        count = count.saturating_add(1);
    }
    count
}

#[unsafe(no_mangle)]
extern "C" fn GC_should_invoke_finalizers() -> c_int {
    ANY_READY.get().into()
}

/// Runs every finalizer, whether or not its block is reachable, until none is left.
#[unsafe(no_mangle)]
extern "C" fn GC_finalize_all() {
    let make_all_ready = || {
        let Finalizers { registered, ready, .. } = &mut *FINALIZERS.lock();
        registered.retain(|number, finalizer| fallible::try_push(ready, (block_at(number), finalizer)).is_none());
    };
    make_all_ready();
    while GC_invoke_finalizers() > 0 {
        make_all_ready();
    }
}

/// Exports a function for each order, which hands its arguments to `$register`.
macro_rules! registrars {
    ($register:expr; $($name:ident: $order:ident,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            pointer: Address,
            function: Option<$crate::attached::finalizers::Function>,
            data: Address,
            old_function: Option<&mut Option<$crate::attached::finalizers::Function>>,
            old_data: Option<&mut Address>,
        ) {
            $register(pointer, function, data, $crate::attached::finalizers::FinalizerOrder::$order, (old_function, old_data))
        }
    )*};
}
pub(crate) use registrars;

registrars! {
    |pointer, function, data, order, old| register(pointer, 0, function, data, order, old);
    GC_register_finalizer: Topological,
    GC_register_finalizer_ignore_self: IgnoringSelf,
    GC_register_finalizer_no_order: None,
    GC_register_finalizer_unreachable: Last,
}
