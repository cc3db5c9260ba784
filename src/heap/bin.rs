//! Bins: the fast paths. A bin serves one class and kind for one thread or road, with no lock and no atomic update.
//!
//! A manual bin changes a bitmap with one store, after the block's address is in a register, so a thread may be stopped
//! anywhere in it. Collectable bins are in [`bump`](super::bump). A bin of zero bytes is valid and empty.

use core::cell::Cell;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering, compiler_fence};

use super::bump::BumpBin;
use super::class::{CLASSES, Class, divide};
use super::kind::{Kind, TypeId};
use super::page::Page;
use crate::os::arch::materialize;
use crate::os::relaxed::Relaxed;

/// The most just-freed hunks that a bin remembers. They are warm, but reusing many scatters what is built next.
const DEPTH: usize = 32;
/// One entry, in the low byte of a stack's state.
const ENTRY: u32 = 2;
/// One push, in the rest of the state.
const PUSH: u32 = 1 << 8;
/// Frees between looks at the clock. Fewer cost time; more delay giving back in a nearly idle program.
pub const FREES_PER_TICK: u16 = 128;
const TICK: u32 = FREES_PER_TICK as u32 * PUSH;

/// Names a bin within its cache.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BinId {
    pub kind: Kind,
    pub class: Class,
}

impl BinId {
    pub const COUNT: usize = Kind::ALL.len() * CLASSES;

    pub fn of(page: &Page) -> BinId {
        BinId { kind: page.kind(), class: page.class() }
    }

    pub fn from_index(index: usize) -> BinId {
        BinId { kind: Kind::ALL[index / CLASSES], class: Class::from_index((index % CLASSES) as u8) }
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.kind as usize * CLASSES + self.class.index()
    }
}

/// What every bin starts with.
#[repr(C)]
pub struct Bin {
    pub(super) page: Cell<Option<&'static Page>>,
    /// The address of the cache, once the bin has had a page.
    pub(super) cache: AtomicUsize,
    /// Where the search of the page goes on.
    pub(super) next_word: AtomicU32,
    /// Odd while a collectable bin changes what it has claimed.
    pub(super) version: AtomicU32,
}

/// The address of a bit, in bits.
#[derive(Clone, Copy)]
struct BitAddress(usize);

impl BitAddress {
    #[inline(always)]
    fn word(self) -> &'static AtomicU64 {
        // SAFETY: the address is that of a hunk's bit in a free bitmap.
        unsafe { &*core::ptr::with_exposed_provenance::<AtomicU64>(0).wrapping_add(self.0 / 64) }
    }

    #[inline(always)]
    fn mask(self) -> u64 {
        1 << (self.0 % 64)
    }
}

/// A bin of manual blocks, with its stack of just-freed hunks.
///
/// A hunk on the stack is free in its bitmap, which is what catches a second free. Its page still counts it as in use,
/// which keeps the page. The word is used only when the stack is empty, so no hunk is handed out twice.
#[repr(C, align(64))]
pub struct ManualBin {
    bin: Bin,
    /// The distance from this field to the word of the free bitmap that the bin allocates from. At distance 0 the word
    /// is this field, which has no bit set.
    word: Cell<usize>,
    /// The address of that word's first hunk.
    base: Cell<usize>,
    size: Cell<usize>,
    /// The stack's height, and above it the number of pushes.
    stack_state: Cell<u32>,
    /// The bits of the state that mean that the stack is full, or that a tick is due.
    stack_stop: Cell<u32>,
    stack: Stack,
}

#[repr(align(16))]
struct Stack([Cell<(usize, BitAddress)>; DEPTH]);

/// What a free left to do.
#[derive(Clone, Copy)]
pub enum Freed {
    Done,
    /// The hunk is free, but its page has not counted it.
    Uncounted,
    /// Nothing was done: the pointer is no live block of this thread's, or its page is flagged.
    Refused,
}

impl ManualBin {
    pub(super) fn open(&self, class: Class) {
        // Big hunks that wait on a stack would strand too much memory.
        let depth = DEPTH.min((64 << 10) / class.size()).max(2).next_power_of_two();
        self.stack_stop.set((depth as u32 * ENTRY) | TICK);
        self.size.set(class.size());
    }

    /// Makes the fast path allocate from a word of `page`.
    #[inline]
    pub(super) fn aim(&self, page: &Page, word: usize) {
        self.bin.next_word.set(word as u32 + 1);
        self.base.set(page.address_of(word * 64));
        self.word.set((page.free(word).as_ptr() as usize).wrapping_sub(self.word.as_ptr() as usize));
    }

    /// Makes the fast path fail once the stack is empty.
    pub(super) fn unaim(&self) {
        self.word.set(0);
    }

    #[inline(always)]
    fn take_from_word(&self) -> Option<usize> {
        // SAFETY: the distance leads to a word of the current page's bitmap, or to the field itself.
        let bitmap = unsafe { &*((self.word.as_ptr() as usize).wrapping_add(self.word.get()) as *const AtomicU64) };
        let bits = bitmap.get();
        let bit = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        let address = materialize(self.base.get() + bit * self.size.get());
        bitmap.store(bits & (bits - 1), Ordering::Release);
        Some(address)
    }

