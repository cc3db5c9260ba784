//! Collection: what dies, what moves, and when.
//!
//! [`halt`] stops a heap, [`cycle`] is one collection from marking to packing, and [`policy`] says when to run one. The
//! process heap and the [`private`] ones differ only in their roots and in who else has to stop.

pub mod attachments;
pub mod blocks;
pub mod cycle;
pub mod finalize;
pub mod front_end;
pub mod halt;
pub mod keeper;
mod pack;
mod plan;
pub mod policy;
pub mod private;
pub mod slots;
pub mod weak;

use core::sync::atomic::{AtomicU64, AtomicUsize};

use attachments::Attachments;
use private::PrivateHeap;

use crate::heap::Heap;
use crate::heap::block::Block;
use crate::heap::process::{self, HEAP};
use crate::os::arch::holding;
use crate::os::lock::{Fork, Lock};
use crate::os::{Span, fork, glibc, own, world};
use crate::trace::{pool, roots, types};

/// What the collector keeps for one heap.
pub struct Ledger {
    attachments: Lock<Attachments>,
    /// The bytes that the last collection had to scan or keep.
    live: AtomicUsize,
    /// What its other roots cost, in the same measure.
    roots: AtomicUsize,
    /// How many collections must have run before a safepoint packs.
    next_pack: AtomicU64,
    pub collections: AtomicU64,
    pub packs: AtomicU64,
    pub moved_bytes: AtomicU64,
    pub pause_total_ns: AtomicU64,
    pub pause_max_ns: AtomicU64,
}

impl Ledger {
    const fn new() -> Ledger {
        Ledger {
            attachments: Lock::new(Attachments::new()),
            live: AtomicUsize::new(0),
            roots: AtomicUsize::new(0),
            next_pack: AtomicU64::new(0),
            collections: AtomicU64::new(0),
            packs: AtomicU64::new(0),
            moved_bytes: AtomicU64::new(0),
            pause_total_ns: AtomicU64::new(0),
            pause_max_ns: AtomicU64::new(0),
        }
    }
}

static PROCESS_LEDGER: Ledger = Ledger::new();

/// Any heap.
#[derive(Clone, Copy)]
pub enum AnyHeap {
    Process,
    Private(&'static PrivateHeap),
}

impl AnyHeap {
    /// The only heap that `address` could be in.
    #[inline(always)]
    pub fn around(address: usize) -> AnyHeap {
        if HEAP.directory.entry_at(address).is_some() {
            return AnyHeap::Process;
        }
        slots::around(address).map_or(AnyHeap::Process, AnyHeap::Private)
    }

    /// The live block that holds `address`, and its heap.
    #[inline(always)]
    pub fn find(address: usize) -> Option<(AnyHeap, Block)> {
        let owner = AnyHeap::around(address);
        owner.heap().directory.block_at(address).map(|block| (owner, block))
    }

    /// The addresses of the live block that holds `address`, which may be the only thing that keeps it in place.
    #[inline(always)]
    pub fn span_at(address: usize) -> Option<Span> {
        holding(address, || AnyHeap::find(address).map(|(_, block)| block.span()))
    }

    /// What `measure` says of the live block that starts at `address`, which stays in place meanwhile.
    #[inline(always)]
    pub fn size_at(address: usize, measure: impl FnOnce(Block) -> usize) -> Option<usize> {
        holding(address, || AnyHeap::find_start(address).map(|(_, block)| measure(block)))
    }

    /// The live block that starts at `address`, and its heap.
    #[inline(always)]
    pub fn find_start(address: usize) -> Option<(AnyHeap, Block)> {
        AnyHeap::find(address).filter(|(_, block)| block.address() == address)
    }

    #[inline(always)]
    pub fn heap(self) -> &'static Heap {
        match self {
            AnyHeap::Process => &HEAP,
            AnyHeap::Private(private) => &private.heap,
        }
    }

    pub fn ledger(self) -> &'static Ledger {
        match self {
            AnyHeap::Process => &PROCESS_LEDGER,
            AnyHeap::Private(private) => &private.ledger,
        }
    }
}

/// Takes every global lock before a `fork`, outermost first, and gives them up afterwards.
///
/// `above` does that for the locks of higher layers, whose holders may allocate only the library's own memory.
pub fn at_fork(step: Fork, above: fn(Fork)) {
    let parts: [fn(Fork); _] = [
        glibc::streams_at_fork,
        halt::at_fork,
        |step| PROCESS_LEDGER.attachments.at_fork(step),
        roots::at_fork,
        types::at_fork,
        slots::at_fork,
        |step| HEAP.at_fork(step),
        above,
        own::at_fork,
        policy::at_fork,
    ];
    // These forget the threads that the child lacks, and need no lock.
    pool::at_fork(step);
    world::at_fork(step);
    if fork::run(step, &parts) && step == Fork::InChild {
        HEAP.forget_other_threads(process::existing_cache());
    }
}
