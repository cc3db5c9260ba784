//! Scanning: finding the references in roots and blocks.

use core::ffi::c_void;

use super::marker::{BATCH_LEN, Buffers, Marker};
use super::types::{self, Type};
use super::work::{LONGEST_PART, LONGEST_SPAN, SHORT_SPAN, Task, Work};
use super::{BLOCKS_VISIT_WEAKLY, Reference, Treat, filter};
use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::base::bits::{low_bits, ones};
use crate::base::relaxed::Relaxed;
use crate::heap::Heap;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::heap::page::{Note, Page};
use crate::heap::process::HEAP;
use crate::os::kernel::{memory, probe};

impl Marker<'_> {
    /// Adds conservative roots, which may be scanned later and by another marker.
    pub fn add_range(&mut self, span: Span) {
        match self.tracer.beside {
            Some(beside) => self.scan_copy(span.aligned_inward(WORD), beside),
            None if self.conservative == Treat::Skip => {}
            None if self.is_too_long(span) => self.defer_span(Task::Words, span.aligned_inward(WORD)),
            None => self.add_readable(Task::Words, span.aligned_inward(WORD)),
        }
    }

    /// Like [`Marker::add_range`], for private anonymous memory, where what was never touched is zero. It defers nothing.
    pub fn add_anonymous_range(&mut self, span: Span) {
        if self.conservative != Treat::Skip {
            self.add_touched(Task::Words, span.aligned_inward(WORD));
        }
    }

    /// Adds every live block of a manual page as a root, with its guests.
    pub fn add_page(&mut self, page: &'static Page) {
        self.add(Work::on_block(Task::Page, page.address_of(0)));
    }

    fn scan_page(&mut self, page: &'static Page) {
        if let Some(beside) = self.tracer.beside {
            return self.scan_copy_of_page(page, beside);
        }
        if page.is_large() {
            return page.live_blocks().for_each(|block| self.scan_block(block));
        }
        // SAFETY: the spans are of blocks of these sizes.
        unsafe {
            page.for_each_live_span(|span| self.scan_blocks(page.block_size(), span));
            let guests = self.tracer.heap.directory.guests_of(page).into_iter().flat_map(Page::live_blocks);
            guests.map(Block::span).for_each(|span| self.scan_blocks(span.len(), span));
        }
    }

    /// Has the block that starts at `address` scanned by its type, whatever its mark.
    #[inline]
    pub fn add_block(&mut self, address: Address) {
        self.add(Work::on_block(Task::Block, address));
        if self.stack_len >= 4 * BATCH_LEN {
            self.drain();
        }
    }

    #[inline]
    pub(super) fn add(&mut self, work: Work) {
        if !self.try_push(work) {
            self.scan(work);
        }
    }

    fn is_too_long(&self, span: Span) -> bool {
        self.deadline_ns.is_some() && span.len() > LONGEST_PART
    }

    /// Adds what was ever touched of a long `block`, but for its first `skipped` bytes.
    fn add_long_block(&mut self, task: Task, block: Block, skipped: usize) {
        let span = Span::new(block.address() + skipped, block.span().end);
        if self.is_too_long(span) {
            span.step_by(LONGEST_PART).for_each(|start| self.defer(Work::on_block(Task::Part, start)));
        } else if self.conservative != Treat::Skip || task != Task::Words {
            self.add_touched(task, span);
        }
    }

    /// Adds what was ever touched of a `span` of anonymous memory.
    pub(super) fn add_touched(&mut self, task: Task, span: Span) {
        let untouched = self.tracer.pagemap.for_each_touched(span, |part| self.add_readable(task, part));
        if untouched > 0 {
            self.tracer.untouched.fetch_add(untouched, core::sync::atomic::Ordering::Relaxed);
        }
    }

    fn add_readable(&mut self, task: Task, span: Span) {
        self.for_each_readable(span, |marker, part| {
            // SAFETY: the part is readable, and nothing unmaps it while the heap is at rest.
            part.pieces(LONGEST_SPAN).for_each(|it| marker.add(unsafe { Work::new(task, it.start, it.len()) }))
        });
    }

    /// Calls `each` with the readable parts of an aligned `span`. A slice leaves the others for the end of the marking: the
    /// program may make them readable again, which is no write.
    #[inline(always)]
    fn for_each_readable(&mut self, span: Span, mut each: impl FnMut(&mut Self, Span)) {
        let mut from = span.start;
        probe::for_each_readable(span, |part| {
            self.skip_unreadable(Span::new(core::mem::replace(&mut from, part.end), part.start));
            each(self, part)
        });
        self.skip_unreadable(Span::new(from, span.end));
    }

    #[inline(always)]
    fn skip_unreadable(&mut self, span: Span) {
        if !span.is_empty() && self.deadline_ns.is_some() {
            self.defer_span(Task::Unreadable, span);
        }
    }

    #[cold]
    fn defer_span(&mut self, task: Task, span: Span) {
        span.pieces(LONGEST_SPAN).for_each(|piece| self.defer(Work::for_later(task, piece)))
    }

    /// Scans conservative words now, since they may be gone later. It steps over pages that cannot be read.
    pub fn visit_range(&mut self, span: Span) {
        let span = span.aligned_inward(WORD);
        if self.conservative == Treat::Skip || span.is_empty() {
        } else if span.len() < memory::LEAST_SYSTEM_PAGE
            && self.is_readable(span.start)
            && self.is_readable(span.end - 1)
        {
            // SAFETY: the span lies in at most two pages, and both are readable.
            unsafe { self.scan_words(span) }
        } else {
            // SAFETY: the part is readable.
            self.for_each_readable(span, |marker, part| unsafe { marker.scan_words(part) });
        }
    }

    /// Callbacks visit many short ranges, so the kernel is asked only about a page that is new and outside the heaps.
    #[inline]
    fn is_readable(&mut self, address: Address) -> bool {
        let page = address.align_down(memory::LEAST_SYSTEM_PAGE);
        let place = page.get() / memory::LEAST_SYSTEM_PAGE % self.buffers.readable.len();
        if self.buffers.readable[place] == page {
            return !page.is_null();
        }
        let has_small_hunks = |heap: &Heap| heap.directory.page_at(page).is_some_and(|it| !it.may_hold_guard_page());
        let is_readable = has_small_hunks(self.tracer.heap) || has_small_hunks(&HEAP) || probe::page_is_readable(page);
        self.buffers.readable[place] = if is_readable { page } else { Address::NULL };
        is_readable
    }

    /// Scans registers or a stack. An optimised loop may have left only the end of a collectable block there.
    pub fn visit_frames(&mut self, span: Span) {
        if self.conservative == Treat::Skip {
            return;
        }
        probe::for_each_readable(span.aligned_inward(WORD), |part| {
            for at in part.step_by(WORD) {
                // SAFETY: the part is readable.
                let word = unsafe { at.read::<Address>() }.masked(self.view.pointer_mask);
                if word.offset_from(self.view.base) <= self.view.size {
                    self.visit(word, Reference::Conservative);
                    let before = word.saturating_sub(1);
                    if self.tracer.heap.directory.page_at(before).is_some_and(|page| page.kind() != Kind::Manual) {
                        self.visit(before, Reference::Conservative);
                    }
                }
            }
        });
    }

    /// Visits one reference, and returns the value to store back.
    #[inline(always)]
    pub fn visit(&mut self, value: Address, reference: Reference) -> Address {
        match if reference == Reference::Exact { self.exact } else { self.conservative } {
            Treat::Mark => {
                self.gather(value);
                if self.batch_len >= BATCH_LEN {
                    self.mark_batch();
                }
                value
            }
            Treat::Ask if !value.is_null() => self.visitor.visit(self, value, reference),
            _ => value,
        }
    }

    /// Visits a reference that keeps nothing, and returns the value to store back.
    pub fn visit_weak(&mut self, value: Address) -> Address {
        match self.page_in_callback {
            Some(page) => {
                if !BLOCKS_VISIT_WEAKLY.get() {
                    BLOCKS_VISIT_WEAKLY.set(true);
                }
                page.note(Note::VisitsWeakly)
            }
            None => self.tracer.roots_visit_weakly.set(true),
        }
        self.visitor.visit_weak(value)
    }

    /// Adds `value` to the batch if it points into the heap.
    #[inline(always)]
    fn gather(&mut self, value: Address) {
        let offset = value.offset_from(self.view.base);
        self.buffers.batch[self.batch_len % (2 * BATCH_LEN)] = offset;
        self.batch_len += usize::from(offset < self.view.size);
    }

    /// Scans the first `len` items of a group.
    #[inline(always)]
    pub(super) fn scan_group(&mut self, side: usize, len: usize) {
        let mut done = 0;
        while done < len {
            if self.conservative == Treat::Mark && self.buffers.groups[side][done].is_short_words() {
                done += self.gather_short_words(side, done..len);
            }
            if self.batch_len >= BATCH_LEN {
                self.mark_batch();
            } else if done < len && self.buffers.groups[side][done].is_typed_hunk() {
                done = self.scan_typed_hunks(side, done..len);
            } else if done < len {
                self.scan_unless_late(self.buffers.groups[side][done]);
                done += 1;
            }
        }
    }

    /// A whole group of long items would overrun a deadline.
    #[inline(always)]
    fn scan_unless_late(&mut self, work: Work) {
        if self.is_late {
            return self.push_marked(work);
        }
        self.scan(work);
        if self.deadline_ns.is_some() {
            self.poll_if_due();
        }
    }

    /// Scans a group's items until one is no typed hunk. Returns its position.
    #[inline(never)]
    fn scan_typed_hunks(&mut self, side: usize, items: core::ops::Range<usize>) -> usize {
        for position in items.clone() {
            let work = self.buffers.groups[side][position];
            if !work.is_typed_hunk() {
                return position;
            }
            // SAFETY: a batch has found the hunk in the first page of a traced run, and that is typed.
            let (block, type_id) = unsafe { self.view.page_at(work.address()).typed_hunk_at(work.address()) };
            if let Some(known) = types::get(type_id) {
                self.scan_typed(block, work.span(), known);
            }
        }
        items.end
    }

    /// Gathers from a group's items until one is not short words, or the batch is full. Returns how many it did.
    #[inline(always)]
    fn gather_short_words(&mut self, side: usize, items: core::ops::Range<usize>) -> usize {
        let Buffers { groups, batch, .. } = self.buffers;
        let done;
        (done, self.batch_len) = filter::items(self.view, &groups[side][items], batch, self.batch_len);
        self.words_to_poll -= 4 * done as isize;
        done
    }

    #[inline(never)]
    pub(super) fn scan(&mut self, work: Work) {
        if work.is(Task::Words) {
            // SAFETY: an item's span is readable.
            return unsafe { self.scan_words(work.span()) };
        }
        if work.is(Task::Pointers) {
            // SAFETY: such an item has only declared pointers of a live block.
            return unsafe { self.scan_pointers(work.span()) };
        }
        let directory = &self.tracer.heap.directory;
        // Only a program that runs meanwhile can have freed what the work is for.
        if work.is(Task::Page) {
            return directory.page_at(work.address()).map_or((), |page| self.scan_page(page));
        }
        let Some(block) = directory.hunk_at(work.address()) else { return debug_assert!(self.tracer.beside.is_some()) };
        if work.is(Task::Block) {
            self.scan_block(block);
        } else {
            self.visitor.notice(self, block);
        }
    }

    /// # Safety
    /// The span must be aligned and readable.
    pub(super) unsafe fn scan_words(&mut self, span: Span) {
        self.words_to_poll -= (span.len() / WORD) as isize;
        let mask = self.view.pointer_mask;
        // SAFETY: it is given words of the span.
        let read = |at: Address| unsafe { at.read::<Address>() }.masked(mask);
        match self.conservative {
            Treat::Mark => {
                let end = span.end - span.len() % (2 * WORD);
                for piece in Span::new(span.start, end).pieces(SHORT_SPAN) {
                    // SAFETY: the piece is short and of whole pairs, and a batch is marked as soon as it is due.
                    self.batch_len = unsafe { filter::span(self.view, piece, &mut self.buffers.batch, self.batch_len) };
                    if self.batch_len >= BATCH_LEN {
                        self.mark_batch();
                    }
                }
                if end < span.end {
                    self.visit(read(end), Reference::Conservative);
                }
            }
            Treat::Ask => {
                for word in span.step_by(WORD).map(read) {
                    if word.offset_from(self.view.base) < self.view.size {
                        self.visitor.visit(self, word, Reference::Conservative);
                    }
                }
            }
            Treat::Skip => {}
        }
    }

    /// Scans adjacent conservative blocks. One that is large enough may hold a guard page.
    ///
    /// # Safety
    /// The span must be of whole blocks of this `size`.
    unsafe fn scan_blocks(&mut self, size: usize, span: Span) {
        match size {
            // SAFETY: blocks that are too small for a guard page are readable.
            ..memory::LEAST_SYSTEM_PAGE => unsafe { self.scan_words(span) },
            _ if self.tracer.beside.is_some() => self.add_range(span),
            memory::LEAST_SYSTEM_PAGE..=LONGEST_SPAN => self.visit_range(span),
            _ => self.add_anonymous_range(span),
        }
    }

    #[inline(always)]
    fn scan_block(&mut self, block: Block) {
        match block.page.kind() {
            Kind::Typed => types::get(block.type_id()).map_or((), |known| self.scan_typed(block, block.span(), known)),
            Kind::Leaf => {}
            _ if block.size() > LONGEST_SPAN => {
                if !self.defers(|| Work::on_block(Task::Block, block.address())) {
                    self.add_long_block(Task::Words, block, 0);
                }
            }
            // SAFETY: the kernel has said that the block can be read, and the program has not run since.
            Kind::Conservative if self.is_in_readable_page(block) => unsafe { self.scan_words(block.span()) },
            // SAFETY: the span is a block's.
            Kind::Manual | Kind::Conservative => unsafe { self.scan_blocks(block.size(), block.span()) },
        }
    }

    /// Spares each block that could hold a guard page a system call of its own.
    #[inline(always)]
    fn is_in_readable_page(&self, block: Block) -> bool {
        block.size() >= memory::LEAST_SYSTEM_PAGE
            && self.tracer.beside.is_none()
            && block.page.is_wholly_readable(self.tracer.number)
    }

    #[inline(always)]
    fn scan_typed(&mut self, block: Block, span: Span, known: &Type) {
        let words = (span.end - span.start) / WORD;
        self.words_to_poll -= words.min(64) as isize;
        let later = || Work::on_block(Task::Block, span.start);
        if let Some(trace) = known.trace {
            if self.tracer.is_resumed.get() && (!block.is_live() || self.defers(later)) {
                return;
            }
            self.page_in_callback = Some(block.page);
            // SAFETY: the program registered the callback for blocks of this type.
            unsafe { trace(self.as_c(), span.start.as_ptr(), self.tracer.context) };
            self.page_in_callback = None;
        } else if words * WORD >= memory::LEAST_SYSTEM_PAGE {
            if !self.defers(later) {
                self.scan_long_typed(block, known.pointer_words);
            }
        } else {
            // SAFETY: the block is too small for a guard page, and its type declares these words.
            unsafe {
                self.scan_declared(span.start, known.pointer_words & low_bits(words));
                if words > 64 && known.pointer_words >> 63 != 0 {
                    self.scan_pointers(Span::new(span.start + 64 * WORD, span.end));
                }
            }
        }
    }

    #[inline(never)]
    fn scan_long_typed(&mut self, block: Block, pointer_words: u64) {
        let span = block.span();
        if pointer_words == 0 {
        } else if probe::page_is_readable(span.start) {
            // SAFETY: the block's first system page is readable, and its type declares these words.
            unsafe { self.scan_declared(span.start, pointer_words) };
        } else {
            self.skip_unreadable(Span::sized(span.start, 64 * WORD));
        }
        if pointer_words >> 63 != 0 {
            self.add_long_block(Task::Pointers, block, 64 * WORD);
        }
    }

    /// # Safety
    /// As for [`Marker::visit_slot`], for each word from `start` whose bit is set.
    #[inline(always)]
    unsafe fn scan_declared(&mut self, start: Address, pointer_words: u64) {
        // SAFETY: the caller vouches for the slots.
        ones(pointer_words).for_each(|word| unsafe { self.visit_slot(start + word * WORD) });
    }

    /// # Safety
    /// As for [`Marker::visit_slot`], for each word.
    unsafe fn scan_pointers(&mut self, span: Span) {
        self.words_to_poll -= (span.len() / WORD) as isize;
        // SAFETY: the caller vouches for the slots.
        span.step_by(WORD).for_each(|slot| unsafe { self.visit_slot(slot) });
    }

    /// # Safety
    /// The slot must be a declared pointer of a live block, which only this marker is scanning.
    #[inline(always)]
    unsafe fn visit_slot(&mut self, slot: Address) {
        // SAFETY: the caller vouches for the slot.
        unsafe {
            let old = slot.read();
            let new = self.visit(old, Reference::Exact);
            if new != old {
                slot.as_ptr::<Address>().write(new);
            }
        }
    }

    /// The marker, as callbacks get it.
    pub fn as_c(&mut self) -> *mut c_void {
        (self as *mut Self).cast()
    }
}
