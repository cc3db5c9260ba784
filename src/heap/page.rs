//! A page's entry in the directory.
//!
//! The first page of a run describes all of it: hunks of one class and kind, or one large block, which counts as a
//! single hunk. Hunks end flush with the run, so an exact multiple of the size is always a valid index.

use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering};

use super::bin::Bin;
use super::block::Block;
use super::class::{Class, PAGE, divide};
use super::kind::Kind;
use super::remote;
use crate::os::Span;
use crate::os::relaxed::Relaxed;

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
    /// A `Trace`, which is 0 outside one.
    pub(super) trace: AtomicU8,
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

    /// Makes the entry say that the page is free.
    pub(super) fn retire(&self) {
        self.set_state(State::Free);
        self.owner.set(0);
        self.trace.set(0);
    }
}
