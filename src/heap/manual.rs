//! Bins of manual blocks: the fast paths of `malloc` and `free`.
//!
//! A hunk on a bin's stack is free in its bitmap, which is what catches a second free. Its page still counts it as in
//! use, which keeps the page. The bin takes from a word of the bitmap only when the stack is empty, so no hunk is handed
//! out twice.
//!
//! A bitmap changes with one store, after the block's address is in a register, so a thread may be stopped anywhere.

use core::cell::Cell;
use core::sync::atomic::{AtomicU64, Ordering, compiler_fence};

use super::bin::Bin;
use super::block::Block;
use super::class::{CLASSES, Class};
use super::page::Page;
use crate::os::arch::{self, materialize};
use crate::os::relaxed::Relaxed;

/// The most just-freed hunks that a bin remembers. With few, a stack is often full or empty, which no processor
/// predicts; with many, what is built next is scattered.
const DEPTH: usize = 128;
/// The most bytes that wait on a stack of big hunks, unless that is fewer than two.
const STACKED_BYTES: usize = 64 << 10;
/// Frees between looks at the clock. Fewer cost time; more delay giving back in a nearly idle program.
pub const FREES_PER_TICK: u16 = 128;

/// The address of a bit, in bits.
#[derive(Clone, Copy)]
struct BitAddress(usize);

impl BitAddress {
    /// Sets the bit and goes on with `then`, unless it was set already.
    #[inline(always)]
    fn free(self, then: impl FnOnce() -> Freed) -> Freed {
        // SAFETY: the address is that of a hunk's bit in a free bitmap, which only this thread writes.
        if !unsafe { arch::set_bit(self.0) } {
            core::hint::cold_path();
            return Freed::Refused;
        }
        then()
    }

    #[inline(always)]
    fn take(self) {
        // SAFETY: as above.
        unsafe { arch::clear_bit(self.0) }
    }
}

/// A just-freed hunk, or none if its address is 0.
#[derive(Clone, Copy)]
struct Spare {
    address: usize,
    bit: BitAddress,
}

/// Where each class's slots start among a cache's, and where the last class's end.
const STARTS: [usize; CLASSES + 1] = {
    let (mut starts, mut index) = ([0; _], 0);
    while index < CLASSES {
        let depth = STACKED_BYTES / Class::from_index(index as u8).size();
        starts[index + 1] = starts[index]
            + 1
            + if depth < 2 {
                2
            } else if depth < DEPTH {
                depth
            } else {
                DEPTH
            };
        index += 1;
    }
    starts
};

/// Room for the just-freed hunks of a cache's bins. Each bin's first slot stays empty.
pub struct Stacks([Cell<Spare>; STARTS[CLASSES]]);

impl Stacks {
    fn of(&self, class: Class) -> &[Cell<Spare>] {
        &self.0[STARTS[class.index()]..STARTS[class.index() + 1]]
    }
}

#[repr(C, align(128))]
pub struct ManualBin {
    pub(super) bin: Bin,
    /// A copy of the stack's last slot in use. A processor holds later loads back until it knows where `malloc` and
    /// its caller store, so both addresses are kept one load away.
    top: Cell<Spare>,
    /// That slot, and the last that may be used.
    slot: Cell<*const Cell<Spare>>,
    last_slot: Cell<*const Cell<Spare>>,
    pushes_to_tick: Cell<u32>,
    /// The distance from this field to the word of the free bitmap that the bin allocates from. At distance 0 the word
    /// is this field, which has no bit set.
    word: Cell<usize>,
    /// The address of that word's first hunk.
    base: Cell<usize>,
    size: Cell<usize>,
}

