//! The proofs that a trace needs: that the heap is at rest, and that it is ready to be traced.

use core::sync::atomic::AtomicU64;

use super::Heap;
use super::cache::Cache;
use super::page::Page;
use crate::base::relaxed::Relaxed;

/// Proof that nothing but its holder runs in a heap.
#[derive(Clone, Copy)]
pub struct AtRest<'a>(&'a Heap);

impl<'a> AtRest<'a> {
    /// # Safety
    /// For as long as the proof is used, no other thread may run in the heap, and none may have stopped with its locks.
    pub unsafe fn new(heap: &'a Heap) -> AtRest<'a> {
        AtRest(heap)
    }

    #[inline(always)]
    pub fn heap(self) -> &'a Heap {
        self.0
    }

    /// The first page of every run in use, in address order. The entry of its guests follows a mixed page.
    pub fn pages(self) -> impl Iterator<Item = &'static Page> + Clone + use<'a> {
        self.0.directory.pages()
    }

    /// Readies the heap for a trace. `own` are the caches that no stopped thread has.
    pub fn begin_tracing<'c>(self, own: impl IntoIterator<Item = &'c Cache>) -> Tracing<'a> {
        let heap = self.0;
        heap.forbid_callbacks();
        own.into_iter().for_each(|cache| cache.retire_collectable(heap));
        heap.threads.orphan_parked(heap);
        heap.threads.caches().for_each(|cache| cache.lists.lock().merge_collectable(heap));
        heap.tracing.set(true);
        Tracing(heap)
    }
}

/// While it exists, the heap is not used but by a trace.
pub struct Tracing<'a>(&'a Heap);

impl Drop for Tracing<'_> {
    fn drop(&mut self) {
        self.0.tracing.set(false);
    }
}

/// While it exists, a trace covers every page, manual ones too. Such a trace frees nothing.
pub struct WholeHeap<'a>(Tracing<'a>);

impl WholeHeap<'_> {
    /// Unmarks every block.
    pub fn clear_marks(&self) {
        self.0.0.directory.pages().for_each(Page::begin_trace);
    }
}

impl Drop for WholeHeap<'_> {
    fn drop(&mut self) {
        self.0.0.directory.pages().for_each(Page::end_trace);
    }
}

impl<'a> Tracing<'a> {
    pub(super) fn heap(&self) -> &'a Heap {
        self.0
    }

    pub fn cover_all(self) -> WholeHeap<'a> {
        let whole = WholeHeap(self);
        whole.clear_marks();
        whole
    }
}

/// A copy of the marks of all pages, for a search that marks more and then starts over.
pub struct SavedMarks<'a> {
    rest: AtRest<'a>,
    words: Vec<u64>,
}

impl<'a> SavedMarks<'a> {
    fn words(rest: AtRest) -> impl Iterator<Item = &'static AtomicU64> {
        rest.pages().flat_map(|page| (0..page.words()).map(|word| page.marks(word)))
    }

    /// Copies the marks of a heap whose every page is traced, unless memory is short.
    pub fn of(rest: AtRest<'a>) -> Option<SavedMarks<'a>> {
        let mut words = Vec::new();
        words.try_reserve_exact(SavedMarks::words(rest).count()).ok()?;
        words.extend(SavedMarks::words(rest).map(Relaxed::get));
        Some(SavedMarks { rest, words })
    }

    pub fn restore(&self) {
        SavedMarks::words(self.rest).zip(&self.words).for_each(|(marks, &saved)| marks.set(saved));
    }
}
