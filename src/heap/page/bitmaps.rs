//! A page's bitmaps, and what they say of its hunks.
//!
//! They lie outside the pages, in one piece:
//!
//! | Bitmap | A set bit means | Written by |
//! |---|---|---|
//! | marks (last word first) | not garbage | a trace: see `marks.rs` |
//! | free | free | the owner alone |
//! | remote | freed by another thread, not yet merged into `free` | any thread |
//!
//! A page of manual hunks has no more. Any other goes on with the bitmap of blocks that a trace *holds* in place, then
//! with the words of [`Extra`], and a typed page with each hunk's type. Guests have a fourth bitmap: see `mixed.rs`.

use core::sync::atomic::{AtomicU16, AtomicU64, AtomicUsize};

use super::block::Block;
use super::class::{ALIGNMENT, PAGE};
use super::kind::{Kind, TypeId};
use super::{Page, remote};
use crate::base::WORD;
use crate::base::address::Span;
use crate::base::bits::{low_bits, ones, runs_in};
use crate::base::relaxed::Relaxed;

/// The most words in a bitmap.
const MOST_WORDS: usize = PAGE / ALIGNMENT / 64;

/// Facts about a run that are needed too rarely for a place in its entry.
#[repr(C)]
pub(in crate::heap) struct Extra {
    /// The size that a large block was last asked to have.
    pub asked_size: AtomicUsize,
    /// Where the page's part starts in a table that a trace or a pack has made, in bitmap words.
    pub first_word: AtomicUsize,
    /// Twice the number of the last trace that asked whether the whole run can be read, plus 1 if it could.
    pub probed: AtomicUsize,
}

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

    /// The bytes that come before the free bitmap, those up to the types, and those in all.
    pub(in crate::heap) fn table_layout(kind: Kind, is_large: bool, hunks: usize) -> [usize; 3] {
        let bitmap = hunks.div_ceil(64) * WORD;
        let fixed = if kind == Kind::Manual && !is_large { 3 * bitmap } else { 4 * bitmap + size_of::<Extra>() };
        [bitmap, fixed, fixed + if kind == Kind::Typed { hunks * size_of::<TypeId>() } else { 0 }]
    }

    /// The word of the table that lies `position` words after the free bitmap's first, or before it if that wraps.
    ///
    /// # Safety
    /// The position must be one that some page's table has.
    #[inline(always)]
    pub(super) unsafe fn table_word(&self, position: usize) -> &'static AtomicU64 {
        // SAFETY: the directory hands a page out only once it has been in use, and from then on its entry always names a
        // table. That may be free or another page's by now, but is mapped as far as any table reaches: see
        // `tables::MARGIN`.
        unsafe { &*((self.free_bit.get() / 8).wrapping_add(position.wrapping_mul(WORD)) as *const AtomicU64) }
    }

    /// A word of the `nth` bitmap from the free one on.
    #[inline(always)]
    pub(super) fn bitmap_word(&self, nth: usize, word: usize) -> &'static AtomicU64 {
        // SAFETY: the largest table has this position.
        unsafe { self.table_word(nth % 4 * self.words() + word % MOST_WORDS) }
    }

    #[inline(always)]
    pub(in crate::heap) fn free(&self, word: usize) -> &'static AtomicU64 {
        self.bitmap_word(0, word)
    }

    #[inline(always)]
    pub(in crate::heap) fn remote(&self, word: usize) -> &'static AtomicU64 {
        self.bitmap_word(1, word)
    }

    /// The free hunks of a word.
    #[inline(always)]
    pub fn holes(&self, word: usize) -> u64 {
        self.free(word).get()
    }

    /// For a page that does not hold manual hunks.
    #[inline(always)]
    pub(in crate::heap) fn extra(&self) -> &'static Extra {
        // SAFETY: these are three words of the table.
        unsafe { &*self.bitmap_word(3, 0).as_ptr().cast() }
    }

    /// Where a typed page keeps the type of its first hunk. Those of the others follow.
    #[inline(always)]
    pub(in crate::heap) fn types(&self) -> *const AtomicU16 {
        core::ptr::from_ref(self.extra()).wrapping_add(1).cast()
    }

    /// The hunks of a word that are not blocks, in the bits that are valid.
    #[inline(always)]
    fn vacant(&self, word: usize) -> u64 {
        self.freed(word) | if self.kind() == Kind::Manual { 0 } else { self.claimed(word) }
    }

    #[inline(always)]
    fn freed(&self, word: usize) -> u64 {
        remote::freed(self.free(word), self.remote(word))
    }

    /// The hunks of a word that are blocks.
    #[inline]
    pub fn live(&self, word: usize) -> u64 {
        !self.vacant(word) & self.valid(word)
    }

    /// Calls `each` with what [`Page::live`] says of every word, and asks the bin only about those that it may have
    /// claimed from. No bin may be changing its claim on the page.
    #[inline(always)]
    pub(in crate::heap) fn for_each_live_word(&self, mut each: impl FnMut(usize, u64)) {
        let (words, claims) = (self.words(), if self.kind() == Kind::Manual { 0..0 } else { self.claimed_words() });
        for word in 0..words {
            each(word, if word + 1 < words && !claims.contains(&word) { !self.freed(word) } else { self.live(word) });
        }
    }

    pub fn live_count(&self) -> usize {
        (0..self.words()).map(|word| self.live(word).count_ones() as usize).sum()
    }

    pub fn live_bytes(&'static self) -> usize {
        if self.holds_guests() {
            self.live_blocks().map(Block::size).sum()
        } else {
            self.live_count() * self.block_size()
        }
    }

    pub fn free_count(&self) -> usize {
        (0..self.words()).map(|word| self.free(word).get().count_ones() as usize).sum()
    }

    pub fn live_blocks(&'static self) -> impl Iterator<Item = Block> {
        self.blocks(|word| self.live(word))
    }

    /// Calls `each` with the longest spans of adjacent live blocks, which are not guests.
    #[inline]
    pub fn for_each_live_span(&self, each: impl FnMut(Span)) {
        self.for_each_span(|word| self.live(word), each)
    }

    /// The hunks whose bits `select` sets.
    pub fn blocks(&'static self, select: impl Fn(usize) -> u64) -> impl Iterator<Item = Block> {
        (0..self.words())
            .flat_map(move |word| ones(select(word)).map(move |bit| Block { page: self, index: word * 64 + bit }))
    }

    /// Like [`Page::blocks`], for those that overlap `span`, which overlaps the run.
    #[inline]
    pub fn blocks_over(&'static self, span: Span, select: impl Fn(usize) -> u64) -> impl Iterator<Item = Block> {
        self.words_over(span).flat_map(move |(word, inside)| {
            ones(select(word) & inside).map(move |bit| Block { page: self, index: word * 64 + bit })
        })
    }

    /// Like [`Page::for_each_span`], for the hunks that overlap `span`, which overlaps the run.
    #[inline]
    pub fn for_each_span_over(&'static self, span: Span, select: impl Fn(usize) -> u64, each: impl FnMut(Span)) {
        self.join_spans(self.words_over(span).map(|(word, inside)| (word, select(word) & inside)), each)
    }

    /// Each bitmap word with hunks that overlap `span`, and the bits of those.
    #[inline]
    fn words_over(&'static self, span: Span) -> impl Iterator<Item = (usize, u64)> {
        let index_at = |address| self.block_at(address).map(|block| block.index);
        let first = index_at(span.start).unwrap_or(0);
        let end = index_at(span.end.min(self.span().end) - 1).map_or(0, |last| last + 1);
        (first / 64..end.div_ceil(64))
            .map(move |word| (word, low_bits(end - word * 64) & !low_bits(first.saturating_sub(word * 64))))
    }

    /// Calls `each` with the longest spans of the hunks whose bits `select` sets.
    #[inline]
    pub fn for_each_span(&self, select: impl Fn(usize) -> u64, each: impl FnMut(Span)) {
        self.join_spans((0..self.words()).map(|word| (word, select(word))), each)
    }

    #[inline]
    fn join_spans(&self, words: impl Iterator<Item = (usize, u64)>, mut each: impl FnMut(Span)) {
        let (first, size, mut open) = (self.first.get(), self.block_size(), Span::EMPTY);
        for (word, hunks) in words {
            for run in runs_in(hunks) {
                let span = Span::sized(first + (word * 64 + run.start) * size, run.len() * size);
                if span.start == open.end {
                    open.end = span.end;
                } else if let ended = core::mem::replace(&mut open, span)
                    && !ended.is_empty()
                {
                    each(ended);
                }
            }
        }
        if !open.is_empty() {
            each(open);
        }
    }
}
