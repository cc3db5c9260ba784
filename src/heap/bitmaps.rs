//! A page's bitmaps, and what they say of its hunks.
//!
//! They lie outside the pages, in one piece:
//!
//! | Bitmap | A set bit means | Written by |
//! |---|---|---|
//! | marks (last word first) | not garbage | a trace |
//! | free | free | the owner alone |
//! | remote | freed by another thread, not yet merged into `free` | any thread |
//!
//! A typed page adds each hunk's type. A trace first merges the remote bitmaps of collectable pages, and then uses them
//! for the blocks that are *held* in place.

use core::sync::atomic::{AtomicU16, AtomicU64};

use super::bits::{low_bits, ones, runs_in};
use super::block::Block;
use super::kind::{Kind, TypeId};
use super::page::Page;
use super::remote;
use crate::os::relaxed::Relaxed;
use crate::os::{Span, WORD};

impl Page {
    #[inline(always)]
    pub fn words(&self) -> usize {
        self.hunks().div_ceil(64)
    }

    /// The bits of a word that stand for hunks.
    #[inline]
    pub fn valid(&self, word: usize) -> u64 {
        low_bits(self.hunks() - word * 64)
    }

    /// The bytes of side table before the free bitmap, and in all.
    pub(super) fn side_layout(kind: Kind, hunks: usize) -> (usize, usize) {
        let bitmap = hunks.div_ceil(64) * WORD;
        (bitmap, 3 * bitmap + if kind == Kind::Typed { hunks * size_of::<TypeId>() } else { 0 })
    }

    #[inline(always)]
    fn side_word(&self, position: usize) -> &'static AtomicU64 {
        // SAFETY: callers stay within the page's side table. One that races with the page's reuse may read another's,
        // which is mapped all the same: see `side::MARGIN`.
        unsafe { &*((self.free_bit.get() / 8).wrapping_add(position.wrapping_mul(WORD)) as *const AtomicU64) }
    }

    #[inline(always)]
    pub fn marks(&self, word: usize) -> &'static AtomicU64 {
        self.side_word(!word)
    }

    #[inline(always)]
    pub fn free(&self, word: usize) -> &'static AtomicU64 {
        self.side_word(word)
    }

    #[inline(always)]
    pub(super) fn remote(&self, word: usize) -> &'static AtomicU64 {
        self.side_word(self.words() + word)
    }

    /// The blocks of a collectable page that this trace has found to be immovable.
    #[inline(always)]
    pub fn held(&self, word: usize) -> &'static AtomicU64 {
        self.remote(word)
    }

    /// Where a typed page keeps the type of a hunk.
    #[inline(always)]
    pub(super) fn type_slot(&self, index: usize) -> &'static AtomicU16 {
        // SAFETY: as for `side_word`.
        unsafe { &*self.side_word(2 * self.words()).as_ptr().cast::<AtomicU16>().add(index) }
    }

    /// The hunks of a word that are not blocks, in the bits that are valid.
    #[inline(always)]
    pub(super) fn vacant(&self, word: usize) -> u64 {
        self.freed(word) | if self.kind() == Kind::Manual { 0 } else { self.claimed(word) }
    }

    #[inline(always)]
    fn freed(&self, word: usize) -> u64 {
        let has_held = self.kind() != Kind::Manual && self.is_traced();
        if has_held { self.free(word).get() } else { remote::freed(self.free(word), self.remote(word)) }
    }

    /// The hunks of a word that are blocks.
    #[inline]
    pub fn live(&self, word: usize) -> u64 {
        !self.vacant(word) & self.valid(word)
    }

    /// Calls `each` with what [`Page::live`] says of every word, and asks the bin only about those that it may have
    /// claimed from. The heap is at rest.
    #[inline(always)]
    pub(super) fn for_each_live_word(&self, mut each: impl FnMut(usize, u64)) {
        let (words, claims) = (self.words(), if self.kind() == Kind::Manual { 0..0 } else { self.claimed_words() });
        for word in 0..words {
            each(word, if word + 1 < words && !claims.contains(&word) { !self.freed(word) } else { self.live(word) });
        }
    }

    pub fn live_count(&self) -> usize {
        (0..self.words()).map(|word| self.live(word).count_ones() as usize).sum()
    }

    pub fn free_count(&self) -> usize {
        (0..self.words()).map(|word| self.free(word).get().count_ones() as usize).sum()
    }

    /// The hunks whose bits `select` sets.
    pub fn blocks(&'static self, select: impl Fn(usize) -> u64) -> impl Iterator<Item = Block> {
        (0..self.words())
            .flat_map(move |word| ones(select(word)).map(move |bit| Block { page: self, index: word * 64 + bit }))
    }

    /// Calls `each` with the longest spans of the hunks whose bits `select` sets.
    #[inline]
    pub fn for_each_span(&self, select: impl Fn(usize) -> u64, mut each: impl FnMut(Span)) {
        let (first, size, mut open) = (self.first.get(), self.block_size(), 0..0);
        for word in 0..self.words() {
            for run in runs_in(select(word)) {
                let span = first + (word * 64 + run.start) * size..first + (word * 64 + run.end) * size;
                if span.start == open.end {
                    open.end = span.end;
                } else if let ended @ Span { start: 1.., .. } = core::mem::replace(&mut open, span) {
                    each(ended);
                }
            }
        }
        if !open.is_empty() {
            each(open);
        }
    }
}
