//! A page's entry in the directory, and its bitmaps.
//!
//! The first page of a run describes all of it: hunks of one class and kind, or one large block, which counts as a
//! single hunk. Hunks end flush with the run, so an exact multiple of the size is always a valid index.
//!
//! The bitmaps lie outside the pages, in one piece:
//!
//! | Bitmap | A set bit means | Written by |
//! |---|---|---|
//! | marks (last word first) | not garbage | a trace |
//! | free | free | the owner alone |
//! | remote | freed by another thread, not yet merged into `free` | any thread |
//!
//! A typed page adds each hunk's type. A trace first merges the remote bitmaps of collectable pages, and then uses them
//! for the blocks that are *held* in place.

use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering};

use super::bin::Bin;
use super::bits::{low_bits, ones, runs_in};
use super::block::Block;
use super::class::{Class, PAGE, divide};
use super::kind::{Kind, TypeId};
use super::remote;
use crate::os::relaxed::Relaxed;
use crate::os::{Span, WORD, memory};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum State {
    Free,
    /// A later page of a run. Freeing the run leaves these behind, so only the first page can confirm one.
    Rest,
    /// The start of addresses that the heap had to skip.
    Hole,
    Large,
    /// Hunks that a bin is allocating from.
    Current,
    /// Hunks of which enough are free to be worth allocating from.
    Partial,
    Full,
    /// Hunks on no shelf.
    Loose,
}

/// What a marker does with a pointer into a page. The values below `Closely` need no second look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Trace {
    Off,
    Leaf,
    Words,
    Typed,
    /// The block is large, or large enough to hold a guard page.
    Closely,
}

/// Rare facts about a page.
#[derive(Clone, Copy)]
pub enum Note {
    /// A trace callback of one of its blocks made a weak visit.
    VisitsWeakly = 1,
    /// `mremap` made it a mapping of its own.
    Remapped = 2,
    /// A pack is moving blocks out of it.
    Moving = 4,
}

/// Set in an owner word once a block has had something attached, which `free` has to drop.
const WATCHED: usize = 1 << 62;
/// Set in an owner word while a block may have a record of its origin, which `free` has to end.
const RECORDED: usize = 1 << 61;

#[repr(C, align(64))]
pub struct Page {
    /// The owning bin, or 0. Any flag in the high bits turns `free` away from its fast path.
    pub(super) owner: AtomicUsize,
    /// The address of the first hunk.
    pub(super) first: AtomicUsize,
    /// Zero for a large block, so that every offset gives index 0.
    pub(super) reciprocal: AtomicU64,
    /// The address of the free bitmap, in bits.
    pub(super) free_bit: AtomicUsize,
    /// The size of a hunk. For a large block, how much of it was not asked for.
    pub(super) size: AtomicU32,
    /// The pages in the run. For a later page, the index of the first.
    pub(super) len: AtomicU32,
    pub(super) next: AtomicU32,
    pub(super) previous: AtomicU32,
    /// The next page with remote frees. During a trace, where a collectable page's part of some table starts.
    pub link: AtomicU32,
    /// Frees until the page has to be filed anew. Unless it is current, `countdown + floor` hunks are in use.
    pub(super) countdown: AtomicU16,
    pub(super) floor: AtomicU16,
    pub(super) hunks: AtomicU16,
    pub(super) state: AtomicU8,
    pub(super) kind: AtomicU8,
    pub(super) class: AtomicU8,
    trace: AtomicU8,
    pub(super) notes: AtomicU8,
    /// How many times the owner has tidied up since it last filed the page.
    pub(super) age: AtomicU8,
}

const _: () = assert!(size_of::<Page>() == 64, "one cache line per page");

impl Page {
    #[inline(always)]
    pub fn state(&self) -> State {
        // SAFETY: the eight values of three bits are the eight states.
        unsafe { core::mem::transmute(self.state.load(Ordering::Acquire) & 7) }
    }

    pub(super) fn set_state(&self, state: State) {
        self.state.store(state as u8, Ordering::Release);
    }

    #[inline(always)]
    pub fn is_in_use(&self) -> bool {
        self.state() >= State::Large
    }

    #[inline(always)]
    pub fn is_large(&self) -> bool {
        self.reciprocal.get() == 0
    }

    #[inline(always)]
    pub fn kind(&self) -> Kind {
        Kind::from_bits(self.kind.get())
    }

    /// The class of a page of hunks.
    pub fn class(&self) -> Class {
        Class::from_index(self.class.get())
    }

    #[inline(always)]
    pub fn hunks(&self) -> usize {
        self.hunks.get() as usize
    }

    pub fn pages(&self) -> usize {
        self.len.get() as usize
    }

    /// The usable size of each block.
    #[inline(always)]
    pub fn block_size(&self) -> usize {
        if self.is_large() { self.pages() * PAGE } else { self.size.get() as usize }
    }

