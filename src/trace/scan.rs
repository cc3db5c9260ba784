//! Scanning: finding the references in roots and blocks.

use core::ffi::c_void;

use super::marker::{BATCH_LEN, Buffers, Marker};
use super::types::{self, Type};
use super::work::{LONGEST_SPAN, SHORT_SPAN, Task, Work};
use super::{Reference, Treat, filter};
use crate::heap::bits::{low_bits, ones};
use crate::heap::block::Block;
use crate::heap::kind::Kind;
use crate::heap::page::{Note, Page};
use crate::os::relaxed::Relaxed;
use crate::os::{Span, WORD, memory, probe, proc};

/// For a block of this size, asking which parts were ever touched is cheap beside scanning it.
const PERHAPS_SPARSE: usize = 4 << 20;

/// Reads a word that is known to be readable. Another thread may own it, or it may never have been written.
#[inline(always)]
pub(super) fn read(address: usize) -> usize {
    // SAFETY: callers pass aligned words of live blocks, or of spans that they have probed.
    unsafe { (address as *const usize).read_volatile() }
}

fn whole_words(span: Span) -> Span {
    let start = span.start.next_multiple_of(WORD);
    start..(span.end / WORD * WORD).max(start)
}

impl Marker<'_> {
    /// Adds conservative roots, which may be scanned later and by another marker.
    pub fn add_range(&mut self, span: Span) {
        if self.conservative != Treat::Skip {
            probe::for_each_readable(whole_words(span), |part| self.add_pieces(Task::Words, part));
        }
    }

    /// Like [`Marker::add_range`], for private anonymous memory, where what was never touched is zero.
    pub fn add_anonymous_range(&mut self, span: Span) {
        if span.len() >= PERHAPS_SPARSE && self.conservative != Treat::Skip {
            proc::for_each_touched(span, |part| self.add_range(part));
        } else {
            self.add_range(span);
        }
    }

    /// Adds every live block of a manual page as a root.
    pub fn add_page(&mut self, page: &'static Page) {
        self.add(Work::new(Task::Page, page.address_of(0), 0));
    }

    /// Has the block that starts at `address` scanned by its type, whatever its mark.
    #[inline]
    pub fn add_block(&mut self, address: usize) {
        self.add(Work::new(Task::Block, address, 0));
        if self.stack_len >= 4 * BATCH_LEN {
            self.drain();
        }
    }

    #[inline]
    fn add(&mut self, work: Work) {
        if !self.try_push(work) {
            self.scan(work);
        }
    }

    fn add_pieces(&mut self, task: Task, span: Span) {
        for start in span.clone().step_by(LONGEST_SPAN) {
            self.add(Work::new(task, start, LONGEST_SPAN.min(span.end - start)));
        }
    }

    /// Scans conservative words now, since they may be gone later.
    pub fn visit_range(&mut self, span: Span) {
        let span = whole_words(span);
        // Less than a system page can hold no guard page.
        if span.len() < memory::LEAST_SYSTEM_PAGE {
            self.scan_words(span);
        } else {
            probe::for_each_readable(span, |part| self.scan_words(part));
        }
    }

    /// Scans registers or a stack. An optimised loop may have left only the end of a collectable block there.
    pub fn visit_frames(&mut self, span: Span) {
        if self.conservative == Treat::Skip {
            return;
        }
        probe::for_each_readable(whole_words(span), |part| {
            for word in part.step_by(WORD).map(read) {
                let word = word & self.view.pointer_mask;
                if word.wrapping_sub(self.view.base) <= self.view.size {
                    self.visit(word, Reference::Conservative);
                    if self.tracer.heap.directory.page_at(word - 1).is_some_and(|page| page.kind() != Kind::Manual) {
                        self.visit(word - 1, Reference::Conservative);
                    }
                }
            }
        });
    }

    /// Visits one reference, and returns the value to store back.
    #[inline(always)]
    pub fn visit(&mut self, value: usize, reference: Reference) -> usize {
        match if reference == Reference::Exact { self.exact } else { self.conservative } {
            Treat::Mark => {
                self.gather(value);
                if self.batch_len >= BATCH_LEN {
                    self.mark_batch();
                }
                value
            }
            Treat::Ask if value != 0 => self.visitor.visit(self, value, reference),
            _ => value,
        }
    }

    /// Visits a reference that keeps nothing, and returns the value to store back.
    pub fn visit_weak(&mut self, value: usize) -> usize {
        match self.page_in_callback {
            Some(page) => page.note(Note::VisitsWeakly),
            None => self.tracer.roots_visit_weakly.set(true),
        }
        self.visitor.visit_weak(value)
    }

    /// Adds `value` to the batch if it points into the heap.
    #[inline(always)]
    fn gather(&mut self, value: usize) {
        let offset = value.wrapping_sub(self.view.base);
        self.buffers.batch[self.batch_len % (2 * BATCH_LEN)] = offset;
        self.batch_len += usize::from(offset < self.view.size);
    }

    /// Scans the first `len` items of a group.
    #[inline(always)]
    pub(super) fn scan_group(&mut self, side: usize, len: usize) {
        let mut done = 0;
        while done < len {
            if self.conservative == Treat::Mark {
                done += self.gather_short_words(side, done..len);
            }
            if self.batch_len >= BATCH_LEN {
                self.mark_batch();
            } else if done < len {
                self.scan(self.buffers.groups[side][done]);
                done += 1;
            }
        }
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
            return self.scan_words(work.span());
        }
        if work.is(Task::Pointers) {
            return self.scan_pointers(work.span());
        }
        let block = self.tracer.heap.directory.hunk_at(work.address()).expect("work is for a page in use");
        if work.is(Task::Block) {
            self.scan_block(block);
        } else if work.is(Task::Page) {
            block.page.for_each_span(|word| block.page.live(word), |span| self.scan_hunks(block.page, span));
        } else {
            self.visitor.notice(self, block);
        }
    }

    fn scan_words(&mut self, span: Span) {
        self.words_to_poll -= (span.len() / WORD) as isize;
        match self.conservative {
            Treat::Mark => {
                let end = span.end - span.len() % (2 * WORD);
                for start in (span.start..end).step_by(SHORT_SPAN) {
                    self.batch_len = filter::span(
                        self.view,
                        start..end.min(start + SHORT_SPAN),
                        &mut self.buffers.batch,
                        self.batch_len,
                    );
                    if self.batch_len >= BATCH_LEN {
                        self.mark_batch();
                    }
                }
                if end < span.end {
                    self.visit(read(end) & self.view.pointer_mask, Reference::Conservative);
                }
            }
            Treat::Ask => {
                for at in span.step_by(WORD) {
                    let word = read(at) & self.view.pointer_mask;
                    if word.wrapping_sub(self.view.base) < self.view.size {
                        self.visitor.visit(self, word, Reference::Conservative);
                    }
                }
            }
            Treat::Skip => {}
        }
    }

    /// Scans adjacent conservative blocks. One that is large enough may hold a guard page.
    fn scan_hunks(&mut self, page: &Page, span: Span) {
        match page.block_size() {
            ..memory::LEAST_SYSTEM_PAGE => self.scan_words(span),
            memory::LEAST_SYSTEM_PAGE..=LONGEST_SPAN => self.visit_range(span),
            _ => self.add_anonymous_range(span),
        }
    }

    #[inline(always)]
    fn scan_block(&mut self, block: Block) {
        match block.page.kind() {
            Kind::Typed => types::get(block.type_id()).map_or((), |known| self.scan_typed(block, known)),
            Kind::Leaf => {}
            Kind::Manual | Kind::Conservative => self.scan_hunks(block.page, block.span()),
        }
    }

    #[inline(always)]
    fn scan_typed(&mut self, block: Block, known: &Type) {
        let span = block.span();
        let words = (span.end - span.start) / WORD;
        self.words_to_poll -= words.min(64) as isize;
        if let Some(trace) = known.trace {
            self.page_in_callback = Some(block.page);
            // SAFETY: the program registered the callback for blocks of this type.
            unsafe { trace(self.as_c(), span.start as *mut c_void, self.tracer.context) };
            self.page_in_callback = None;
        } else if words * WORD >= memory::LEAST_SYSTEM_PAGE {
            self.scan_long_typed(span, known.pointer_words);
        } else {
            self.scan_declared(span.start, known.pointer_words & low_bits(words));
            if words > 64 && known.pointer_words >> 63 != 0 {
                self.scan_pointers(span.start + 64 * WORD..span.end);
            }
        }
    }

    #[inline(never)]
    fn scan_long_typed(&mut self, span: Span, pointer_words: u64) {
        if pointer_words != 0 && probe::page_is_readable(span.start) {
            self.scan_declared(span.start, pointer_words);
        }
        if pointer_words >> 63 != 0 {
            probe::for_each_readable(span.start + 64 * WORD..span.end, |part| self.add_pieces(Task::Pointers, part));
        }
    }

    #[inline(always)]
    fn scan_declared(&mut self, start: usize, pointer_words: u64) {
        ones(pointer_words).for_each(|word| self.visit_slot(start + word * WORD));
    }

    fn scan_pointers(&mut self, span: Span) {
        self.words_to_poll -= (span.len() / WORD) as isize;
        span.step_by(WORD).for_each(|slot| self.visit_slot(slot));
    }

    #[inline(always)]
    fn visit_slot(&mut self, slot: usize) {
        let old = read(slot);
        let new = self.visit(old, Reference::Exact);
        if new != old {
            // SAFETY: the slot is a declared pointer of a live block, which only this marker is scanning.
            unsafe { (slot as *mut usize).write(new) };
        }
    }

    /// The marker, as callbacks get it.
    pub fn as_c(&mut self) -> *mut c_void {
        (self as *mut Self).cast()
    }
}
