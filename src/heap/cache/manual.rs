//! Bins of manual blocks: the fast paths of `malloc` and `free`.
//!
//! A hunk on a bin's stack is free in its bitmap, which is what catches a second free. Its page still counts it as in
//! use, which keeps the page. The bin takes from a word of the bitmap only when the stack is empty, so no hunk is handed
//! out twice.
//!
//! A bitmap changes with one store, after the block's address is in a register, so a thread may be stopped anywhere.

use core::cell::Cell;
use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, Ordering, compiler_fence};

use super::bin::Bin;
use super::bin::Bins;
use crate::base::address::Address;
use crate::base::relaxed::Relaxed;
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::heap::page::class::MANUAL_CLASSES;
use crate::heap::page::class::{CLASSES, Class};
use crate::os::arch::{self, materialize};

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

/// A just-freed hunk, or none if its address is null.
#[derive(Clone, Copy)]
struct FreedHunk {
    address: Address,
    bit: BitAddress,
}

/// Where each class's slots start among a cache's, and where the last class's end.
const STARTS: [usize; MANUAL_CLASSES + 1] = {
    let (mut starts, mut index) = ([0; _], 0);
    while index < MANUAL_CLASSES {
        // A fitted class may have any size. The bin of mixed pages has no stack, so it counts every free.
        let depth = match index {
            ..CLASSES => depth(Class::from_index(index as u8).fixed_size()),
            _ if index + 1 < MANUAL_CLASSES => DEPTH,
            _ => 0,
        };
        starts[index + 1] = starts[index] + 1 + depth;
        index += 1;
    }
    starts
};

const fn depth(size: usize) -> usize {
    match STACKED_BYTES / size {
        ..2 => 2,
        depth @ 2..DEPTH => depth,
        _ => DEPTH,
    }
}

/// Room for the just-freed hunks of a cache's bins. Each bin's first slot stays empty.
pub struct FreeStacks([Cell<FreedHunk>; STARTS[MANUAL_CLASSES]]);

impl FreeStacks {
    fn of(&self, class: Class) -> &[Cell<FreedHunk>] {
        &self.0[STARTS[class.index()]..STARTS[class.index() + 1]]
    }
}

#[repr(C, align(128))]
pub struct ManualBin {
    pub(in crate::heap) bin: Bin,
    /// A copy of the stack's last slot in use. It lets `malloc` find the block and its bit with one load each. That
    /// matters because a processor holds later loads back until it knows the address of every earlier store.
    top: Cell<FreedHunk>,
    /// That slot, and the last that may be used.
    slot: Cell<*const Cell<FreedHunk>>,
    last_slot: Cell<*const Cell<FreedHunk>>,
    pushes_to_tick: Cell<u32>,
    /// The distance from this field to the word of the free bitmap that the bin allocates from. With no such word it is
    /// 0, and so names this field itself, which then reads as a word with no free hunk.
    word: Cell<usize>,
    /// The address of that word's first hunk.
    base: Cell<Address>,
    size: Cell<usize>,
}

