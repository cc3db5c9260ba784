//! Setting marks: from an address to its block and its bit.
//!
//! Whether a block is marked already cannot be predicted, so a batch is marked without a branch on it. Markers that
//! work together take lines of marks from each other's caches. So that they never wait for one, they fetch a batch's
//! words and let it wait. With the next batch they read them, fetch again, and update the ones that were clear.

use core::sync::atomic::{AtomicU64, Ordering};

use super::Treat;
use super::marker::{BATCH_LEN, Buffers, FEW, Marker};
use super::scan::read;
use super::work::{Task, Work};
use crate::heap::bits::ones;
use crate::heap::block::Block;
use crate::heap::class::{ALIGNMENT, PAGE, divide};
use crate::heap::directory::Directory;
use crate::heap::kind::Kind;
use crate::heap::page::{Page, State};
use crate::heap::traced::{Geometry, Trace};
use crate::options;
use crate::os::relaxed::Relaxed;
use crate::os::{WORD, arch};

/// A hunk of a traced page, and the word that has its mark.
#[derive(Clone, Copy)]
pub(super) struct Hunk {
    word: *const AtomicU64,
    index: usize,
    page: *const Page,
}

impl Hunk {
    #[inline(always)]
    fn word(self) -> &'static AtomicU64 {
        // SAFETY: it is a word of a traced page's marks.
        unsafe { &*self.word }
    }

    #[inline(always)]
    fn bit(self) -> u64 {
        1 << (self.index % 64)
    }

    /// 1 if the mark is clear in this word of marks, or else 0.
    #[inline(always)]
    fn clear_in(self, marks: u64) -> usize {
        !(marks >> (self.index % 64)) as usize & 1
    }

    /// The work of scanning the hunk, and 1 if that has to be done or 0 for a leaf.
    #[inline(always)]
    fn work(self) -> (Work, usize) {
        // SAFETY: the page is traced.
        let Geometry { first, size, trace, .. } = unsafe { (*self.page).geometry() };
        (Work::for_hunk(trace, first + self.index * size, size), trace as usize / 2)
    }
}

/// What the directory says about an address.
enum Target {
    Nothing,
    Hunk(Hunk),
    /// It takes a closer look.
    Unclear,
}

/// Says whether a pointer this far into a block keeps it. The usual answer, yes, compiles to nothing.
trait Counts: Fn(usize) -> bool + Copy {}
impl<F: Fn(usize) -> bool + Copy> Counts for F {}

/// What the inner loops need to know of the heap, small enough to stay in registers.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub base: usize,
    pub size: usize,
    pub pointer_mask: usize,
    entries: *const Page,
}

impl View {
    pub fn of(directory: &Directory) -> View {
        let (span, pointer_mask) = (directory.span(), options::POINTER_MASK.get());
        View { base: span.start, size: span.len(), pointer_mask, entries: directory.entries() }
    }

    /// Where a conservative word points, from the start of the heap. It is in the heap if that is below the size.
    #[inline(always)]
    pub fn offset_of(self, word: usize) -> usize {
        (word & self.pointer_mask).wrapping_sub(self.base)
    }

    #[inline(always)]
    fn look_up(self, offset: usize, counts: impl Counts) -> Target {
        // SAFETY: only offsets that have entries get this far.
        let page = unsafe { &*self.entries.add(offset / PAGE) };
        // SAFETY: the heap is at rest.
        let trace = unsafe { page.settled_trace() };
        if !matches!(trace, Trace::Leaf | Trace::Words | Trace::Typed) {
            return if trace == Trace::Closely || page.state() == State::Rest {
                Target::Unclear
            } else {
                Target::Nothing
            };
        }
        // SAFETY: the page is traced.
        let Geometry { first, reciprocal, size, marks_end, .. } = unsafe { page.geometry() };
        let Some(inside) = (self.base + offset).checked_sub(first) else { return Target::Nothing };
        let (index, _) = divide(inside, reciprocal);
        if !counts(inside - index * size) {
            return Target::Nothing;
        }
        Target::Hunk(Hunk { word: marks_end.wrapping_add(!(index / 64)), index, page })
    }
}

