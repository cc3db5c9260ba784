//! Marking item by item, depth first.
//!
//! That suits a list, which leaves nothing to prefetch. It also suits any structure whose blocks lie side by side in the
//! order of the walk, as a tree does that was built from the top: those need no look-up, and can be fetched ahead.

use super::Treat;
use super::mark::{Counts, View};
use super::marker::{FEW, Marker};
use super::work::{SHORT_SPAN, Task, Work};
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
const BLOCKS_AHEAD: usize = 128;
/// The most of such blocks that are kept in hand.
pub(super) const MOST_NEARNESS: isize = 32 * WORTH_A_MISS;
/// Where that has not paid, it is tried again on a few items after this many polls.
const POLLS_PER_TRY: usize = 16;
const TRIED: isize = 8;
/// How many words a walk within a page can put off: see [`Walk`].
pub(super) const FOUND_LEN: usize = SHORT_SPAN / WORD + 32;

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
            let walk = self.page_of_hunk(work).map(|page| match self.is_parallel() {
                true => self.follow_in_page::<true>(work.address(), page, counts),
                false => self.follow_in_page::<false>(work.address(), page, counts),
            });
            if walk.is_none() {
                self.scan(work);
                self.mark_all();
            }
            let Walk { blocks, jumps, .. } = walk.unwrap_or_default();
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

    /// Scans the hunk at `block`, and what it leads to within its `page`.
    #[inline(always)]
    fn follow_in_page<const IS_PARALLEL: bool>(&mut self, block: Address, page: Geometry, counts: impl Counts) -> Walk {
        let (view, found) = (&self.view, &mut self.buffers.found);
        // SAFETY: the block is a short hunk of the page.
        let walk = unsafe {
            // With a size that is known, the commonest blocks need no loop and no multiplication.
            match page.size {
                16 => walk::<IS_PARALLEL, 16>(block, view, &page, found, counts),
                32 => walk::<IS_PARALLEL, 32>(block, view, &page, found, counts),
                _ => walk::<IS_PARALLEL, 0>(block, view, &page, found, counts),
            }
        };
        for slot in (walk.outside..FOUND_LEN).rev() {
            self.mark_at_once(self.buffers.found[slot] - self.view.base, counts);
        }
        for slot in 0..walk.waiting {
            self.push_words(Span::sized(self.buffers.found[slot], page.size));
        }
        walk
    }

    fn push_words(&mut self, hunk: Span) {
        // SAFETY: the hunk is too small for a guard page.
        self.push_marked(unsafe { Work::new(Task::Words, hunk.start, hunk.len()) });
    }
}

/// How a walk within a page has ended.
#[derive(Clone, Copy, Default)]
struct Walk {
    /// The blocks that it has come to, and how many of them were no neighbour of the one before.
    blocks: usize,
    jumps: usize,
    /// The slots of `found` below this hold marked hunks that are still to be scanned.
    waiting: usize,
    /// The slots from this one on hold words that point into other pages.
    outside: usize,
}

/// Scans `block` and what it leads to within its `page`, until nothing is left or `found` is nearly full. `SIZE` is the size of
/// the page's hunks, if that is a power of two, or 0. It calls nothing, so that its state stays in registers.
///
/// # Safety
/// The block must be a conservative hunk of the traced page, and shorter than [`SHORT_SPAN`].
#[inline(never)]
unsafe fn walk<const IS_PARALLEL: bool, const SIZE: usize>(
    mut block: Address,
    view: &View,
    page: &Geometry,
    found: &mut [Address; FOUND_LEN],
    counts: impl Counts,
) -> Walk {
    let size = if SIZE == 0 { page.size } else { SIZE };
    let (len, mut walk) = (page.hunks * size, Walk { outside: FOUND_LEN, ..Walk::default() });
    debug_assert!(size == page.size && size < SHORT_SPAN && page.first.is_aligned(SIZE.max(1)));
    // SAFETY: the slots between the two ends are more than a block has words, and each word takes at most one. The block is
    // too small for a guard page, and the page has a hunk for each offset below `len`.
    unsafe {
        loop {
            let mut next = Address::NULL;
            let mut visit = |word: Address| {
                let word = word.masked(view.pointer_mask);
                let inside = word.offset_from(page.first);
                if inside >= len {
                    if word.offset_from(view.base) < view.size {
                        walk.outside -= 1;
                        *found.get_unchecked_mut(walk.outside) = word;
                    }
                    return;
                }
                let (index, is_start) = match inside.checked_div(SIZE) {
                    Some(index) => (index, true),
                    None => divide(inside & !(ALIGNMENT - 1), page.reciprocal),
                };
                if !counts(inside - index * size) || !page.mark_of(index).set(IS_PARALLEL) {
                    return;
                }
                if !next.is_null() {
                    *found.get_unchecked_mut(walk.waiting) = next;
                    walk.waiting += 1;
                }
                // A pointer is usually to the start of its block. A branch on that lets the next load start at once.
                next = if SIZE == 0 { arch::materialize(word.align_down(ALIGNMENT)) } else { word.align_down(SIZE) };
                if !is_start {
                    core::hint::cold_path();
                    next = arch::materialize(page.first + index * size);
                }
            };
            // From the end, so that the block of the first word comes next: it was probably allocated next.
            let mut offset = size;
            loop {
                offset -= 2 * WORD;
                let [first, second] = (block + offset).read::<[Address; 2]>();
                // The heap lies above all small numbers, and a mask only clears bits.
                if first.get() | second.get() >= view.base.get() {
                    [second, first].into_iter().for_each(&mut visit);
                }
                if offset == 0 {
                    break;
                }
            }
            if next.is_null() {
                let Some(top) = walk.waiting.checked_sub(1) else { return walk };
                (next, walk.waiting) = (*found.get_unchecked(top), top);
            }
            if walk.outside - walk.waiting <= size / WORD {
                *found.get_unchecked_mut(walk.waiting) = next;
                return Walk { waiting: walk.waiting + 1, ..walk };
            }
            if (next + size).offset_from(block) > 2 * size {
                walk.jumps += 1;
            } else {
                // The processor's own prefetching stops at each system page, and does not keep up.
                let step = next.offset_from(block);
                arch::prefetch(Address::new(next.get().wrapping_add(step.wrapping_mul(BLOCKS_AHEAD))));
            }
            (block, walk.blocks) = (next, walk.blocks + 1);
        }
    }
}
