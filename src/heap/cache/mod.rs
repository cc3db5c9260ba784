//! A cache: the bins and pages of one thread, or of one road of a private heap.
//!
//! Only the thread that has the cache touches its bins. Other threads reach its pages through the lock of its [`lists`].
//! [`bin`] has the fast paths, this file refills them, [`retire`] empties them, and [`registry`] gives threads their caches.
//! [`gaps`] allocates from mixed pages, [`fitting`] adds classes, and [`trim`] gives back memory inside pages.

use core::cell::Cell;
use core::sync::atomic;
use core::sync::atomic::{AtomicPtr, AtomicU64};

use super::Heap;
use super::page::Note;
use super::page::class::Class;
use super::page::class::PAGE;
use super::page::kind::Kind;
use super::page::{Page, State};
use super::store::RunRequest;
use super::store::huge::Use;
use crate::base::address::Address;
use crate::base::fallible::{self, Zeroable};
use crate::base::relaxed::Relaxed;
use crate::runtime::lock::Lock;
use bin::{Bin, BinId, Bins};
use bump::Demand;
use gaps::Gaps;
use lists::{PageLists, enough_free};
use manual::{FREES_PER_TICK, FreeStacks};

pub mod bin;
pub mod bump;
mod fitting;
mod gaps;
mod handshake;
pub(super) mod lists;
pub mod manual;
pub(super) mod registry;
mod retire;
pub(super) mod trim;
mod version;

/// A hunk above this size may be used only in part.
pub(in crate::heap) const LARGEST_DENSE: usize = 8 << 10;

#[repr(C)]
pub struct Cache {
    pub bins: Bins,
    /// Owns the large blocks of a road.
    large: Bin,
    /// Collectable bytes allocated, less those freed, that the heap's total does not have yet.
    pub(in crate::heap) allocated: Cell<isize>,
    /// When its thread last tidied it, and last looked at the clock: see `trim.rs`.
    tidied_ns: Cell<u64>,
    active_ns: AtomicU64,
    pub(in crate::heap) gaps: Gaps,
    /// The thread that has the cache: see `registry.rs`.
    pub(in crate::heap) holder: AtomicU64,
    /// The next cache of a shared heap.
    next: AtomicPtr<Cache>,
    pub(in crate::heap) lists: Lock<PageLists>,
    pub(in crate::heap) stacks: FreeStacks,
}

// SAFETY: every field is a number, a pointer, an optional reference, a lock or an array of those.
unsafe impl Zeroable for Cache {}
// SAFETY: the cells are used only by the thread that has the cache, and a lock orders each change of hands.
unsafe impl Sync for Cache {}
// SAFETY: as above.
unsafe impl Send for Cache {}

impl Page {
    /// The cache that owns the page.
    #[inline(always)]
    pub fn cache(&self) -> Option<&'static Cache> {
        // SAFETY: a bin names its cache before it owns a page, and a cache outlives its pages.
        self.bin().map(|bin| unsafe { &*bin.cache.get().as_ptr::<Cache>() })
    }
}

impl Cache {
    pub fn new() -> Option<Box<Cache>> {
        fallible::try_zeroed()
    }

    #[inline(always)]
    pub fn address(&self) -> Address {
        Address::of(self)
    }

    /// Makes a bin's fast path succeed.
    #[inline]
    pub(in crate::heap) fn refill(&self, heap: &Heap, id: BinId, demand: Demand) -> Option<()> {
        while !self.advance(id, demand) {
            self.reuse_page(heap, id).or_else(|| self.add_page(heap, id))?;
        }
        Some(())
    }

    /// Allocates a manual block that needs no special alignment, and for which its bin has no hunk at hand.
    pub(in crate::heap) fn allocate_manual(&self, heap: &Heap, class: Class, size: usize) -> Option<Address> {
        let id = BinId { kind: Kind::Manual, class };
        self.stop_borrowing(size);
        while !self.advance(id, Demand::One) {
            if self.reuse_page(heap, id).is_none() {
                if let Some(guest) = self.borrow(heap, size, false) {
                    return Some(guest);
                }
                if self.add_page(heap, id).is_none() {
                    return self.borrow(heap, size, true);
                }
                fitting::vote(class, size);
            }
        }
        self.bins.manual(class).take(&self.bins)
    }

    /// Allocates a small manual block for which the fast path had nothing, if its bin's current page has a hunk.
    #[inline(always)]
    pub fn allocate_from_next_word(&self, size: usize) -> Option<Address> {
        self.bins.manual_for(size)?.take_from_next_word(&self.bins)
    }

    /// Aims a bin at the next free hunks of its current page.
    #[inline(always)]
    pub(in crate::heap) fn advance(&self, id: BinId, demand: Demand) -> bool {
        if id.kind != Kind::Manual && self.bins.collectable(id).next_run().is_some() {
            return true;
        }
        let Some((page, word)) = self.bins.get(id).next_free_word() else { return false };
        if id.kind == Kind::Manual {
            self.bins.manual(id.class).select(page, word);
        } else {
            self.allocated.set(self.allocated.get() + self.bins.collectable(id).claim(page, word, demand) as isize);
        }
        true
    }

    /// Stops a bin's fast path, and frees what it had claimed.
    pub(in crate::heap) fn unclaim(&self, id: BinId) {
        if id.class == Class::MIXED {
            self.gaps.abandon();
        } else if id.kind == Kind::Manual {
            self.bins.manual(id.class).deselect();
        } else {
            self.allocated.set(self.allocated.get() - self.bins.collectable(id).unclaim() as isize);
        }
        self.bins.get(id).next_word.set(0);
    }

