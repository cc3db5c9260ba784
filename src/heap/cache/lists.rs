//! A cache's pages, filed by how full they are.
//!
//! Every page of a cache is a bin's current page or on one list: its bin's partial pages, the mixed pages with some amount
//! of room, those set aside after a `fork`, or the full ones. The lock is taken only to switch or refile a page, and by other threads to report or reclaim remote frees.

use core::sync::atomic::Ordering;

use super::bin::BinId;
use super::gaps::Room;
use super::manual::FREES_PER_TICK;
use crate::base::assertions::slow_assert;
use crate::base::bits::ones;
use crate::base::relaxed::Relaxed;
use crate::heap::page::block::Block;
use crate::heap::page::index::PageIndex;
use crate::heap::page::kind::Kind;
use crate::heap::page::list::PageList;
use crate::heap::page::{Page, State, remote};
use crate::heap::{Heap, fault};

/// A page returns to service when this share of it is free. Sooner costs time in switching; later costs memory.
const SERVICE_SHARE: usize = 8;

/// How many hunks of `page` must be free for it to be worth allocating from.
pub fn enough_free(page: &Page) -> usize {
    (page.hunks() / SERVICE_SHARE).max(1)
}

pub struct PageLists {
    pub partial: [PageList; BinId::COUNT],
    /// Also a road's large blocks.
    pub full: PageList,
    /// By their [`Room`].
    pub mixed: [PageList; Room::COUNT],
    pub aside: PageList,
    /// Each bin's pages with remote frees, and the bins that have any.
    pending: [PageIndex; BinId::COUNT],
    with_pending: BinSet,
    pending_pages: usize,
    /// The bins that have had a page.
    opened: BinSet,
}

#[derive(Clone, Copy)]
struct BinSet([u64; BinId::COUNT.div_ceil(64)]);

impl BinSet {
    fn set(&mut self, id: BinId, is_member: bool) {
        let (word, bit) = (&mut self.0[id.index() / 64], id.index() % 64);
        *word = *word & !(1 << bit) | u64::from(is_member) << bit;
    }

    fn iter(self) -> impl Iterator<Item = BinId> {
        let bins = |(word, bits)| ones(bits).map(move |bit| BinId::from_index(word * 64 + bit));
        self.0.into_iter().enumerate().flat_map(bins)
    }
}

impl PageLists {
    pub fn note_opened(&mut self, id: BinId) {
        self.opened.set(id, true);
    }

    pub fn opened(&self) -> impl Iterator<Item = BinId> + use<> {
        self.opened.iter()
    }

    /// The lists whose pages have much room, or may have.
    pub fn with_room(&self) -> impl Iterator<Item = PageList> {
        self.opened().map(|id| self.partial[id.index()]).chain(self.mixed).chain([self.aside])
    }

    pub fn pending_pages(&self) -> usize {
        self.pending_pages
    }