/// What a free left to do.
#[derive(Clone, Copy)]
pub enum Freed {
    Done,
    /// The hunk is free, and its page's owner has to finish.
    With(&'static Page, FollowUp),
    /// Nothing was done: the pointer is no live block of this thread's, or its page is flagged.
    Refused,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum FollowUp {
    /// Look at the clock.
    Tick,
    /// First have the page count the hunk, which is on no stack.
    Count,
}

impl Freed {
    /// Does what is left, with one of the two.
    #[inline(always)]
    pub fn finish(self, follow_up: impl FnOnce(&'static Page, FollowUp), refused: impl FnOnce()) {
        match self {
            Freed::Done => {}
            Freed::With(page, what) => follow_up(page, what),
            Freed::Refused => refused(),
        }
    }
}

impl ManualBin {
    /// Readies the bin for its first page. `stacks` must stay where it is for as long as the bin is used.
    pub(in crate::heap) fn open(&self, class: Class, stacks: &FreeStacks) {
        let slots = stacks.of(class);
        let slots = &slots[..slots.len().min(1 + depth(class.size()))];
        self.slot.set(slots.as_ptr());
        self.last_slot.set(slots.as_ptr_range().end.wrapping_sub(1));
        self.size.set(class.size());
        self.restart_ticks();
    }

    /// Makes the fast path allocate from a word of `page`.
    #[inline]
    pub(in crate::heap) fn select(&self, page: &Page, word: usize) {
        self.bin.next_word.set(word as u32 + 1);
        self.base.set(page.address_of(word * 64));
        self.word.set((page.free(word).as_ptr() as usize).wrapping_sub(self.word.as_ptr() as usize));
    }

    /// Goes on to the next word of the current page that has a free hunk, and takes that. The stack is empty.
    #[inline(always)]
    pub(super) fn take_from_next_word(&self, bins: &Bins) -> Option<Address> {
        let (page, word) = self.bin.next_free_word()?;
        self.select(page, word);
        self.take(bins)
    }

    /// Makes the fast path fail once the stack is empty.
    pub(in crate::heap) fn deselect(&self) {
        self.word.set(0);
    }

    #[inline(always)]
    fn take_from_word(&self) -> Option<Address> {
        let distance = self.word.get();
        // SAFETY: the distance leads to a word of the current page's bitmap, or to the field itself.
        let bitmap = unsafe { &*((self.word.as_ptr() as usize).wrapping_add(distance) as *const AtomicU64) };
        let bits = bitmap.get();
        let bit = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        let address = materialize(self.base.get() + bit * self.size.get());
        // SAFETY: that is the same word, which only this thread writes.
        unsafe { arch::keep_bits::<{ offset_of!(ManualBin, word) }>(Address::of(self), distance, bits - 1) };
        Some(address)
    }

    /// Copies the top from its slot, in a bin that is open.
    #[inline(always)]
    pub(in crate::heap) fn refresh_top(&self) {
        // SAFETY: an open bin's slot lies in its stack.
        let FreedHunk { address, bit } = unsafe { &*self.slot.get() }.get();
        // As one vector, the load would stall on the two stores that filled the slot.
        self.top.set(FreedHunk { address: materialize(address), bit });
    }

    #[inline(always)]
    fn pop(&self) -> Option<FreedHunk> {
        let top = Some(self.top.get()).filter(|top| !top.address.is_null())?;
        self.slot.set(materialize(Address::of(self.slot.get().wrapping_sub(1))).as_ptr());
        self.refresh_top();
        Some(top)
    }

    #[inline(always)]
    pub(in crate::heap) fn take(&self, bins: &Bins) -> Option<Address> {
        let Some(FreedHunk { address, bit }) = self.pop() else {
            return self.take_from_word().map(|address| bins.once_trimmed(address));
        };
        let address = materialize(address);
        bit.take();
        Some(bins.once_trimmed(address))
    }

    #[inline(always)]
    pub(in crate::heap) fn is_full(&self) -> bool {
        self.slot.get() == self.last_slot.get()
    }

    /// Frees the hunk at `address`, whose page this bin owns.
    ///
    /// The bit's address takes longest to find, and loads after its store would wait for it. So none comes after.
    #[inline(always)]
    pub(in crate::heap) fn put(&self, Block { page, index }: Block, address: Address) -> Freed {
        // SAFETY: only the owner changes the shape of its pages.
        let bit = BitAddress(index + unsafe { page.free_bit.settled() });
        let slot = self.slot.get();
        if self.is_full() {
            let countdown = page.countdown.get();
            return bit.free(|| {
                if page.count_down_from(countdown) { Freed::Done } else { Freed::With(page, FollowUp::Count) }
            });
        }
        let push = |outcome| {
            bit.free(|| {
                self.push(slot, FreedHunk { address, bit });
                outcome
            })
        };
        self.pushes_to_tick.set(self.pushes_to_tick.get().wrapping_sub(1));
        if self.pushes_to_tick.get() == 0 {
            core::hint::cold_path();
            return push(Freed::With(page, FollowUp::Tick));
        }
        push(Freed::Done)
    }

    /// Fills the slot after `slot`, which is the last in use but not the last of all.
    #[inline(always)]
    fn push(&self, slot: *const Cell<FreedHunk>, spare: FreedHunk) {
        let slot = materialize(Address::of(slot.wrapping_add(1))).as_ptr::<Cell<FreedHunk>>().cast_const();
        self.top.set(spare);
        // SAFETY: the slot before it was not the last.
        unsafe { &*slot }.set(spare);
        // A `fork` may copy the bin at any point. Its child refreshes the top.
        compiler_fence(Ordering::Release);
        self.slot.set(slot);
    }

    /// Starts a new count of pushes.
    pub(in crate::heap) fn restart_ticks(&self) {
        self.pushes_to_tick.set(FREES_PER_TICK.into());
    }

    /// Empties the stack. The pages of the hunks have yet to count them.
    pub(in crate::heap) fn drain(&self) -> impl Iterator<Item = Address> {
        core::iter::from_fn(|| self.pop().map(|spare| spare.address))
    }

    /// The hunks on the stack.
    pub(in crate::heap) fn stacked(&self, class: Class, stacks: &FreeStacks) -> impl Iterator<Item = Address> {
        let slots = stacks.of(class)[1..].iter().take_while(|&slot| core::ptr::from_ref(slot) <= self.slot.get());
        slots.map(|slot| slot.get().address)
    }
}

impl Page {
    /// Counts a free by the owner, unless that would make it time to file the page anew.
    #[inline(always)]
    pub(in crate::heap) fn count_free(&self) -> bool {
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
