//! Marking that goes on after the program has run: the work that was left, and the blocks that were written meanwhile.
//!
//! A block that was scanned and then written may hold the only pointer to an unmarked one, so it is scanned again.

use super::marker::Marker;
use super::parallel::termination::WorkSource;
use super::types;
use super::work::{Task, Work};
use crate::base::address::Span;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::heap::page::marks::Trace;
use crate::os::kernel::memory;

/// Items that are taken up at a time. Those that are not done by the deadline have been checked in vain.
const RESUMED: usize = 32;

/// Work that waits for a later slice. What it names may be freed and unmapped meanwhile.
#[derive(Default)]
pub struct Backlog(Vec<Work>);

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the scan of a manual page, unless memory is short.
    pub fn add_page(&mut self, page: &Page) -> Option<()> {
        fallible::try_push(&mut self.0, Work::on_block(Task::Page, page.address_of(0)))
    }
}

impl Marker<'_> {
    /// Does this marker's work and the `backlog`. Returns false if the deadline has come first.
    pub fn catch_up(&mut self, backlog: &mut Backlog) -> bool {
        loop {
            self.drain();
            if self.is_late || backlog.is_empty() {
                return !self.is_late;
            }
            backlog.0.drain(backlog.0.len().saturating_sub(RESUMED)..).for_each(|work| self.resume(work));
            self.poll();
        }
    }

    /// Moves all of this marker's work to the `backlog`. Short of memory some is dropped, which the trace reports.
    pub(super) fn set_aside(&mut self, backlog: &mut Backlog) {
        self.mark_all();
        while self.stack_len > 0 || self.take() {
            let items = &self.buffers.stack[..core::mem::take(&mut self.stack_len)];
            if fallible::try_extend(&mut backlog.0, items.iter().copied()).is_none() {
                self.shared.overflowed.set(true);
            }
        }
    }

    fn resume(&mut self, work: Work) {
        let directory = &self.tracer.heap.directory;
        let page = directory.page_at(work.address());
        if work.is(Task::Page) {
            page.filter(|page| page.kind() == Kind::Manual).inspect(|page| self.add_page(page));
        } else if work.is(Task::Block) {
            let block = directory.block_at(work.address()).filter(|block| block.page.is_traced());
            block.inspect(|block| self.add(Work::on_block(Task::Block, block.address())));
        } else if page.is_some_and(|page| page.trace() == Trace::Words && work.span().end <= page.span().end) {
            // SAFETY: the span lies in a run of small hunks.
            self.add(unsafe { Work::new(Task::Words, work.address(), work.span().len()) });
        } else {
            self.add_range(work.span());
        }
    }

    /// Adds what has to be scanned again now that `written` has been: its manual blocks, and its marked ones.
    /// Returns the bytes of that.
    pub fn add_written(&mut self, written: Span) -> usize {
        let (directory, mut bytes) = (&self.tracer.heap.directory, 0);
        for page in directory.runs_over(written).filter(|page| page.kind() != Kind::Leaf) {
            if page.is_mixed() {
                self.add_page(page);
                bytes += page.span().len();
                continue;
            }
            let kept = |word| if page.kind() == Kind::Manual { page.live(word) } else { page.marked(word) };
            page.blocks_over(written, kept).for_each(|block| bytes += self.add_again(block, written));
        }
        bytes
    }

    fn add_again(&mut self, block: Block, written: Span) -> usize {
        let part = block.span().within(written);
        let is_long = block.size() >= memory::LEAST_SYSTEM_PAGE;
        // A long array is not read whole for each of its pages. As nothing moves, its words may count as conservative.
        if block.page.kind() == Kind::Typed && (!is_long || has_callback(block)) {
            self.add(Work::on_block(Task::Block, block.address()));
        } else if is_long {
            self.add_range(part);
        } else {
            // SAFETY: the block is too small for a guard page.
            self.add(unsafe { Work::new(Task::Words, part.start, part.len()) });
        }
        part.len()
    }

    /// Adds the marked blocks that have a trace callback. It may read other memory, whose changes are not tracked.
    pub fn add_blocks_with_callbacks(&mut self) {
        let has_any = types::any_has_callback();
        for page in self.tracer.rest.pages().take_while(|_| has_any).filter(|page| page.kind() == Kind::Typed) {
            page.marked_blocks().filter(|&block| has_callback(block)).for_each(|block| self.add_block(block.address()));
        }
    }
}

fn has_callback(block: Block) -> bool {
    types::get(block.type_id()).is_some_and(|known| known.trace.is_some())
}