    /// Takes a page to allocate from, off the list that `list` picks. The child of a `fork` sets inherited ones aside.
    /// One that awaits its sweep counts as full until then.
    #[inline]
    pub fn pop(&mut self, heap: &Heap, list: impl Fn(&mut PageLists) -> &mut PageList) -> Option<&'static Page> {
        if self.aside.len() > 0 && !heap.inheritance.is_spared() {
            for page in self.aside.iter(&heap.directory) {
                self.unfile(heap, page);
                self.file(heap, page, page.used());
            }
        }
        loop {
            let page = list(self).pop(&heap.directory)?;
            if page.awaits_sweep() {
                self.full.push(&heap.directory, page);
                page.set_state(State::Full);
                continue;
            }
            if page.kind() != Kind::Manual || !heap.inheritance.spares(page) {
                return Some(page);
            }
            let live =
                if page.is_mixed() { heap.directory.mixed(page).live_bytes() } else { page.used() * page.block_size() };
            heap.inheritance.add_holes(page.span().len() - live);
            self.aside.push(&heap.directory, page);
            page.set_state(State::Aside);
        }
    }

    /// Takes `page` off its list, if it is on one.
    pub fn unfile(&mut self, heap: &Heap, page: &Page) {
        match page.state() {
            State::Partial => self.partial[BinId::of(page).index()].remove(&heap.directory, page),
            State::Full => self.full.remove(&heap.directory, page),
            State::Mixed => self.mixed[heap.directory.mixed(page).room().index()].remove(&heap.directory, page),
            State::Aside => self.aside.remove(&heap.directory, page),
            State::Large => return self.full.remove(&heap.directory, page),
            _ => {}
        }
        page.set_state(State::Loose);
    }

    /// Files a page of hunks of which `used` are in use, or frees it if none is.
    pub fn file(&mut self, heap: &Heap, page: &Page, used: usize) {
        debug_assert!(!page.is_large() && (used <= page.hunks() || page.is_mixed()));
        slow_assert!(heap.taken_of(page) <= used, "a page counts fewer hunks than it has in use");
        if used == 0 && !page.is_pending() {
            return self.release(heap, page);
        }
        if page.state() == State::Aside {
            return page.set_count(used, 0);
        }
        if page.is_mixed() {
            return self.file_mixed(heap, page, used, Room::UNKNOWN);
        }
        let floor = page.hunks() - enough_free(page);
        let (state, floor) = if used > floor { (State::Full, floor) } else { (State::Partial, 0) };
        page.set_count(used, floor);
        if page.state() != state {
            self.unfile(heap, page);
            let list = if state == State::Full { &mut self.full } else { &mut self.partial[BinId::of(page).index()] };
            list.push(&heap.directory, page);
            page.set_state(state);
        }
    }

    /// Files a page that is on no list as full, whatever room it has, until it is empty or next swept.
    pub fn file_as_full(&mut self, heap: &Heap, page: &Page, used: usize) {
        page.set_count(used, 0);
        self.full.push(&heap.directory, page);
        page.set_state(State::Full);
    }

    /// Files a mixed page that is not empty. Its room counts as known until an eighth of its blocks have been freed.
    pub fn file_mixed(&mut self, heap: &Heap, page: &Page, used: usize, room: Room) {
        self.unfile(heap, page);
        page.set_count(used, if room == Room::UNKNOWN { 0 } else { used - (used / SERVICE_SHARE).max(1) });
        heap.directory.mixed(page).set_room(room);
        self.mixed[room.index()].push(&heap.directory, page);
        page.set_state(State::Mixed);
    }

    fn release(&mut self, heap: &Heap, page: &Page) {
        // The count says that the page is empty. Only two frees of one block at the same instant can make it lie.
        if heap.live_of(page) != 0 {
            fault::lost_count(page);
        }
        self.unfile(heap, page);
        let mut store = heap.store.lock();
        store.put(&heap.directory, page);
        heap.check_surplus(&mut store);
    }

    /// Counts `count` more hunks of `page` as free.
    pub fn count_frees(&mut self, heap: &Heap, page: &Page, count: usize) {
        if page.state() == State::Current {
            page.countdown.set(FREES_PER_TICK);
        } else {
            self.file(heap, page, page.used().checked_sub(count).unwrap_or_else(|| fault::lost_count(page)));
        }
    }

    /// Lists a page that another thread has freed into.
    pub fn add_pending(&mut self, heap: &Heap, page: &Page) {
        // A free sweeps its page first. So one that awaits its sweep has had another use since, and has nothing to merge.
        if !page.awaits_sweep() && remote::flag(&page.owner) {
            self.pending_pages += 1;
            self.relist(heap, page);
        }
    }

    fn relist(&mut self, heap: &Heap, page: &Page) {
        let id = BinId::of(page);
        page.next_pending.set(core::mem::replace(&mut self.pending[id.index()], heap.directory.index_of(page)));
        self.with_pending.set(id, true);
    }

    /// Empties a bin's list of pending pages.
    fn take_pending<'a>(&mut self, heap: &'a Heap, id: BinId) -> impl Iterator<Item = &'static Page> + use<'a> {
        let first = heap.directory.get(core::mem::take(&mut self.pending[id.index()]));
        self.with_pending.set(id, false);
        core::iter::successors(first, |page| heap.directory.get(page.next_pending.get()))
    }

    /// Merges the remote frees of a bin's pages. The owner must not be running elsewhere.
    #[inline]
    pub fn merge(&mut self, heap: &Heap, id: BinId) {
        for page in self.take_pending(heap, id) {
            self.pending_pages -= 1;
            let guests = heap.directory.guests_of(page);
            let words = |page: &'static Page| (0..page.words()).map(|word| [page.free(word), page.remote(word)]);
            // The guests' words follow the host's.
            let block_at = |index: usize| match (guests, index.checked_sub(page.words() * 64)) {
                (Some(page), Some(index)) => Block { page, index },
                _ => Block { page, index },
            };
            let note_merged = |word: usize, bits| {
                if page.is_traced() {
                    page.mark_freed(word, bits);
                } else if let Some(cache) = page.cache().filter(|_| word >= page.words()) {
                    ones(bits).for_each(|bit| cache.gaps.count_freed(block_at(word * 64 + bit).size()));
                }
            };
            match remote::merge(&page.owner, words(page).chain(guests.into_iter().flat_map(words)), note_merged) {
                Ok(count) => self.count_frees(heap, page, count),
                Err(index) => fault::double_free(block_at(index)),
            }
        }
    }

    /// Like [`PageLists::merge`], but leaves the page that was listed last. Another thread is probably still freeing into
    /// it, and the two would take its bitmaps from each other's caches at every call.
    pub fn merge_settled(&mut self, heap: &Heap, id: BinId) {
        let Some(newest) = heap.directory.get(self.pending[id.index()]) else { return };
        self.pending[id.index()] = newest.next_pending.get();
        self.merge(heap, id);
        self.relist(heap, newest);
    }

    pub fn merge_all_settled(&mut self, heap: &Heap) {
        self.with_pending.iter().for_each(|id| self.merge_settled(heap, id));
    }

    pub fn merge_all(&mut self, heap: &Heap) {
        self.with_pending.iter().for_each(|id| self.merge(heap, id));
    }

    /// Merges for the collectable bins, whose owner may be stopped in a fast path.
    pub fn merge_collectable(&mut self, heap: &Heap) {
        self.with_pending.iter().filter(|id| id.kind != Kind::Manual).for_each(|id| self.merge(heap, id));
    }

    /// Frees the pages whose last blocks other threads have freed. The owner may be running or asleep: it has no hunk
    /// of such a page on a stack, and none to free. Returns how many pages are still pending.
    pub fn reclaim(&mut self, heap: &Heap) -> usize {
        let mut left = 0;
        for id in self.with_pending.iter() {
            for page in self.take_pending(heap, id) {
                let entries = core::iter::once(page).chain(heap.directory.guests_of(page));
                let words = entries.flat_map(|page| (0..page.words()).map(|word| page.remote(word)));
                if page.state() != State::Current && remote::are_all(words, || page.used()) {
                    self.pending_pages -= 1;
                    self.release(heap, page);
                } else {
                    self.relist(heap, page);
                    left += 1;
                }
            }
        }
        left
    }
}

impl Heap {
    /// How many blocks of a page are live, or freed remotely and not yet merged. Guests count too.
    pub(in crate::heap) fn taken_of(&self, page: &Page) -> usize {
        if page.is_mixed() { self.directory.mixed(page).taken() } else { page.hunks() - page.free_count() }
    }

    pub(in crate::heap) fn live_of(&self, page: &Page) -> usize {
        page.live_count() + self.directory.guests_of(page).map_or(0, Page::live_count)
    }
}

impl Page {
    /// Has the page filed anew once only `floor` of its `used` blocks are left.
    fn set_count(&self, used: usize, floor: usize) {
        self.floor.set(floor as u16);
        self.countdown.set((used - floor) as u16);
    }

    /// How many hunks of a filed page are live, on the owner's stack, or freed remotely and not yet merged.
    pub(in crate::heap) fn used(&self) -> usize {
        self.countdown.load(Ordering::Acquire) as usize + self.floor.get() as usize
    }
}
