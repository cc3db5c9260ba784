//! Pages: what describes one. This file has a page's entry in the [`directory`].
//!
//! The first page of a run describes all of it: hunks of one class and kind, or one large block, which counts as a
//! single hunk. Hunks end flush with the run, so an exact multiple of the size is always a valid index.
//!
//! The entry leads to the run's [`bitmaps`], among which [`marks`] owns those of a trace, and [`remote`] the one that
//! other threads write. `docs/design.md` has the states, and who may change each.

mod bitmaps;
pub mod block;
pub mod class;
pub mod directory;
pub mod index;
pub mod kind;
pub(super) mod list;
pub mod marks;
pub mod mixed;
mod poison;
pub(super) mod remote;

use core::mem::offset_of;
use core::sync::atomic;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering};

use hunkgc_report_format::outline::EntryFields;

use super::cache::bin::Bin;
use crate::base::address::{Address, AtomicAddress, Span};
use crate::base::relaxed::Relaxed;
use block::Block;
use class::{Class, PAGE, divide};
use index::PageLink;
use kind::Kind;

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
    /// A mixed page that is not current.
    Mixed,
    /// Hunks with room that the child of a `fork` leaves alone, since it shares their memory with its parent.
    Aside,
    /// Hunks on no list.
    Loose,
    /// Not a page, but the entry that describes a mixed page's guests.
    Guests,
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
    /// The trace under way holds one of its blocks in place.
    HasHeld = 8,
    /// It has been seen to be sparse, and no bin has allocated from it since.
    Aged = 16,
    /// It has been allocated from since its last sweep. This is kept up only while it is traced between pauses.
    Young = 32,
}

/// The notes above this bit count, modulo 4, the forks that lay before the taking of the page.
const GENERATION_AT: u32 = 6;

/// Set in an owner word once a block has had something attached, which `free` has to drop.
const HAS_ATTACHMENTS: usize = 1 << 62;
/// Set in an owner word while a block may have a record of its origin, which `free` has to end.
const RECORDED: usize = 1 << 61;

#[repr(C, align(64))]
pub struct Page {
    /// The owning bin, or 0. Any flag in the high bits turns `free` away from its fast path.
    pub(in crate::heap) owner: AtomicUsize,
    /// The address of the run's first hunk, which lies in its first page. The later pages of a run have only this.
    pub(in crate::heap) first: AtomicAddress,
    /// Zero for a large block, so that every offset gives index 0.
    pub(in crate::heap) reciprocal: AtomicU64,
    /// The address of the free bitmap, in bits.
    pub(in crate::heap) free_bit: AtomicUsize,
    /// The distance between hunks, which is 0 for a large block.
    pub(in crate::heap) size: AtomicU32,
    /// The pages in the run.
    pub(in crate::heap) len: AtomicU32,
    /// Its neighbours on the one list that it is on.
    next: PageLink,
    previous: PageLink,
    /// The owner's next page with remote frees.
    pub(in crate::heap) next_pending: PageLink,
    /// Frees until the page has to be filed anew. Unless it is current, `countdown + floor` hunks are in use.
    pub(in crate::heap) countdown: AtomicU16,
    pub(in crate::heap) floor: AtomicU16,
    pub(in crate::heap) hunks: AtomicU16,
    state: AtomicU8,
    pub(in crate::heap) kind: AtomicU8,
    pub(in crate::heap) class: AtomicU8,
    /// A `Trace`, which is 0 outside one.
    trace: AtomicU8,
    pub(in crate::heap) notes: AtomicU8,
    /// How full the page was when its empty system pages last went back, or 0: see `cache/trim.rs`.
    pub(in crate::heap) trimmed_at: AtomicU8,
}

const _: () = assert!(size_of::<Page>() == 64, "one cache line per page");

impl Page {
    /// For `hunkgc stats`, which reads entries and bitmaps from outside.
    pub const FIELDS: EntryFields = EntryFields {
        entry_size: size_of::<Page>() as u64,
        page_size: PAGE as u64,
        owner: offset_of!(Page, owner) as u64,
        owner_mask: !(remote::PENDING | HAS_ATTACHMENTS | RECORDED) as u64,
        first: offset_of!(Page, first) as u64,
        free_bit: offset_of!(Page, free_bit) as u64,
        hunk_size: offset_of!(Page, size) as u64,
        pages: offset_of!(Page, len) as u64,
        hunks: offset_of!(Page, hunks) as u64,
        state: offset_of!(Page, state) as u64,
        hole_state: State::Hole as u64,
        current_state: State::Current as u64,
        guests_state: State::Guests as u64,
        kind: offset_of!(Page, kind) as u64,
        class: offset_of!(Page, class) as u64,
        mixed_class: Class::MIXED.index() as u64,
    };