    /// Gives a bin that has run dry a page with free hunks, if the cache or the orphans have one.
    #[inline(never)]
    fn reuse_page(&self, heap: &Heap, id: BinId) -> Option<()> {
        heap.forbid_callbacks();
        let bin = self.bins.get(id);
        let mut lists = self.lists.lock();
        self.unclaim(id);
        lists.merge_settled(heap, id);
        if let Some(page) = bin.page.get() {
            let free = page.free_count();
            if free >= enough_free(page) {
                return Some(());
            }
            bin.page.set(None);
            lists.file(heap, page, page.hunks() - free);
        }
        let reused =
            lists.pop(heap, |lists| &mut lists.partial[id.index()]).or_else(|| self.adopt_orphan(heap, &mut lists, id));
        if let Some(page) = reused {
            self.make_current(heap, page, id);
            return Some(());
        }
        // Before the store is asked, the other bins give it the pages that have become empty.
        lists.merge_all_settled(heap);
        self.flush_full_stacks(heap, &mut lists);
        drop(lists);
        heap.tick(Some(self));
        None
    }

    /// Gives a bin a page from the store.
    #[inline(never)]
    fn add_page(&self, heap: &Heap, id: BinId) -> Option<()> {
        let new = self.new_page(heap, id, !self.bins.get(id).cache.get().is_null());
        let mut lists = self.lists.lock();
        // If the store had nothing, its last resort has merged every remote free, so there may be a partial page now.
        let page = new.or_else(|| lists.pop(heap, |lists| &mut lists.partial[id.index()]))?;
        new.inspect(|page| self.own(&mut lists, page));
        self.make_current(heap, page, id);
        Some(())
    }

    fn make_current(&self, heap: &Heap, page: &'static Page, id: BinId) {
        self.bins.follow(&heap.directory);
        debug_assert!(BinId::of(page) == id && page.cache().is_some_and(|owner| core::ptr::eq(owner, self)));
        page.countdown.set(FREES_PER_TICK);
        page.trimmed_at.set(0);
        page.forget(Note::Aged);
        if page.is_traced() {
            page.note(Note::Young);
        }
        page.set_state(State::Current);
        self.bins.get(id).page.set(Some(page));
    }

    fn adopt_orphan(&self, heap: &Heap, lists: &mut PageLists, id: BinId) -> Option<&'static Page> {
        let mut orphans = heap.threads.orphans()?.lists.lock();
        orphans.merge(heap, id);
        orphans.pop(heap, |orphans| &mut orphans.partial[id.index()]).inspect(|page| self.own(lists, page))
    }

    fn new_page(&self, heap: &Heap, id: BinId, had_page: bool) -> Option<&'static Page> {
        let usage = match id.class.size() {
            _ if !had_page => Use::Sparse,
            size if size > LARGEST_DENSE => Use::Unknown(size),
            _ => Use::Dense,
        };
        let request = |pages| RunRequest { kind: id.kind, class: Some(id.class), pages, alignment: PAGE, usage };
        // A class that is used once should not cost a small heap several pages.
        let best = had_page.then(|| id.class.best_pages()).filter(|&best| best > id.class.least_pages());
        let take = |pages| heap.take_run(self, request(pages), false);
        best.and_then(take).or_else(|| take(id.class.least_pages()))
    }

    /// Becomes the owner of a page that is on no list and not pending.
    pub(in crate::heap) fn own(&self, lists: &mut PageLists, page: &Page) {
        if page.is_large() {
            self.large.cache.set(self.address());
            return page.set_bin(&self.large);
        }
        let id = BinId::of(page);
        let bin = self.bins.get(id);
        if bin.cache.get().is_null() {
            if id.kind == Kind::Manual {
                self.bins.manual(id.class).open(id.class, &self.stacks);
            }
            bin.cache.set(self.address());
            lists.note_opened(id);
        }
        page.set_bin(bin);
    }

    /// Whether moving a block of the filed `page` would help to empty that. If so, the next block that this cache allocates
    /// does not come from a page that it has just left.
    pub(in crate::heap) fn prepare_to_move(&self, heap: &Heap, page: &Page, size: usize) -> bool {
        let Some(class) = Class::of_manual(size) else { return false };
        let (id, mut lists) = (BinId { kind: Kind::Manual, class }, self.lists.lock());
        self.flush_stack(heap, &mut lists, id);
        let has_room = self.bins.get(id).page.get().is_some_and(|current| current.free_count() > 0);
        // The block would only come back to its own page if that is the next to be used.
        let next = lists.partial[id.index()].iter(&heap.directory).next();
        if has_room || next.is_none_or(|next| !core::ptr::eq(next, page)) {
            return true;
        }
        let list = &mut lists.partial[id.index()];
        list.remove(&heap.directory, page);
        list.push(&heap.directory, page);
        list.len() > 1
    }

    /// Owns and files a page that is on no list and not pending, and of which `used` hunks are in use.
    pub(in crate::heap) fn accept(&self, heap: &Heap, lists: &mut PageLists, page: &Page, used: usize) {
        self.own(lists, page);
        if page.is_large() { lists.full.push(&heap.directory, page) } else { lists.file(heap, page, used) }
    }
}