const _: () = assert!(Trace::Leaf as u8 / 2 == 0 && Trace::Words as u8 / 2 == 1 && Trace::Typed as u8 / 2 == 1);

impl Marker<'_> {
    /// Marks the block that holds `address`, and has it scanned. Returns it if nobody had marked it yet.
    #[inline]
    pub fn mark(&mut self, address: usize) -> Option<Block> {
        let block = self.tracer.heap.directory.hunk_at(address).filter(|block| block.page.is_traced())?;
        set_mark(block.page.marks(block.word()), block.bit(), self.is_parallel()).then_some(())?;
        match block.page.trace() {
            Trace::Words => self.push_marked(Work::new(Task::Words, block.address(), block.size())),
            _ if block.page.kind() == Kind::Leaf => {}
            _ => self.push_marked(Work::new(Task::Block, block.address(), 0)),
        }
        Some(block)
    }

    #[inline(always)]
    fn mark_if(&mut self, address: usize, counts: impl Counts) {
        let block = self.offsets.and_then(|_| self.tracer.heap.directory.hunk_at(address));
        if block.is_none_or(|block| counts(address - block.address())) {
            self.mark(address);
        }
    }

    /// Empties the batch. Markers that work together may set its marks only with the next one.
    #[inline(always)]
    pub(super) fn mark_batch(&mut self) {
        match self.offsets {
            _ if self.batch_len == 0 => {}
            None => self.mark_nonempty_batch(|_| true),
            Some(offsets) => self.mark_nonempty_batch(|offset| offsets.has(offset)),
        }
    }

    #[inline(never)]
    fn mark_nonempty_batch(&mut self, counts: impl Counts) {
        let mut unclear = core::mem::take(&mut self.batch_len);
        if self.make_room(2 * BATCH_LEN) {
            unclear =
                if self.is_parallel() { self.mark_together(unclear, counts) } else { self.mark_alone(unclear, counts) };
        }
        for position in 0..unclear {
            self.mark_if(self.view.base + self.buffers.batch[position], counts);
        }
    }

    #[inline(never)]
    fn mark_alone(&mut self, len: usize, counts: impl Counts) -> usize {
        let mut top = self.top();
        let unclear = sort_batch(self.view, &mut self.buffers.batch[..len], counts, |hunk| {
            let ((work, pushes), marks) = (hunk.work(), hunk.word().get());
            hunk.word().set(marks | hunk.bit());
            // SAFETY: the stack has room for the whole batch.
            unsafe { top.push_if(work, pushes & hunk.clear_in(marks)) };
        });
        self.set_top(top);
        unclear
    }

    /// Marks the hunks that wait, and in the middle of that looks up the batch, whose hunks then wait.
    #[inline(never)]
    fn mark_together(&mut self, len: usize, counts: impl Counts) -> usize {
        let (mut top, mut found, mut count) = (self.top(), 0, 0);
        let Buffers { batch, waiting, unmarked, .. } = self.buffers;
        for hunks in waiting[..self.waiting_len].chunks(64) {
            // Gathered in a register: a store whose address hangs on a mark would hold up the loads after it.
            let clear = hunks.iter().rfold(0, |clear, hunk| clear << 1 | hunk.clear_in(hunk.word().get()) as u64);
            for hunk in ones(clear).map(|position| hunks[position]) {
                arch::prefetch_to_write(hunk.word as usize);
                unmarked[count % unmarked.len()] = hunk;
                count += 1;
            }
        }
        let unclear = sort_batch(self.view, &mut batch[..len], counts, |hunk| {
            arch::prefetch(hunk.word as usize);
            waiting[found % waiting.len()] = hunk;
            found += 1;
        });
        for hunk in &unmarked[..count] {
            let (work, pushes) = hunk.work();
            // With no branch on its result, the update would compile to a loop of compare-and-swap.
            if hunk.word().fetch_or(hunk.bit(), Ordering::Relaxed) & hunk.bit() == 0 {
                // SAFETY: the stack has room for a whole batch.
                unsafe { top.push_if(work, pushes) };
            }
        }
        self.waiting_len = found;
        self.set_top(top);
        unclear
    }

    /// Empties the batch, and leaves no hunk waiting.
    #[inline(always)]
    pub(super) fn mark_all(&mut self) {
        self.mark_batch();
        if self.waiting_len > 0 {
            self.mark_waiting();
        }
    }

    #[inline(never)]
    fn mark_waiting(&mut self) {
        for position in 0..core::mem::take(&mut self.waiting_len) {
            let hunk = self.buffers.waiting[position];
            if set_mark(hunk.word(), hunk.bit(), true)
                && let (work, 1..) = hunk.work()
            {
                self.push_marked(work);
            }
        }
    }

    /// Does the work item by item, for as long as there are only a few. All is marked before and after.
    #[inline(always)]
    pub(super) fn follow_few(&mut self) {
        match self.offsets {
            None => self.follow_few_if(|_| true),
            Some(offsets) => self.follow_few_if(|offset| offsets.has(offset)),
        }
    }

    #[inline(never)]
    fn follow_few_if(&mut self, counts: impl Counts) {
        while (1..FEW).contains(&self.stack_len) {
            self.stack_len -= 1;
            let work = self.buffers.stack[self.stack_len];
            if work.is_short_words() && self.conservative == Treat::Mark {
                self.follow_words(work, counts);
            } else {
                self.scan(work);
            }
            self.mark_all();
        }
    }

    /// Scans a short conservative block, and goes on with the last such block that it marks.
    #[inline(always)]
    fn follow_words(&mut self, mut work: Work, counts: impl Counts) {
        let (view, is_parallel) = (self.view, self.is_parallel());
        let mut at = work.address();
        loop {
            let (end, mut next) = (at + work.span().len(), None);
            while at < end {
                let offset = view.offset_of(read(at));
                at += WORD;
                if offset >= view.size {
                    continue;
                }
                match view.look_up(offset, counts) {
                    Target::Hunk(hunk) if set_mark(hunk.word(), hunk.bit(), is_parallel) => {
                        if let (work, 1..) = hunk.work()
                            && let Some((earlier, _)) = next.replace((work, view.base + offset))
                        {
                            arch::prefetch(earlier.address());
                            self.push_marked(earlier);
                        }
                    }
                    Target::Unclear => self.mark_if(view.base + offset, counts),
                    _ => {}
                }
            }
            let Some((found, pointer)) = next else { return };
            if self.stack_len >= FEW || !found.is_short_words() {
                return self.push_marked(found);
            }
            // A pointer is usually to the start of its block. A branch on that lets the next load start at once.
            (work, at) = (found, arch::materialize(pointer & !(ALIGNMENT - 1)));
            if pointer & !(ALIGNMENT - 1) != found.address() {
                at = arch::materialize(found.address());
            }
        }
    }
}