    #[inline(always)]
    pub fn state(&self) -> State {
        // SAFETY: only states are stored, and zero is one.
        unsafe { core::mem::transmute(self.state.load(Ordering::Acquire)) }
    }

    pub(in crate::heap) fn set_state(&self, state: State) {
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

    /// The usable size of each block, unless they are guests.
    #[inline(always)]
    pub fn block_size(&self) -> usize {
        if self.is_large() { self.pages() * PAGE } else { self.size.get() as usize }
    }

    /// The whole run.
    pub fn span(&self) -> Span {
        Span::sized(self.first.get().align_down(PAGE), self.pages() * PAGE)
    }

    /// The address of a hunk.
    #[inline(always)]
    pub fn address_of(&self, index: usize) -> Address {
        self.first.get() + index * self.size.get() as usize
    }

    /// The hunk that holds `address`, which lies in this run.
    #[inline(always)]
    pub fn block_at(&'static self, address: Address) -> Option<Block> {
        let (index, _) = divide(address.checked_offset_from(self.first.get())?, self.reciprocal.get());
        (index < self.hunks()).then_some(Block { page: self, index })
    }

    /// The bin that owns the page.
    #[inline(always)]
    pub(in crate::heap) fn bin(&self) -> Option<&'static Bin> {
        // SAFETY: an owner is a bin of a cache, and a cache outlives its pages.
        unsafe {
            ((self.owner.load(Ordering::Acquire) & !(remote::PENDING | HAS_ATTACHMENTS | RECORDED)) as *const Bin)
                .as_ref()
        }
    }

    /// Changes the owner of a page that is not pending.
    pub(in crate::heap) fn set_bin(&self, bin: &Bin) {
        debug_assert!(!self.is_pending());
        let owned = |owner| Some(owner & (HAS_ATTACHMENTS | RECORDED) | bin as *const Bin as usize);
        let _ = self.owner.fetch_update(Ordering::Release, Ordering::Relaxed, owned);
    }

    pub(in crate::heap) fn is_pending(&self) -> bool {
        self.owner.get() & remote::PENDING != 0
    }

    /// Whether freeing a block takes more than its bit: something may be attached to it, or recorded of it.
    #[inline(always)]
    pub fn needs_care(&self) -> bool {
        self.owner.get() & (HAS_ATTACHMENTS | RECORDED) != 0
    }

    /// Whether a block of the page has ever had something attached, such as a finalizer.
    #[inline(always)]
    pub fn has_attachments(&self) -> bool {
        self.owner.get() & HAS_ATTACHMENTS != 0
    }

    pub fn note_attachment(&self) {
        if !self.has_attachments() {
            self.owner.fetch_or(HAS_ATTACHMENTS, Ordering::Relaxed);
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

    pub(in crate::heap) fn forget(&self, note: Note) {
        if self.has(note) {
            self.notes.fetch_and(!(note as u8), Ordering::Relaxed);
        }
    }

    /// Clears the notes of a page that is taken after this many forks.
    pub(in crate::heap) fn start_notes(&self, generation: u8) {
        self.notes.set(generation << GENERATION_AT);
    }

    /// Whether the page was taken before the last of this many forks.
    pub(in crate::heap) fn is_older_than(&self, generation: u8) -> bool {
        (self.notes.get() ^ generation << GENERATION_AT) >> GENERATION_AT != 0
    }

    /// Makes the entry say that the page is free.
    pub(in crate::heap) fn retire(&self) {
        self.set_state(State::Free);
        self.owner.set(0);
        self.trace.set(0);
        self.class.set(0);
    }
}

/// Stands where `remote.rs` needs an update to come before a later load. Sequentially consistent operations give that
/// order already, but loom does not model it, so `tests/models.rs` puts a fence in this function's place.
#[inline(always)]
fn order_after_update() {}
