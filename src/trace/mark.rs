//! Setting marks: from an address to its block and its bit.
//!
//! A processor cannot predict whether a block is marked already, so a batch is marked without a branch on that.
//!
//! When several markers run, a word of marks is often in another core's cache, and waiting for it would take most of the
//! time. So each batch passes through three stages, interleaved with the next batch's: its marks are prefetched; they are
//! read, and those that are clear are prefetched for writing; and those are set atomically.

use core::sync::atomic::Ordering;

use super::marker::{BATCH_LEN, Buffers, Marker};
use super::work::{Task, Work};
use crate::base::address::Address;
use crate::base::bits::ones;
use crate::heap::page::block::Block;
use crate::heap::page::class::{PAGE, divide};
use crate::heap::page::directory::Directory;
use crate::heap::page::kind::Kind;
use crate::heap::page::marks::{Geometry, Mark, Trace};
use crate::heap::page::{Page, State};
use crate::os::arch;

/// A hunk of a traced page.
#[derive(Clone, Copy)]
pub(super) struct Hunk {
    mark: Mark,
    page: *const Page,
}

impl Hunk {
    /// The work of scanning the hunk, and 1 if that has to be done or 0 for a leaf.
    #[inline(always)]
    fn work(self) -> (Work, usize) {
        // SAFETY: entries stay mapped.
        self.work_as(unsafe { &*self.page }.trace())
    }

    /// The same, given how its page is traced.
    #[inline(always)]
    fn work_as(self, trace: Trace) -> (Work, usize) {
        // SAFETY: the page is traced, and its conservative hunks are too small to hold a guard page.
        unsafe {
            let Geometry { first, size, .. } = (*self.page).geometry();
            (Work::for_hunk(trace, first + self.mark.index() * size, size), trace as usize / 2)
        }
    }
}

/// What the directory says about an address.
enum Target {
    Nothing,
    Hunk(Hunk, Trace),
    /// It takes a closer look.
    Unclear,
}

/// Says whether a pointer this far into a block keeps it. The usual answer, yes, compiles to nothing.
pub(super) trait Counts: Fn(usize) -> bool + Copy {}
impl<F: Fn(usize) -> bool + Copy> Counts for F {}

/// What the inner loops need to know of the heap, small enough to stay in registers.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub base: Address,
    pub size: usize,
    pub pointer_mask: usize,
    entries: *const Page,
}

impl View {
    pub fn of(directory: &Directory, pointer_mask: usize) -> View {
        let span = directory.span();
        View { base: span.start, size: span.len(), pointer_mask, entries: directory.entries() }
    }

    /// Where a conservative word points, from the start of the heap. It is in the heap if that is below the size.
    #[inline(always)]
    pub fn offset_of(self, word: Address) -> usize {
        word.masked(self.pointer_mask).offset_from(self.base)
    }

    /// # Safety
    /// The address must lie in the heap.
    #[inline(always)]
    pub unsafe fn page_at(self, address: Address) -> &'static Page {
        // SAFETY: such an address has an entry.
        unsafe { &*self.entries.add((address - self.base) / PAGE) }
    }

    /// # Safety
    /// The offset must be below the size.
    #[inline(always)]
    unsafe fn look_up(self, offset: usize, counts: impl Counts) -> Target {
        // SAFETY: such an offset has an entry.
        let page = unsafe { &*self.entries.add(offset / PAGE) };
        let trace = page.trace();
        if !matches!(trace, Trace::Leaf | Trace::Words | Trace::Typed) {
            return if trace == Trace::Closely || page.state() == State::Rest {
                Target::Unclear
            } else {
                Target::Nothing
            };
        }
        // SAFETY: the page is traced.
        let geometry @ Geometry { first, reciprocal, size, .. } = unsafe { page.geometry() };
        let Some(inside) = (self.base + offset).checked_offset_from(first) else { return Target::Nothing };
        let (index, _) = divide(inside, reciprocal);
        if !counts(inside - index * size) {
            return Target::Nothing;
        }
        // SAFETY: hunks end flush with their run, so the index is valid.
        Target::Hunk(Hunk { mark: unsafe { geometry.mark_of(index) }, page }, trace)
    }
}

