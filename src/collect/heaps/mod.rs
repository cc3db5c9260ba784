//! The heaps that a program can name, and what the collector keeps for each.

pub mod private;
pub mod slots;

use crate::base::relaxed::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::attached::Attachments;
use super::barrier::Barrier;
use super::pacer::Pacer;
use super::pauses::Pauses;
use super::progress::Progress;
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::heap::Heap;
use crate::heap::cache::Cache;
use crate::heap::page::block::Block;
use crate::heap::process::{self, HEAP};
use crate::os::kernel::time;
use crate::os::libc::internals;
use crate::os::libc::threads::Fork;
use crate::os::output::say;
use crate::runtime::lock::{Guard, Lock};
use crate::runtime::options::{self, heap::HeapOptions};
use private::PrivateHeap;
use slots::HeapSlot;

/// What the collector keeps for one heap.
pub struct Collector {
    pub(super) attachments: Lock<Attachments>,
    pub pacer: Pacer,
    pub(super) options: HeapOptions,
    /// Finalizers may be due. It changes only under the lock of the attachments, or in a pause.
    pub(super) has_due: AtomicBool,
    /// The last collection could not pack, but found that it would pay.
    pub(super) wants_pack: AtomicBool,
    /// How many collections must have run before a safepoint packs.
    pub(super) next_pack: AtomicU64,
    pub collections: AtomicU64,
    /// Those among them in which only young blocks could die.
    pub young_collections: AtomicU64,
    pub packs: AtomicU64,
    pub moved_bytes: AtomicU64,
    pub pauses: Pauses,
    pub progress: Progress,
    pub barrier: Barrier,
}

/// How a heap collects, and why.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    NoTarget,
    WithinTarget,
    Slices,
    Refused,
}

impl Collector {
    const fn new(is_private: bool) -> Collector {
        Collector {
            attachments: Lock::new(Attachments::new()),
            pacer: Pacer::new(!is_private),
            options: HeapOptions::new(),
            has_due: AtomicBool::new(false),
            wants_pack: AtomicBool::new(false),
            next_pack: AtomicU64::new(0),
            collections: AtomicU64::new(0),
            young_collections: AtomicU64::new(0),
            packs: AtomicU64::new(0),
            moved_bytes: AtomicU64::new(0),
            pauses: Pauses::new(),
            progress: Progress::new(is_private),
            barrier: Barrier::new(),
        }
    }

    /// Counts a chance to collect, and returns whether `collect_every` takes it.
    #[inline]
    pub(super) fn is_forced(&self) -> bool {
        self.pacer.is_nth_chance(self.options.collect_every())
    }

    /// The longest pause to aim for. A check of the barrier takes longer than any.
    #[inline]
    pub(super) fn target_ns(&self) -> Option<u64> {
        self.options.pause_ns().filter(|_| !self.barrier.is_checked())
    }

    /// Whether a collection, or a slice of one, is due in a heap that has `allocated` this much of its `budget`.
    #[inline]
    pub fn is_due(&self, allocated: usize, budget: usize) -> bool {
        self.pacer.is_due(allocated, self.progress.threshold(self.target_ns(), budget))
    }

    /// Whether what is due next is a slice.
    pub fn is_slice_next(&self, allocated: usize) -> bool {
        self.progress.is_slice_next(self.target_ns(), allocated + self.pacer.outside())
    }

    pub fn mode(&self) -> Mode {
        match self.target_ns() {
            None => Mode::NoTarget,
            Some(_) if self.progress.is_refused.get() => Mode::Refused,
            Some(target) if self.progress.is_needed_for(target) => Mode::Slices,
            Some(_) => Mode::WithinTarget,
        }
    }

    /// Prints the counters.
    pub fn print(&self) {
        let [total, longest] = [&self.pauses.total_ns, &self.pauses.longest_ns].map(|pause| pause.get() / 1000);
        let (collections, packs, moved) = (self.collections.get(), self.packs.get(), self.moved_bytes.get());
        say!("{collections} collections, {packs} packs, {moved} bytes moved, {total} us paused, {longest} us at most");
        let mode = match self.mode() {
            Mode::NoTarget => return,
            Mode::WithinTarget => "in one stop, which meets the target",
            Mode::Slices if self.barrier.cards().is_some() => "in slices, with the program's barrier",
            Mode::Slices => "in slices, with the kernel tracking writes",
            Mode::Refused => "in one stop, since writes cannot be tracked",
        };
        let (count, [median, high]) =
            (self.pauses.count(), [50, 99].map(|percent| self.pauses.percentile_ns(percent) / 1000));
        say!("{count} pauses, half within {median} us and 99% within {high} us; collecting {mode}");
        if self.mode() == Mode::Slices {
            let next =
                if self.progress.awaits_young() { "those go on" } else { "those are off until the next whole one" };
            say!("{} of the collections were young, and {next}", self.young_collections.get());
        }
    }
}

static PROCESS_COLLECTOR: Collector = Collector::new(false);

