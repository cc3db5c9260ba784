//! Marking that goes on after the program has run: the work that was left, and the blocks that were written meanwhile.
//!
//! A block that was scanned and then written may hold the only pointer to an unmarked one, so it is scanned again.

use super::marker::{Marker, POLL_WORDS};
use super::parallel::termination::WorkSource;
use super::types::{self, has_callback};
use super::work::{LONGEST_PART, LONGEST_SPAN, Task, Work};
use crate::base::address::{Address, Span};
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::heap::page::directory::Directory;
use crate::heap::page::kind::Kind;

/// Items that are taken up at a time. Those that are not done by the deadline have been checked in vain.
const RESUMED: usize = 32;
/// A long item counts as several.
const BYTES_PER_ITEM: usize = 1 << 10;

/// Work that waits for a later slice, or for the marking thread. What it names may be freed and unmapped meanwhile.
#[derive(Default)]
pub struct Backlog {
    items: Vec<Work>,
    /// What cannot be done while the program runs.
    deferred: Vec<Work>,
    /// Words that could not be read.
    unreadable: Vec<Work>,
    /// The bytes that have been scanned again, since they were written.
    pub rescanned: usize,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty() && self.deferred.is_empty()
    }

    /// Whether there is work that may need no pause.
    pub fn has_work_for_thread(&self) -> bool {
        !self.items.is_empty()
    }

    /// Makes work again of the words that could not be read, unless memory is short.
    pub fn retry_unreadable(&mut self) -> Option<()> {
        let again = self.unreadable.drain(..).map(|work| Work::for_later(Task::Words, work.span()));
        fallible::try_extend(&mut self.items, again)
    }

    /// Adds the scan of a manual page, unless memory is short.
    pub fn add_page(&mut self, page: &Page) -> Option<()> {
        fallible::try_push(&mut self.items, Work::on_block(Task::Page, page.address_of(0)))
    }

    /// A function that adds a part of the heap that has been written, unless memory is short. It is for one pause, in
    /// which it adds a block with a callback only once: any byte of that stands for the whole.
    pub fn adding_written(&mut self, directory: &Directory) -> impl FnMut(Span) -> Option<()> {
        let mut covered = Span::EMPTY;
        move |mut span| loop {
            span.start = if covered.contains(span.start) { covered.end } else { span.start };
            let Some(piece) = span.pieces(LONGEST_SPAN).next() else { return Some(()) };
            fallible::try_push(&mut self.items, Work::for_later(Task::Written, piece))?;
            covered = block_with_callback(directory, piece.end - 1).map_or(covered, Block::span);
            span.start = piece.end;
        }
    }
}

/// The block that holds `address`, if it has a trace callback.
pub fn block_with_callback(directory: &Directory, address: Address) -> Option<Block> {
    types::any_has_callback().then(|| directory.block_at(address))?.filter(|&block| has_callback(block))
}

