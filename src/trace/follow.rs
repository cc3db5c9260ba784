//! Marking item by item, depth first.
//!
//! That suits a list, which leaves nothing to prefetch. It also suits any structure whose blocks lie side by side in the
//! order of the walk, as a tree does that was built from the top: those need no look-up, and can be fetched ahead.

use core::mem::MaybeUninit;

use super::Treat;
use super::mark::Counts;
use super::marker::{FEW, Marker};
use super::work::{Task, Work};
use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::heap::page::class::{ALIGNMENT, divide};
use crate::heap::page::marks::{Geometry, Trace};
use crate::os::arch;

/// An item has to lead to this many blocks in its page, to make up for its start.
const WORTH_A_MISS: isize = 12;
/// A step to a block that is no neighbour may wait for memory, and takes back what this many blocks have saved.
const JUMP_COST: usize = 4;
/// In a heap up to this size such a step finds its block in a cache.
const CACHED: usize = 8 << 20;
/// So much from the start of a later item is prefetched. More serves larger structures, and wastes more on small ones.
const PREFETCHED: usize = 768;
const CACHE_LINE: usize = 64;
/// A step to a neighbour prefetches this many blocks further on. Fewer come too late; more are wasted at the end of a structure.
const BLOCKS_AHEAD: usize = 64;
/// The most of such blocks that are kept in hand.
pub(super) const MOST_NEARNESS: isize = 32 * WORTH_A_MISS;
/// Where that has not paid, it is tried again on a few items after this many polls.
const POLLS_PER_TRY: usize = 16;
const TRIED: isize = 8;
/// The blocks of one page that can wait. The rest go on the marker's stack.
const DEPTH: usize = 64;

impl Marker<'_> {
    /// Does the work item by item, while that pays and no poll is due. All is marked before and after.
    #[inline(always)]
    pub(super) fn follow(&mut self) {
        match self.offsets {
            None => self.follow_if(|_| true),
            Some(offsets) => self.follow_if(|offset| offsets.has(offset)),
        }
    }

    pub(super) fn try_following_again(&mut self) {
        if self.polls.is_multiple_of(POLLS_PER_TRY) {
            self.nearness = self.nearness.max(TRIED * WORTH_A_MISS);
        }
    }

    #[inline(never)]
    fn follow_if(&mut self, counts: impl Counts) {
        while self.stack_len > 0 && (self.stack_len < FEW || self.nearness > 0) && self.words_to_poll > 0 {
            self.stack_len -= 1;
            let work = self.buffers.stack[self.stack_len];
            if self.stack_len >= FEW {
                Span::sized(self.buffers.stack[self.stack_len - 2].address(), PREFETCHED)
                    .step_by(CACHE_LINE)
                    .for_each(arch::prefetch);
            }
            let found = self.page_of_hunk(work).map(|page| match self.is_parallel() {
                true => self.follow_in_page::<true>(work.address(), page, counts),
                false => self.follow_in_page::<false>(work.address(), page, counts),
            });
            if found.is_none() {
                self.scan(work);
                self.mark_all();
            }
            let (blocks, jumps) = found.unwrap_or_default();
            let gain = blocks as isize - if self.view.size > CACHED { (JUMP_COST * jumps) as isize } else { 0 };
            self.words_to_poll -= 1 + 2 * blocks as isize;
            self.nearness = (self.nearness + gain - WORTH_A_MISS).clamp(0, MOST_NEARNESS);
        }
    }

    /// The shape of the page, if the `work` is to scan one of its short conservative hunks.
    #[inline(always)]
    fn page_of_hunk(&self, work: Work) -> Option<Geometry> {
        let is_inside = work.address().offset_from(self.view.base) < self.view.size;
        (is_inside && work.is_short_words() && self.conservative == Treat::Mark).then_some(())?;
        // SAFETY: the address lies in the heap, and the page is asked for its shape only if it is traced.
        unsafe {
            let page = self.view.page_at(work.address());
            (page.trace() == Trace::Words).then(|| page.geometry()).filter(|page| page.size == work.span().len())
        }
    }

    /// Scans the hunk at `block`, and all that it leads to within its `page`. Returns how many those were, and how many of
    /// them were no neighbour of the one before.
    #[inline(always)]
    fn follow_in_page<const IS_PARALLEL: bool>(
        &mut self,
        mut block: Address,
        page: Geometry,
        counts: impl Counts,
    ) -> (usize, usize) {
        let (view, len) = (self.view, page.hunks * page.size);
        let (mut waiting, mut depth, mut found, mut jumps) = ([MaybeUninit::<Address>::uninit(); DEPTH], 0, 0, 0);
        loop {
            let mut next = Address::NULL;
            let mut visit = |word: Address| {
                let word = word.masked(view.pointer_mask);
                let inside = word.offset_from(page.first);
                if inside >= len {
                    if word.offset_from(view.base) < view.size {
                        self.mark_at_once(word - view.base, counts);
                    }
                    return;
                }
                let (index, is_start) = divide(inside & !(ALIGNMENT - 1), page.reciprocal);
                // SAFETY: the page has a hunk with this index.
                if !counts(inside - index * page.size) || !unsafe { page.mark_of(index) }.set(IS_PARALLEL) {
                    return;
                }
                if next.is_null() {
                } else if depth < DEPTH {
                    waiting[depth].write(next);
                    depth += 1;
                } else {
                    self.push_words(Span::sized(next, page.size));
                }
                // A pointer is usually to the start of its block. A branch on that lets the next load start at once.
                next = arch::materialize(word.align_down(ALIGNMENT));
                if !is_start {
                    core::hint::cold_path();
                    next = arch::materialize(page.first + index * page.size);
                }
            };
            // From the end, so that the block of the first word comes next: it was probably allocated next.
            let mut at = block + page.size;
            loop {
                at = at - 2 * WORD;
                // SAFETY: the words lie in a hunk that is too small for a guard page.
                let [first, second] = unsafe { at.read::<[Address; 2]>() };
                // The heap lies above all small numbers, and a mask only clears bits.
                if first.get() | second.get() >= view.base.get() {
                    [second, first].into_iter().for_each(&mut visit);
                }
                if at == block {
                    break;
                }
            }
            if next.is_null() {
                let Some(top) = depth.checked_sub(1) else { return (found, jumps) };
                // SAFETY: the places below the depth have been written.
                (next, depth) = (unsafe { waiting.get_unchecked(top).assume_init() }, top);
            }
            if (next + page.size).offset_from(block) > 2 * page.size {
                jumps += 1;
            } else {
                // The processor's own prefetching stops at each system page, and does not keep up.
                let step = next.offset_from(block);
                arch::prefetch(Address::new(next.get().wrapping_add(step.wrapping_mul(BLOCKS_AHEAD))));
            }
            (block, found) = (next, found + 1);
        }
    }

    #[cold]
    fn push_words(&mut self, hunk: Span) {
        // SAFETY: the hunk is too small for a guard page.
        self.push_marked(unsafe { Work::new(Task::Words, hunk.start, hunk.len()) });
    }
}
