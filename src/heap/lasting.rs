//! Traces that outlast a pause: the pages stay traced, and stay on their lists, while the program runs.
//!
//! That lets a collection mark in slices, keep its marks for young collections, and leave its sweep to [`late_sweep`].
//! Throughout, a hunk is marked when it is freed and unmarked when it is claimed, and each new collectable page is traced.
//!
//! [`late_sweep`]: super::late_sweep

use core::sync::atomic::Ordering;

use super::Heap;
use super::page::kind::Kind;
use super::page::{Note, Page, State, marks};
use super::rest::Tracing;
use crate::base::address::Span;
use crate::base::relaxed::Relaxed;

/// What the marks of a heap mean between two pauses.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Marks {
    /// Nothing: no page is traced.
    Off,
    /// No block is marked once the sweep is over, so the next collection has nothing to clear.
    Clear,
    /// A marked block has been reached, by the collection that is under way or by an earlier one.
    Kept,
}

/// While it exists, no page that is freed is used again or given back. A marker that runs beside the program may still
/// be reading it, or setting its marks.
pub struct HeldPages<'a>(&'a Heap);

impl<'a> HeldPages<'a> {
    pub fn heap(&self) -> &'a Heap {
        self.0
    }
}

impl Drop for HeldPages<'_> {
    fn drop(&mut self) {
        let mut store = self.0.store.lock();
        store.end_holding(&self.0.directory);
        self.0.check_surplus(&mut store);
    }
}

impl Heap {
    #[inline]
    pub fn marks(&self) -> Marks {
        [Marks::Off, Marks::Clear, Marks::Kept][usize::from(self.marks.get()).min(2)]
    }

    /// Has the next collection clear the marks. A `fork` may have come between a free and the marking of its hunk.
    pub(super) fn distrust_clear_marks(&self) {
        if self.marks() == Marks::Clear {
            self.marks.set(Marks::Kept as u8);
        }
    }

    /// One thread at a time may hold a heap's pages, and no pause may come meanwhile.
    pub fn hold_pages(&self) -> HeldPages<'_> {
        self.store.lock().begin_holding();
        HeldPages(self)
    }

    /// Keeps new memory on small pages from now on. Tracking splits huge ones, and touching one can stall for long.
    pub fn shun_huge_pages(&self) {
        self.store.lock().huge.are_shunned = true;
    }

    /// Calls `each` with the mapped parts of `span`, until it fails.
    pub fn try_for_each_mapped<E>(&self, span: Span, mut each: impl FnMut(Span) -> Result<(), E>) -> Result<(), E> {
        let mut from = span.start;
        // The lock is not held meanwhile, since `each` may run a callback.
        while let Some(part) = { self.store.lock().first_stretch_in(Span::new(from, span.end)) } {
            each(part)?;
            from = part.end;
        }
        Ok(())
    }

    pub(super) fn collectable_pages(&self, span: Span) -> impl Iterator<Item = &'static Page> {
        self.directory.runs_starting_in(span).filter(|page| page.kind() != Kind::Manual)
    }
}

impl Tracing<'_> {
    pub(super) fn set_marks(&self, marks: Marks) {
        self.heap().marks.set(marks as u8);
        self.heap().store.lock().traces_new_pages = marks != Marks::Off;
    }

    fn all_pages(&self) -> impl Iterator<Item = &'static Page> {
        self.heap().collectable_pages(self.heap().directory.span())
    }

    /// Unmarks every block, for a trace that runs to its end in this pause.
    pub fn clear_marks(&self) {
        // The hunks that other threads have claimed are no blocks yet, and have been unmarked early.
        let is_clear = self.heap().marks() == Marks::Clear;
        self.all_pages().filter(|page| !is_clear || page.state() == State::Current).for_each(Page::begin_trace);
        self.set_marks(Marks::Kept);
    }

    /// Whether exactly the hunks that are no blocks are marked.
    pub fn are_marks_clear(&self) -> bool {
        self.all_pages()
            .all(|page| page.is_traced() && (0..page.words()).all(|word| page.unmarked(word) == page.live(word)))
    }

    /// Starts a trace that goes on in later pauses. Returns whether [`Tracing::clear_marks_in`] has to clear the marks.
    pub fn begin_lasting(&self) -> bool {
        let was_clear = self.heap().marks() == Marks::Clear;
        self.set_marks(Marks::Kept);
        !was_clear
    }

    /// Unmarks the blocks of the pages that start in `span`, and the hunks that become blocks without a further claim.
    pub fn clear_marks_in(&self, span: Span) {
        self.heap().collectable_pages(span).for_each(|page| page.trace_between_pauses(false));
    }

    /// Marks every block, so that only later ones are young.
    pub fn mark_all(&self) {
        self.all_pages().for_each(|page| page.trace_between_pauses(true));
        self.set_marks(Marks::Kept);
    }

    /// Lets a marker run beside the program from the end of this pause on.
    pub fn share_marks(&self) {
        marks::ARE_SHARED.store(true, Ordering::Relaxed);
    }

    /// Leaves no page traced. No sweep may be under way.
    pub fn drop_marks(&self) {
        for page in self.all_pages().filter(|page| page.is_traced()) {
            page.forget(Note::Young);
            page.unmark_free_hunks();
            page.end_trace();
        }
        self.set_marks(Marks::Off);
    }
}