    /// The whole run.
    pub fn span(&self) -> Span {
        let end = self.first.get() + self.hunks() * self.block_size();
        end - self.pages() * PAGE..end
    }

    /// The address of a hunk.
    #[inline(always)]
    pub fn address_of(&self, index: usize) -> usize {
        self.first.get() + index * self.size.get() as usize
    }

    /// The hunk that holds `address`, which lies in this run.
    #[inline(always)]
    pub fn block_at(&'static self, address: usize) -> Option<Block> {
        let (index, _) = divide(address.checked_sub(self.first.get())?, self.reciprocal.get());
        (index < self.hunks()).then_some(Block { page: self, index })
    }

    /// The bin that owns the page.
    #[inline(always)]
    pub(super) fn bin(&self) -> Option<&'static Bin> {
        // SAFETY: an owner is a bin of a cache, and a cache outlives its pages.
        unsafe {
            ((self.owner.load(Ordering::Acquire) & !(remote::PENDING | WATCHED | RECORDED)) as *const Bin).as_ref()
        }
    }

    /// Changes the owner of a page that is not pending.
    pub(super) fn set_bin(&self, bin: &Bin) {
        let owned = |owner| Some(owner & (WATCHED | RECORDED) | bin as *const Bin as usize);
        let _ = self.owner.fetch_update(Ordering::Release, Ordering::Relaxed, owned);
    }

    pub(super) fn is_pending(&self) -> bool {
        self.owner.get() & remote::PENDING != 0
    }

    #[inline(always)]
    pub fn is_watched(&self) -> bool {
        self.owner.get() & WATCHED != 0
    }

    pub fn watch(&self) {
        if !self.is_watched() {
            self.owner.fetch_or(WATCHED, Ordering::Relaxed);
        }
    }

    #[inline(always)]
    pub fn is_recorded(&self) -> bool {
        self.owner.get() & RECORDED != 0
    }

    pub fn set_recorded(&self, is_recorded: bool) {
        if is_recorded {
            self.owner.fetch_or(RECORDED, Ordering::Relaxed);
        } else {
            self.owner.fetch_and(!RECORDED, Ordering::Relaxed);
        }
    }

    pub fn has(&self, note: Note) -> bool {
        self.notes.get() & note as u8 != 0
    }

    pub fn note(&self, note: Note) {
        if !self.has(note) {
            self.notes.fetch_or(note as u8, Ordering::Relaxed);
        }
    }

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
        if self.kind() == Kind::Manual {
            return remote::freed(self.free(word), self.remote(word));
        }
        let freed =
            if self.is_traced() { self.free(word).get() } else { remote::freed(self.free(word), self.remote(word)) };
        freed | self.claimed(word)
    }

    /// The hunks of a word that are blocks.
    #[inline]
    pub fn live(&self, word: usize) -> u64 {
        !self.vacant(word) & self.valid(word)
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

    #[inline(always)]
    pub fn trace(&self) -> Trace {
        // SAFETY: only values of `Trace` are stored.
        unsafe { core::mem::transmute(self.trace.get()) }
    }

    #[inline(always)]
    pub fn is_traced(&self) -> bool {
        self.trace() != Trace::Off
    }

    /// Includes the page in a trace. Hunks that are no blocks start out marked, so a marker tests one bit only.
    pub fn begin_trace(&self) {
        (0..self.words()).for_each(|word| self.marks(word).set(!self.live(word)));
        self.trace.set(match self.kind() {
            _ if self.is_large() => Trace::Closely,
            Kind::Leaf => Trace::Leaf,
            Kind::Typed => Trace::Typed,
            _ if self.block_size() >= memory::LEAST_SYSTEM_PAGE => Trace::Closely,
            _ => Trace::Words,
        } as u8);
    }

    pub fn end_trace(&self) {
        if self.kind() != Kind::Manual {
            (0..self.words()).for_each(|word| self.held(word).set(0));
        }
        self.notes.set(self.notes.get() & Note::Remapped as u8);
        self.trace.set(Trace::Off as u8);
    }

    /// Makes the entry say that the page is free.
    pub(super) fn retire(&self) {
        self.set_state(State::Free);
        self.owner.set(0);
        self.trace.set(Trace::Off as u8);
    }

    /// # Safety
    /// The page must be traced, so that it cannot change.
    #[inline(always)]
    pub unsafe fn geometry(&self) -> Geometry {
        // SAFETY: the caller vouches that nothing writes these.
        unsafe {
            let (first, reciprocal, size) =
                (self.first.settled(), self.reciprocal.settled(), self.size.settled() as usize);
            Geometry { first, reciprocal, size, marks_end: (self.free_bit.settled() / 8) as *const AtomicU64 }
        }
    }
}

/// What a marker needs to know of a page of hunks.
pub struct Geometry {
    pub first: usize,
    pub reciprocal: u64,
    pub size: usize,
    /// Just past the first word of marks. The others lie before that.
    pub marks_end: *const AtomicU64,
}