impl Marker<'_> {
    /// Does this marker's work and the `backlog`. Returns false if the deadline has come first.
    pub fn catch_up(&mut self, backlog: &mut Backlog) -> bool {
        loop {
            // The work that needs a pause comes first, since it may lead to work that the marking thread can do.
            while !self.is_late
                && self.tracer.beside.is_none()
                && let Some(work) = backlog.deferred.pop()
            {
                self.do_deferred(work);
                self.poll_if_due();
            }
            self.drain();
            self.file_deferred(backlog);
            if self.is_late || backlog.is_empty() || (self.tracer.beside.is_some() && backlog.items.is_empty()) {
                return !self.is_late;
            }
            self.take_up(backlog);
            // However short the slice, some of that is done before the next look at the clock.
            self.words_to_poll = POLL_WORDS;
            self.drain();
            self.poll();
        }
    }

    /// Moves some of the `backlog` to this marker's stack.
    fn take_up(&mut self, backlog: &mut Backlog) {
        let mut left = RESUMED;
        while left > 0
            && let Some(work) = backlog.items.pop()
        {
            left = left.saturating_sub(1 + work.span().len() / BYTES_PER_ITEM);
            if work.is(Task::Written) {
                backlog.rescanned += self.add_written(work.span());
            } else {
                self.checked(work).inspect(|&work| self.add(work));
            }
        }
    }

    /// Leaves `work` for the backlog.
    #[cold]
    pub(super) fn defer(&mut self, work: Work) {
        if fallible::try_push(&mut self.deferred, work).is_none() {
            self.shared.overflowed.set(true);
        }
    }

    fn file_deferred(&mut self, backlog: &mut Backlog) {
        for work in self.deferred.drain(..) {
            let list = match self.tracer.beside {
                _ if work.is(Task::Unreadable) => &mut backlog.unreadable,
                None if work.is(Task::Words) => &mut backlog.items,
                _ => &mut backlog.deferred,
            };
            if fallible::try_push(list, work).is_none() {
                self.shared.overflowed.set(true);
            }
        }
    }

    fn do_deferred(&mut self, work: Work) {
        self.words_to_poll -= 16;
        if work.is(Task::Words) {
            self.visit_range(work.span());
        } else if !work.is(Task::Part) {
            self.checked(work).inspect(|&work| self.scan(work));
        } else if let Some(block) = self.tracer.heap.directory.block_at(work.address()) {
            self.add_touched(Task::Words, Span::sized(work.address(), LONGEST_PART).within(block.span()));
            self.words_to_poll = 0;
        }
    }

    /// Moves all of this marker's work to the `backlog`. Short of memory some is dropped, which the trace reports.
    pub(super) fn set_aside(&mut self, backlog: &mut Backlog) {
        self.mark_all();
        self.file_deferred(backlog);
        while self.stack_len > 0 || self.take() {
            let items = &self.buffers.stack[..core::mem::take(&mut self.stack_len)];
            if fallible::try_extend(&mut backlog.items, items.iter().copied()).is_none() {
                self.shared.overflowed.set(true);
            }
        }
    }

    /// What is left to do of `work` from before the program ran. A span that may have become unreadable is added at once.
    fn checked(&mut self, work: Work) -> Option<Work> {
        let directory = &self.tracer.heap.directory;
        let page = directory.page_at(work.address());
        if work.is(Task::Page) {
            page.filter(|page| page.kind() == Kind::Manual).map(|page| Work::on_block(Task::Page, page.address_of(0)))
        } else if work.is(Task::Block) {
            let block = directory.block_at(work.address()).filter(|block| block.page.is_traced());
            block.map(|block| Work::on_block(Task::Block, block.address()))
        } else if page.is_some_and(|page| self.can_read(page) && work.span().end <= page.span().end) {
            // SAFETY: the span lies in a run of small hunks.
            Some(unsafe { Work::new(Task::Words, work.address(), work.span().len()) })
        } else {
            // Nothing stops the thread of `background=1` from unmapping a private heap's free pages meanwhile.
            let unowned = if self.tracer.heap.is_private() { Span::EMPTY } else { work.span() };
            self.add_range(page.map_or(unowned, |page| work.span().within(page.span())));
            None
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
            if page.kind() == Kind::Typed {
                page.blocks_over(written, kept).for_each(|block| bytes += self.add_typed_again(block, written));
            } else {
                page.for_each_span_over(written, kept, |span| bytes += self.add_words(page, span.within(written)));
            }
        }
        bytes
    }

    fn add_typed_again(&mut self, block: Block, written: Span) -> usize {
        // A long array is not read whole for each of its pages. As nothing moves, its words may count as conservative.
        if block.page.may_hold_guard_page() && !has_callback(block) {
            return self.add_words(block.page, block.span().within(written));
        }
        self.add(Work::on_block(Task::Block, block.address()));
        block.size()
    }

    /// Adds a `span` of blocks of `page`, and returns its bytes.
    fn add_words(&mut self, page: &Page, span: Span) -> usize {
        if !self.can_read(page) {
            self.add_range(span);
        } else {
            // SAFETY: the blocks are too small for a guard page.
            span.pieces(LONGEST_SPAN).for_each(|it| self.add(unsafe { Work::new(Task::Words, it.start, it.len()) }));
        }
        span.len()
    }

    /// Whether no part of `page` can be a guard page, for as long as this marker runs.
    fn can_read(&self, page: &Page) -> bool {
        // While the program runs, a manual page may get guests.
        !(page.may_hold_guard_page() || (page.kind() == Kind::Manual && self.tracer.beside.is_some()))
    }

    /// Adds the marked blocks that have a trace callback. It may read other memory, where writes are not tracked.
    pub fn add_blocks_with_callbacks(&mut self) {
        let (has_any, pages) = (types::any_has_callback(), self.tracer.rest().pages());
        for page in pages.take_while(|_| has_any).filter(|page| page.kind() == Kind::Typed) {
            page.marked_blocks().filter(|&block| has_callback(block)).for_each(|block| self.add_block(block.address()));
        }
    }
}