    #[inline(always)]
    fn slot(&self, state: u32) -> &Cell<(usize, BitAddress)> {
        // SAFETY: the low byte of a state is the height in words, and callers pass one below the depth.
        unsafe { &*self.stack.0.as_ptr().cast::<usize>().add(state as u8 as usize).cast() }
    }

    #[inline(always)]
    fn pop(&self) -> Option<(usize, BitAddress)> {
        let state = self.stack_state.get();
        (state as u8 != 0).then(|| {
            self.stack_state.set(state - ENTRY);
            self.slot(state - ENTRY).get()
        })
    }

    #[inline(always)]
    fn take(&self) -> Option<usize> {
        let Some((address, bit)) = self.pop() else { return self.take_from_word() };
        let address = materialize(address);
        bit.word().store(bit.word().get() & !bit.mask(), Ordering::Release);
        Some(address)
    }

    /// Frees hunk `index` of `page`, which this bin owns.
    #[inline(always)]
    pub(super) fn put(&self, page: &Page, index: usize, address: usize) -> Freed {
        // SAFETY: only the owner changes the shape of its pages.
        let bit = BitAddress(index + unsafe { page.free_bit.settled() });
        let bits = bit.word().get();
        if bits | bit.mask() == bits {
            core::hint::cold_path();
            return Freed::Refused;
        }
        bit.word().store(bits | bit.mask(), Ordering::Release);
        let state = self.stack_state.get();
        if state & self.stack_stop.get() == 0 {
            self.slot(state).set((address, bit));
            // A `fork` may copy the bin at any point.
            compiler_fence(Ordering::Release);
            self.stack_state.set(state + ENTRY + PUSH);
            return Freed::Done;
        }
        if state & TICK == 0 && page.count_free() { Freed::Done } else { Freed::Uncounted }
    }

    /// Starts a new count of pushes.
    pub(super) fn restart_ticks(&self) {
        self.stack_state.set(self.stack_state.get() % PUSH);
    }

    /// Empties the stack. The pages of the hunks have yet to count them.
    pub(super) fn drain(&self) -> impl Iterator<Item = usize> {
        core::iter::from_fn(|| self.pop().map(|(address, _)| address))
    }

    /// The hunks on the stack.
    pub(super) fn stacked(&self) -> impl Iterator<Item = usize> {
        let height = self.stack_state.get() % PUSH / ENTRY;
        self.stack.0[..height as usize].iter().map(|slot| slot.get().0)
    }
}

impl Page {
    /// Counts a free by the owner, unless that would make it time to file the page anew.
    #[inline(always)]
    pub(super) fn count_free(&self) -> bool {
        let left = self.countdown.get() - 1;
        if left != 0 {
            // Another thread may release the page as soon as it sees the count.
            self.countdown.store(left, Ordering::Release);
        }
        left != 0
    }
}

/// All the bins of a cache.
#[repr(C)]
pub struct Bins {
    manual: [ManualBin; CLASSES],
    collectable: [BumpBin; BinId::COUNT - CLASSES],
}

impl Bins {
    #[inline(always)]
    pub fn manual(&self, class: Class) -> &ManualBin {
        &self.manual[class.index()]
    }

    /// The bin for a kind other than manual.
    #[inline(always)]
    pub(super) fn collectable(&self, id: BinId) -> &BumpBin {
        &self.collectable[id.index() - CLASSES]
    }

    #[inline(always)]
    pub fn get(&self, id: BinId) -> &Bin {
        if id.kind == Kind::Manual { &self.manual(id.class).bin } else { &self.collectable(id).bin }
    }

    /// Allocates a block, if that takes no more than a few stores.
    #[inline(always)]
    pub fn take(&self, type_id: TypeId, class: Class) -> Option<usize> {
        match type_id.kind() {
            Kind::Manual => self.manual(class).take(),
            kind => self.collectable(BinId { kind, class }).take(type_id),
        }
    }

    /// Frees `address` if it is a live manual hunk of these bins. `entry` is its entry in the directory.
    #[inline(always)]
    pub fn put(&self, entry: &Page, address: usize) -> Freed {
        let owner = entry.owner.get();
        if owner.wrapping_sub(self as *const Bins as usize) >= size_of_val(&self.manual) {
            return Freed::Refused;
        }
        // SAFETY: only the owner changes the shape of its pages.
        let (first, reciprocal) = unsafe { (entry.first.settled(), entry.reciprocal.settled()) };
        let (index, true) = divide(address.wrapping_sub(first), reciprocal) else {
            core::hint::cold_path();
            return Freed::Refused;
        };
        // SAFETY: an owner is a bin, and this one lies among the manual ones.
        unsafe { &*(owner as *const ManualBin) }.put(entry, index, address)
    }
}
