//! The heap's part in a collection that is made in slices, between which the program runs.
//!
//! Pages stay traced from one slice to the next, and stay on their lists. Each slice has the heap at rest.

use super::Heap;
use super::page::Page;
use super::page::kind::Kind;
use super::page::marks::Trace;
use super::sweep::{Swept, Tracing};
use crate::base::address::Span;
use crate::base::relaxed::Relaxed;

impl Heap {
    /// Whether pages are traced although the program runs.
    #[inline]
    pub fn is_between_slices(&self) -> bool {
        self.is_sliced.get()
    }

    /// Calls `each` with the mapped parts of `span`, until it fails.
    pub fn try_for_each_mapped<E>(&self, span: Span, mut each: impl FnMut(Span) -> Result<(), E>) -> Result<(), E> {
        let mut from = span.start;
        // The lock is not held meanwhile, since `each` may run a callback.
        let next = |from| {
            self.store.lock().stretches().map(|it| it.within(Span::new(from, span.end))).find(|it| !it.is_empty())
        };
        while let Some(part) = next(from) {
            each(part)?;
            from = part.end;
        }
        Ok(())
    }
}

impl Tracing<'_> {
    fn collectable_pages(&self, span: Span) -> impl Iterator<Item = &'static Page> {
        self.heap().directory.runs_starting_in(span).filter(|page| page.kind() != Kind::Manual)
    }

    /// Covers the collectable pages that start in `span`, and from now on every new one. No block may be marked yet.
    pub fn cover(&self, span: Span) {
        self.heap().is_sliced.set(true);
        let mut store = self.heap().store.lock();
        (store.traces_new_pages, store.huge.are_shunned) = (true, true);
        drop(store);
        for page in self.collectable_pages(span) {
            page.begin_trace();
            // A marked block counts as scanned unless it is written later, and this run may not be all protected yet.
            page.claimed_words().for_each(|word| page.mark_claimed(word, page.claimed(word)));
        }
    }

    /// Ends the marking. What is unmarked now dies when its page is swept, and all that is allocated later survives.
    pub fn settle(&self) {
        self.heap().store.lock().traces_new_pages = false;
        self.heap().allocated.store(0, core::sync::atomic::Ordering::Relaxed);
        self.collectable_pages(self.heap().directory.span()).for_each(Page::settle_trace);
    }

    /// Sweeps the settled pages that start in `span`.
    pub fn sweep(self, span: Span) -> (Swept, Self) {
        let heap = self.heap();
        let mut condemned =
            self.condemn(heap.directory.runs_starting_in(span).filter(|page| page.trace() == Trace::Settled));
        (condemned.sweep_pages(), condemned.finish(|_| {}))
    }

    /// Leaves no page traced. A sweep that has begun is finished, since the dead blocks may refer to some that are gone.
    pub fn end_slices(self) {
        let heap = self.heap();
        heap.store.lock().traces_new_pages = false;
        let (_, tracing) = self.sweep(heap.directory.span());
        tracing.collectable_pages(heap.directory.span()).filter(|page| page.is_traced()).for_each(Page::end_trace);
        heap.is_sliced.set(false);
    }
}