const _: () = assert!(Trace::Leaf as u8 / 2 == 0 && Trace::Words as u8 / 2 == 1 && Trace::Typed as u8 / 2 == 1);

impl Marker<'_> {
    /// Marks the block that holds `address`, and has it scanned. Returns it if nobody had marked it yet.
    #[inline]
    pub fn mark(&mut self, address: Address) -> Option<Block> {
        let block = self.tracer.heap.directory.hunk_at(address)?;
        block.mark()?.set(self.is_parallel()).then_some(())?;
        match block.page.trace() {
            // SAFETY: a block of such a page is too small to hold a guard page.
            Trace::Words => self.push_marked(unsafe { Work::new(Task::Words, block.address(), block.size()) }),
            _ if block.page.kind() == Kind::Leaf => {}
            _ => self.push_marked(Work::on_block(Task::Block, block.address())),
        }
        Some(block)
    }

    #[inline(always)]
    fn mark_if(&mut self, address: Address, counts: impl Counts) {
        let block = self.offsets.and_then(|_| self.tracer.heap.directory.hunk_at(address));
        if block.is_none_or(|block| counts(address - block.address())) {
            self.mark(address);
        }
    }

    /// Marks the block at an `offset` below the heap's size, with no batch, and has it scanned.
    #[inline(never)]
    pub(super) fn mark_at_once(&mut self, offset: usize, counts: impl Counts) {
        assert!(offset < self.view.size);
        // SAFETY: the offset was just checked.
        match unsafe { self.view.look_up(offset, counts) } {
            Target::Hunk(hunk, trace) if hunk.mark.set(self.is_parallel()) => {
                if let (work, 1..) = hunk.work_as(trace) {
                    arch::prefetch(work.address());
                    self.push_marked(work);
                }
            }
            Target::Unclear => self.mark_if(self.view.base + offset, counts),
            _ => {}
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
        let unclear = sort_batch(self.view, &mut self.buffers.batch[..len], counts, |hunk, trace| {
            let ((work, pushes), was_clear) = (hunk.work_as(trace), hunk.mark.set_alone());
            // SAFETY: the stack has room for the whole batch.
            unsafe { top.push_if(work, pushes & was_clear) };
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
            let clear = hunks.iter().rfold(0, |clear, hunk| clear << 1 | hunk.mark.count_if_clear() as u64);
            for hunk in ones(clear).map(|position| hunks[position]) {
                arch::prefetch_to_write(hunk.mark.address());
                unmarked[count % unmarked.len()] = hunk;
                count += 1;
            }
        }
        let unclear = sort_batch(self.view, &mut batch[..len], counts, |hunk, _| {
            arch::prefetch(hunk.mark.address());
            waiting[found % waiting.len()] = hunk;
            found += 1;
        });
        for hunk in &unmarked[..count] {
            let (work, pushes) = hunk.work();
            // With no branch on its result, the update would compile to a loop of compare-and-swap.
            if hunk.mark.set_atomically(Ordering::Relaxed) {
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
            if hunk.mark.set(true)
                && let (work, 1..) = hunk.work()
            {
                self.push_marked(work);
            }
        }
    }
}

/// Calls `each` for the hunks in the batch. Moves the offsets that are unclear to its front, and counts them.
#[inline(always)]
fn sort_batch(view: View, batch: &mut [usize], counts: impl Counts, mut each: impl FnMut(Hunk, Trace)) -> usize {
    let mut unclear = 0;
    for position in 0..batch.len() {
        // SAFETY: only offsets below the size get into a batch.
        match unsafe { view.look_up(batch[position], counts) } {
            Target::Hunk(hunk, trace) => each(hunk, trace),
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