/// Returns whether the bit was clear.
#[inline(always)]
fn set_mark(word: &AtomicU64, bit: u64, is_parallel: bool) -> bool {
    let marks = word.get();
    if marks & bit != 0 {
        false
    } else if is_parallel {
        word.fetch_or(bit, Ordering::SeqCst) & bit == 0
    } else {
        word.set(marks | bit);
        true
    }
}

/// Calls `each` for the hunks in the batch. Moves the offsets that are unclear to its front, and counts them.
#[inline(always)]
fn sort_batch(view: View, batch: &mut [usize], counts: impl Counts, mut each: impl FnMut(Hunk)) -> usize {
    let mut unclear = 0;
    for position in 0..batch.len() {
        match view.look_up(batch[position], counts) {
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

/// The top of a marker's stack, while a loop keeps it in a register.
struct Top(*mut Work);

impl Top {
    /// Pushes `work` if `count` is 1, and not if it is 0.
    ///
    /// # Safety
    /// The stack must have room either way.
    #[inline(always)]
    unsafe fn push_if(&mut self, work: Work, count: usize) {
        // SAFETY: the caller vouches for the room.
        unsafe {
            self.0.write(work);
            self.0 = self.0.add(count);
        }
    }
}

impl Marker<'_> {
    fn top(&mut self) -> Top {
        Top(self.buffers.stack[self.stack_len..].as_mut_ptr())
    }

    fn set_top(&mut self, top: Top) {
        self.stack_len = (top.0 as usize - self.buffers.stack.as_ptr() as usize) / size_of::<Work>();
    }
}