/// Any heap.
#[derive(Clone, Copy)]
pub enum AnyHeap {
    Process,
    Private(&'static PrivateHeap),
}

/// Names a heap across calls of finalizers, any of which may destroy it.
#[derive(Clone, Copy)]
pub enum Handle {
    Process,
    /// The heap with this serial number, if it is still in this slot.
    Private(&'static HeapSlot, u64),
}

impl Handle {
    /// The heap, unless it has been destroyed. The answer holds until the next finalizer runs.
    #[inline]
    pub fn get(self) -> Option<AnyHeap> {
        match self {
            Handle::Process => Some(AnyHeap::Process),
            Handle::Private(slot, serial) => {
                slot.heap().filter(|private| private.serial == serial).map(AnyHeap::Private)
            }
        }
    }
}

impl AnyHeap {
    /// The only heap that `address` could be in.
    #[inline(always)]
    pub fn around(address: Address) -> AnyHeap {
        if HEAP.directory.entry_at(address).is_some() {
            return AnyHeap::Process;
        }
        slots::around(address).map_or(AnyHeap::Process, AnyHeap::Private)
    }

    /// The live block that holds `address`, and its heap.
    #[inline(always)]
    pub fn find(address: Address) -> Option<(AnyHeap, Block)> {
        let owner = AnyHeap::around(address);
        owner.heap().directory.block_at(address).map(|block| (owner, block))
    }

    /// The live block that starts at `address`, and its heap.
    #[inline(always)]
    pub fn find_start(address: Address) -> Option<(AnyHeap, Block)> {
        AnyHeap::find(address).filter(|(_, block)| block.address() == address)
    }

    #[inline(always)]
    pub fn heap(self) -> &'static Heap {
        match self {
            AnyHeap::Process => &HEAP,
            AnyHeap::Private(private) => &private.heap,
        }
    }

    #[inline]
    pub fn collector(self) -> &'static Collector {
        match self {
            AnyHeap::Process => &PROCESS_COLLECTOR,
            AnyHeap::Private(private) => &private.collector,
        }
    }

    #[inline]
    pub fn handle(self) -> Handle {
        match self {
            AnyHeap::Process => Handle::Process,
            AnyHeap::Private(private) => Handle::Private(&private.slots[0], private.serial),
        }
    }

    /// The cache that new blocks come from: the calling thread's, or the innermost road.
    #[inline(always)]
    pub fn cache(self) -> Option<&'static Cache> {
        match self {
            AnyHeap::Process => process::cache(),
            AnyHeap::Private(private) => Some(private.road()),
        }
    }

    /// What counts against the budget: the collectable bytes allocated, and memory outside the heap.
    pub(super) fn spent(self) -> usize {
        self.heap().allocated() + self.collector().pacer.outside()
    }

    /// Takes the program's word that it uses the barrier from now on. Returns the table's address.
    pub fn declare_barrier(self) -> Result<Address, Errno> {
        self.heap().forbid_callbacks();
        let cards = self.collector().barrier.declare()?;
        self.collector().progress.is_refused.set(false);
        Ok(Address::of(cards))
    }

    /// Whether an allocation may collect.
    #[inline]
    pub(super) fn collects_in_allocations(self) -> bool {
        matches!(self, AnyHeap::Process) || self.collector().options.collects_at_limit()
    }

    /// Sends the calling thread's next allocation of each size down the slow path.
    pub fn drop_claims(self) {
        self.set_settled(false);
        match self {
            AnyHeap::Process => _ = process::existing_cache().inspect(|cache| cache.retire_collectable(&HEAP)),
            AnyHeap::Private(private) => private.roads().for_each(|road| road.retire_collectable(&private.heap)),
        }
    }

    /// Says what the calling thread's inline test for a safepoint answers from now on.
    pub(super) fn set_settled(self, is_settled: bool) {
        self.existing_cache().inspect(|cache| cache.bins.is_settled.set(is_settled));
    }

    /// Like [`AnyHeap::cache`], but it makes none.
    pub(super) fn existing_cache(self) -> Option<&'static Cache> {
        if self.heap().is_private() { self.cache() } else { process::existing_cache() }
    }

    /// Sets an option that belongs to one heap.
    pub fn set_option(self, name: &[u8], value: &[u8]) -> Result<(), Errno> {
        self.heap().forbid_callbacks();
        options::load();
        self.collector().options.set(name, value, self.heap().is_private()).map(|()| self.drop_claims())
    }

    #[inline(always)]
    pub fn attachments(self) -> Guard<'static, Attachments> {
        self.heap().forbid_callbacks();
        let is_shared = matches!(self, AnyHeap::Process) && !internals::is_single_threaded();
        // SAFETY: one thread at a time uses a private heap, and a process's only thread starts none under the guard.
        unsafe { self.collector().attachments.lock_if(is_shared) }
    }

    /// The attachments, for a thread that has stopped the world. A marking thread, which no stop holds, may have them for a
    /// moment. After a `fork`, a thread that is gone may have left them half changed, and then there are none.
    pub fn attachments_if_whole(self) -> Option<Guard<'static, Attachments>> {
        const TRIES: u32 = 1000;
        (0..TRIES).find_map(|round| {
            (round > 0).then(|| time::back_off(round));
            self.collector().attachments.try_lock()
        })
    }
}

pub fn progress_at_fork(step: Fork) {
    PROCESS_COLLECTOR.progress.at_fork(step);
}

pub fn attachments_at_fork(step: Fork) {
    PROCESS_COLLECTOR.attachments.at_fork(step);
}
