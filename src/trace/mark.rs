//! Setting marks: from an address to its block and its bit.
//!
//! Whether a block is marked already cannot be predicted, so a batch is marked without a branch on it. Markers that
//! work together first read a whole batch's bits, so that their misses overlap, and update only the clear ones.

use core::sync::atomic::{AtomicU64, Ordering};

use super::marker::{BATCH_LEN, Marker};
use super::work::{Task, Work};
use crate::heap::block::Block;
use crate::heap::class::{PAGE, divide};
use crate::heap::kind::Kind;
use crate::heap::page::{Page, State, Trace};
use crate::os::arch;
use crate::os::relaxed::Relaxed;

/// A hunk's mark, and the work of scanning it.
#[derive(Clone, Copy)]
pub(super) struct Unmarked {
    word: *const AtomicU64,
    bit: u64,
    work: Work,
}

impl Unmarked {
    #[inline(always)]
    fn word(self) -> &'static AtomicU64 {
        // SAFETY: it is a word of a traced page's marks.
        unsafe { &*self.word }
    }

    #[inline(always)]
    fn has_pointers(self) -> bool {
        !self.work.is_leaf()
    }
}

/// What the directory says about an address.
enum Target {
    Nothing,
    Hunk(Unmarked),
    /// It takes a closer look.
    Unclear,
}

/// Says whether a pointer this far into a block keeps it. The usual answer, yes, compiles to nothing.
trait Counts: Fn(usize) -> bool + Copy {}
impl<F: Fn(usize) -> bool + Copy> Counts for F {}

/// Looks up an `offset` into the heap that starts at `base` and has these `entries`. It must be at a place in
/// its hunk that `counts`.
#[inline(always)]
fn look_up(entries: *const Page, base: usize, offset: usize, counts: impl Counts) -> Target {
    // SAFETY: only offsets that have entries get this far.
    let page = unsafe { &*entries.add(offset / PAGE) };
    let trace = page.trace();
    if !matches!(trace, Trace::Leaf | Trace::Words | Trace::Typed) {
        return if trace == Trace::Closely || page.state() == State::Rest { Target::Unclear } else { Target::Nothing };
    }
    let (first, reciprocal, size) = page.geometry();
    let Some(inside) = (base + offset).checked_sub(first) else { return Target::Nothing };
    let (index, _) = divide(inside, reciprocal);
    if !counts(inside - index * size) {
        return Target::Nothing;
    }
    let work = Work::for_hunk(trace, first + index * size, size);
    Target::Hunk(Unmarked { word: page.marks(index / 64), bit: 1 << (index % 64), work })
}

impl Marker<'_> {
    /// Marks the block that holds `address`, and has it scanned. Returns it if nobody had marked it yet.
    #[inline]
    pub fn mark(&mut self, address: usize) -> Option<Block> {
        let block = self.tracer.heap.directory.hunk_at(address).filter(|block| block.page.is_traced())?;
        self.set_mark(block.page.marks(block.word()), block.bit()).then_some(())?;
        match block.page.trace() {
            Trace::Words => self.push_marked(Work::new(Task::Words, block.address(), block.size())),
            _ if block.page.kind() == Kind::Leaf => {}
            _ => self.push_marked(Work::new(Task::Block, block.address(), 0)),
        }
        Some(block)
    }

    /// Returns whether the bit was clear.
    #[inline(always)]
    fn set_mark(&self, word: &AtomicU64, bit: u64) -> bool {
        let marks = word.get();
        if marks & bit != 0 {
            false
        } else if self.is_parallel() {
            word.fetch_or(bit, Ordering::SeqCst) & bit == 0
        } else {
            word.set(marks | bit);
            true
        }
    }

    /// Marks the batch, and empties it.
    #[inline(never)]
    pub(super) fn mark_batch(&mut self) {
        match self.offsets {
            None => self.mark_batch_at(|_| true),
            Some(offsets) => self.mark_batch_at(|offset| offsets.has(offset)),
        }
    }

    #[inline(always)]
    fn mark_batch_at(&mut self, counts: impl Counts) {
        let mut unclear = core::mem::take(&mut self.batch_len);
        if self.make_room(2 * BATCH_LEN) {
            unclear =
                if self.is_parallel() { self.mark_together(unclear, counts) } else { self.mark_alone(unclear, counts) };
        }
        for position in 0..unclear {
            let address = self.base + self.buffers.batch[position];
            if self.tracer.heap.directory.hunk_at(address).is_none_or(|block| counts(address - block.address())) {
                self.mark(address);
            }
        }
    }

    /// Calls `each` for the hunks in the batch. Moves the offsets that are unclear to its front, and counts them.
    #[inline(always)]
    fn sort_batch(
        entries: *const Page,
        base: usize,
        batch: &mut [usize],
        counts: impl Counts,
        mut each: impl FnMut(Unmarked),
    ) -> usize {
        let mut unclear = 0;
        for position in 0..batch.len() {
            match look_up(entries, base, batch[position], counts) {
                Target::Hunk(hunk) => each(hunk),
                Target::Nothing => {}
                Target::Unclear => {
                    core::hint::cold_path();
                    batch[unclear] = batch[position];
                    unclear += 1;
                }
            }
        }
        unclear
    }

    fn mark_alone(&mut self, len: usize, counts: impl Counts) -> usize {
        let (stack, mut top) = (&mut self.buffers.stack, self.stack_len);
        let unclear = Self::sort_batch(self.entries, self.base, &mut self.buffers.batch[..len], counts, |hunk| {
            let marks = hunk.word().get();
            hunk.word().set(marks | hunk.bit);
            stack[top % stack.len()] = hunk.work;
            top += usize::from((marks & hunk.bit == 0) & hunk.has_pointers());
        });
        self.stack_len = top;
        unclear
    }

    fn mark_together(&mut self, len: usize, counts: impl Counts) -> usize {
        let (unmarked, mut count) = (&mut self.buffers.unmarked, 0);
        let unclear = Self::sort_batch(self.entries, self.base, &mut self.buffers.batch[..len], counts, |hunk| {
            unmarked[count % unmarked.len()] = hunk;
            count += usize::from(hunk.word().get() & hunk.bit == 0);
        });
        unmarked[..count].iter().for_each(|hunk| arch::prefetch_to_write(hunk.word as usize));
        let (stack, mut top) = (&mut self.buffers.stack, self.stack_len);
        for hunk in &unmarked[..count] {
            let was_clear = hunk.word().fetch_or(hunk.bit, Ordering::Relaxed) & hunk.bit == 0;
            stack[top % stack.len()] = hunk.work;
            top += usize::from(was_clear & hunk.has_pointers());
        }
        self.stack_len = top;
        unclear
    }

    /// Follows a batch of one, with nothing else to do, for as long as each block leads to one more: a linked list.
    #[inline(never)]
    pub(super) fn follow_chain(&mut self) {
        match self.offsets {
            None => self.follow_chain_at(|_| true),
            Some(offsets) => self.follow_chain_at(|offset| offsets.has(offset)),
        }
    }

    #[inline(always)]
    fn follow_chain_at(&mut self, counts: impl Counts) {
        while self.batch_len == 1 && self.stack_len == 0 {
            let Target::Hunk(hunk) = look_up(self.entries, self.base, self.buffers.batch[0], counts) else {
                return self.mark_batch();
            };
            self.batch_len = 0;
            if self.set_mark(hunk.word(), hunk.bit) && hunk.has_pointers() {
                self.scan(hunk.work);
            }
        }
    }
}
