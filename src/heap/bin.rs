//! Bins: the fast paths. A bin serves one class and kind for one thread or road, with no lock and no atomic update.
//!
//! Each path changes a bitmap with one store, after the block's address is in a register, so a thread may be stopped
//! anywhere in one. A bin of zero bytes is valid and empty.

use core::cell::Cell;
use core::sync::atomic::{AtomicU16, AtomicU64, AtomicUsize, Ordering, compiler_fence};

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

#[repr(C, align(64))]
pub struct Bin {
    /// The distance from this bin to the bitmap word that it allocates from: a word of the free bitmap for manual
    /// blocks, of the claimed one for others. At distance 0 the word is this field, which has no bit set.
    word: Cell<usize>,
    /// The address of that word's first hunk, and of that hunk's type.
    base: Cell<usize>,
    types: Cell<usize>,
    size: Cell<usize>,
    /// The stack's height, and above it the number of pushes.
    stack_state: Cell<u32>,
    /// The bits of the state that mean that the stack is full, or that a tick is due.
    stack_stop: Cell<u32>,
    pub(super) page: Cell<Option<&'static Page>>,
    /// Where the search of the page goes on.
    pub(super) next_word: Cell<usize>,
    /// The address of the cache, once the bin has had a page.
    pub(super) cache: AtomicUsize,
}

impl Bin {
    pub(super) fn open(&self, cache: usize, class: Class) {
        // Big hunks that wait on a stack would strand too much memory.
        let depth = DEPTH.min((64 << 10) / class.size()).max(2).next_power_of_two();
        self.stack_stop.set((depth as u32 * ENTRY) | TICK);
        self.size.set(class.size());
        self.cache.set(cache);
    }

    /// Makes the fast path allocate from `bitmap`, which is word `word` of a bitmap of `page`.
    #[inline]
    pub(super) fn aim(&self, page: &Page, word: usize, bitmap: &AtomicU64) {
        self.base.set(page.address_of(word * 64));
        self.types.set(page.type_slot(word * 64).as_ptr() as usize);
        self.word.set((bitmap.as_ptr() as usize).wrapping_sub(self as *const Bin as usize));
    }

    /// Makes the fast path fail.
    pub(super) fn unaim(&self) {
        self.word.set(0);
    }

    #[inline(always)]
    fn bitmap(&self) -> &AtomicU64 {
        // SAFETY: the distance leads to a word of the current page's bitmaps, or to this bin's first field.
        unsafe { &*((self as *const Bin as usize).wrapping_add(self.word.get()) as *const AtomicU64) }
    }

    /// Takes the lowest hunk of the current word.
    #[inline(always)]
    pub(super) fn take(&self, type_id: TypeId) -> Option<usize> {
        let bitmap = self.bitmap();
        let bits = bitmap.get();
        let bit = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        Bin::set_type(self.types.get(), bit, type_id);
        let address = materialize(self.base.get() + bit * self.size.get());
        bitmap.store(bits & (bits - 1), Ordering::Release);
        Some(address)
    }

    /// Takes hunks of the current word for as many of `blocks` as it can. Returns how many.
    #[inline]
    pub(super) fn take_many(&self, type_id: TypeId, blocks: &mut [usize]) -> usize {
        let (mut bits, base, size, types) = (self.bitmap().get(), self.base.get(), self.size.get(), self.types.get());
        let count = blocks.len().min(bits.count_ones() as usize);
        for slot in &mut blocks[..count] {
            let bit = bits.trailing_zeros() as usize;
            Bin::set_type(types, bit, type_id);
            *slot = base + bit * size;
            bits &= bits - 1;
        }
        if count > 0 {
            self.bitmap().store(bits, Ordering::Release);
        }
        count
    }

    #[inline(always)]
    fn set_type(types: usize, bit: usize, type_id: TypeId) {
        if type_id.kind() == Kind::Typed {
            // SAFETY: a typed page has a slot for each hunk.
            unsafe { &*(types as *const AtomicU16).add(bit) }.set(type_id.0);
        }
    }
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
#[repr(C)]
pub struct ManualBin {
    pub bin: Bin,
    stack: [Cell<(usize, BitAddress)>; DEPTH],
}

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
    #[inline(always)]
    fn slot(&self, state: u32) -> &Cell<(usize, BitAddress)> {
        // SAFETY: the low byte of a state is the height in words, and callers pass one below the depth.
        unsafe { &*self.stack.as_ptr().cast::<usize>().add(state as u8 as usize).cast() }
    }

    #[inline(always)]
    fn pop(&self) -> Option<(usize, BitAddress)> {
        let state = self.bin.stack_state.get();
        (state as u8 != 0).then(|| {
            self.bin.stack_state.set(state - ENTRY);
            self.slot(state - ENTRY).get()
        })
    }

    #[inline(always)]
    fn take(&self) -> Option<usize> {
        let Some((address, bit)) = self.pop() else { return self.bin.take(TypeId::MANUAL) };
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
        let state = self.bin.stack_state.get();
        if state & self.bin.stack_stop.get() == 0 {
            self.slot(state).set((address, bit));
            // A `fork` may copy the bin at any point.
            compiler_fence(Ordering::Release);
            self.bin.stack_state.set(state + ENTRY + PUSH);
            return Freed::Done;
        }
        if state & TICK == 0 && page.count_free() { Freed::Done } else { Freed::Uncounted }
    }

    /// Starts a new count of pushes.
    pub(super) fn restart_ticks(&self) {
        self.bin.stack_state.set(self.bin.stack_state.get() % PUSH);
    }

    /// Empties the stack. The pages of the hunks have yet to count them.
    pub(super) fn drain(&self) -> impl Iterator<Item = usize> {
        core::iter::from_fn(|| self.pop().map(|(address, _)| address))
    }

    /// The hunks on the stack.
    pub(super) fn stacked(&self) -> impl Iterator<Item = usize> {
        let height = self.bin.stack_state.get() % PUSH / ENTRY;
        self.stack[..height as usize].iter().map(|slot| slot.get().0)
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
    collectable: [Bin; BinId::COUNT - CLASSES],
}

impl Bins {
    #[inline(always)]
    pub fn manual(&self, class: Class) -> &ManualBin {
        &self.manual[class.index()]
    }

    #[inline(always)]
    pub fn get(&self, id: BinId) -> &Bin {
        if id.kind == Kind::Manual { &self.manual(id.class).bin } else { &self.collectable[id.index() - CLASSES] }
    }

    /// Allocates a block, if that takes no more than changing a bit.
    #[inline(always)]
    pub fn take(&self, type_id: TypeId, class: Class) -> Option<usize> {
        match type_id.kind() {
            Kind::Manual => self.manual(class).take(),
            kind => self.get(BinId { kind, class }).take(type_id),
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
            return Freed::Refused;
        };
        // SAFETY: an owner is a bin, and this one lies among the manual ones.
        unsafe { &*(owner as *const ManualBin) }.put(entry, index, address)
    }
}