/// What a free left to do.
#[derive(Clone, Copy)]
pub enum Freed {
    Done,
    /// The hunk is free, and there is a chore for its page's owner.
    With(&'static Page, Chore),
    /// Nothing was done: the pointer is no live block of this thread's, or its page is flagged.
    Refused,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Chore {
    /// Look at the clock.
    Tick,
    /// First have the page count the hunk, which is on no stack.
    Count,
}

impl Freed {
    /// Does what is left, with one of the two.
    #[inline(always)]
    pub fn finish(self, attend: impl FnOnce(&'static Page, Chore), refused: impl FnOnce()) {
        match self {
            Freed::Done => {}
            Freed::With(page, chore) => attend(page, chore),
            Freed::Refused => refused(),
        }
    }
}

impl ManualBin {
    /// Readies the bin for its first page. `stacks` must stay where it is for as long as the bin is used.
    pub(super) fn open(&self, class: Class, stacks: &Stacks) {
        let slots = stacks.of(class);
        self.slot.set(slots.as_ptr());
        self.last_slot.set(slots.as_ptr_range().end.wrapping_sub(1));
        self.size.set(class.size());
        self.restart_ticks();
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

    /// Copies the top from its slot, in a bin that is open.
    #[inline(always)]
    pub(super) fn refresh_top(&self) {
        // SAFETY: an open bin's slot lies in its stack.
        let Spare { address, bit } = unsafe { &*self.slot.get() }.get();
        // As one vector, the load would stall on the two stores that filled the slot.
        self.top.set(Spare { address: materialize(address), bit });
    }

    #[inline(always)]
    fn pop(&self) -> Option<Spare> {
        let top = Some(self.top.get()).filter(|top| top.address != 0)?;
        self.slot.set(materialize(self.slot.get().wrapping_sub(1) as usize) as _);
        self.refresh_top();
        Some(top)
    }

    #[inline(always)]
    pub(super) fn take(&self) -> Option<usize> {
        let Some(Spare { address, bit }) = self.pop() else { return self.take_from_word() };
        let address = materialize(address);
        bit.take();
        Some(address)
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.slot.get() == self.last_slot.get()
    }

    /// Frees the hunk at `address`, whose page this bin owns.
    ///
    /// The bit's address takes longest to find, and loads after its store would wait for it. So none comes after.
    #[inline(always)]
    pub(super) fn put(&self, Block { page, index }: Block, address: usize) -> Freed {
        // SAFETY: only the owner changes the shape of its pages.
        let bit = BitAddress(index + unsafe { page.free_bit.settled() });
        let slot = self.slot.get();
        if self.is_full() {
            let countdown = page.countdown.get();
            return bit
                .free(|| if page.count_down_from(countdown) { Freed::Done } else { Freed::With(page, Chore::Count) });
        }
        let push = |outcome| {
            bit.free(|| {
                self.push(slot, Spare { address, bit });
                outcome
            })
        };
        self.pushes_to_tick.set(self.pushes_to_tick.get().wrapping_sub(1));
        if self.pushes_to_tick.get() == 0 {
            core::hint::cold_path();
            return push(Freed::With(page, Chore::Tick));
        }
        push(Freed::Done)
    }

    /// Fills the slot after `slot`, which is the last in use but not the last of all.
    #[inline(always)]
    fn push(&self, slot: *const Cell<Spare>, spare: Spare) {
        let slot = materialize(slot.wrapping_add(1) as usize) as *const Cell<Spare>;
        self.top.set(spare);
        // SAFETY: the slot before it was not the last.
        unsafe { &*slot }.set(spare);
        // A `fork` may copy the bin at any point. Its child refreshes the top.
        compiler_fence(Ordering::Release);
        self.slot.set(slot);
    }

    /// Starts a new count of pushes.
    pub(super) fn restart_ticks(&self) {
        self.pushes_to_tick.set(FREES_PER_TICK.into());
    }

    /// Empties the stack. The pages of the hunks have yet to count them.
    pub(super) fn drain(&self) -> impl Iterator<Item = usize> {
        core::iter::from_fn(|| self.pop().map(|spare| spare.address))
    }

    /// The hunks on the stack.
    pub(super) fn stacked(&self, class: Class, stacks: &Stacks) -> impl Iterator<Item = usize> {
        let slots = stacks.of(class)[1..].iter().take_while(|&slot| core::ptr::from_ref(slot) <= self.slot.get());
        slots.map(|slot| slot.get().address)
    }
}

impl Page {
    /// Counts a free by the owner, unless that would make it time to file the page anew.
    #[inline(always)]
    pub(super) fn count_free(&self) -> bool {
        self.count_down_from(self.countdown.get())
    }

    #[inline(always)]
    fn count_down_from(&self, countdown: u16) -> bool {
        let left = countdown - 1;
        if left != 0 {
            // Another thread may release the page as soon as it sees the count.
            self.countdown.store(left, Ordering::Release);
        }
        left != 0
    }
}
