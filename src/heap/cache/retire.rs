//! How a cache lets go of what its bins hold: for a trace, for lack of memory, with age, or when its thread ends.
//!
//! The cache's thread must be the caller, or gone.

use core::sync::atomic::Ordering;

use super::bin::BinId;
use super::lists::PageLists;
use super::trim::Depth;
use super::{Cache, LARGEST_DENSE};
use crate::heap::Heap;
use crate::heap::page::Page;
use crate::heap::page::kind::Kind;
use crate::heap::page::list::PageList;

impl Cache {
    /// Has the pages of the hunks on a bin's stack count them as free.
    pub(super) fn flush_stack(&self, heap: &Heap, lists: &mut PageLists, id: BinId) {
        if id.kind == Kind::Manual {
            for page in self.bins.manual(id.class).drain().filter_map(|address| heap.directory.page_at(address)) {
                lists.count_frees(heap, page, 1);
            }
        }
    }

    /// Flushes the stacks of small hunks that are full, as after many frees. Each of their hunks may be all that keeps a page.
    pub(in crate::heap) fn flush_full_stacks(&self, heap: &Heap, lists: &mut PageLists) {
        let small =
            lists.opened().take_while(|id| id.kind == Kind::Manual).filter(|id| id.class.size() <= LARGEST_DENSE);
        small.filter(|id| self.bins.manual(id.class).is_full()).for_each(|id| self.flush_stack(heap, lists, id));
    }

    /// Files a bin's current page with the others.
    pub(super) fn retire(&self, heap: &Heap, lists: &mut PageLists, id: BinId) {
        self.flush_stack(heap, lists, id);
        self.unclaim(id);
        if let Some(page) = self.bins.get(id).page.take() {
            lists.file(heap, page, heap.taken_of(page));
        }
    }

    /// Files the current page of every collectable bin.
    pub fn retire_collectable(&self, heap: &Heap) {
        let mut lists = self.lists.lock();
        lists.merge_collectable(heap);
        lists.opened().filter(|id| id.kind != Kind::Manual).for_each(|id| self.retire(heap, &mut lists, id));
        heap.allocated.fetch_add(self.allocated.take(), Ordering::Relaxed);
    }

    /// Stops every bin's fast path, for a thread that was cut off anywhere.
    pub(in crate::heap) fn deselect(&self) {
        for id in self.lists.lock().opened() {
            self.unclaim(id);
            if id.kind == Kind::Manual {
                self.bins.manual(id.class).refresh_top();
            }
        }
    }

    /// Frees the empty pages that the bins hold on to.
    pub(in crate::heap) fn retire_empty(&self, heap: &Heap) {
        let mut lists = self.lists.lock();
        lists.merge_all(heap);
        for id in lists.opened() {
            self.flush_stack(heap, &mut lists, id);
            if self.bins.get(id).page.get().is_some_and(|page| heap.live_of(page) == 0) {
                self.retire(heap, &mut lists, id);
            }
        }
    }

    /// Frees the empty pages that the bins hold on to, and trims the others to this `depth`. Returns the bytes trimmed.
    pub(in crate::heap) fn tidy(&self, heap: &Heap, depth: Option<Depth>) -> usize {
        self.retire_empty(heap);
        let mut lists = self.lists.lock();
        if depth == Some(Depth::All) {
            lists.opened().for_each(|id| self.retire(heap, &mut lists, id));
        }
        depth.map_or(0, |depth| self.trim(heap, &lists, depth, true))
    }

    /// Takes every page off the lists and out of the bins, and passes it to `each` with its count of used hunks.
    pub(in crate::heap) fn empty(&self, heap: &Heap, mut each: impl FnMut(&'static Page, usize)) {
        let mut lists = self.lists.lock();
        lists.merge_all(heap);
        lists.opened().for_each(|id| self.retire(heap, &mut lists, id));
        heap.allocated.fetch_add(self.allocated.take(), Ordering::Relaxed);
        let mut take_all = |lists: &mut PageLists, list: PageList| {
            for page in list.iter(&heap.directory) {
                lists.unfile(heap, page);
                each(page, page.used());
            }
        };
        for id in lists.opened() {
            let list = lists.partial[id.index()];
            take_all(&mut lists, list);
        }
        for list in lists.mixed.into_iter().chain([lists.aside, lists.full]) {
            take_all(&mut lists, list);
        }
    }
}

impl Heap {
    /// Frees every page of a road.
    pub fn drop_road(&self, road: &Cache) {
        self.forbid_callbacks();
        let mut bytes = 0;
        road.empty(self, |page, used| {
            bytes += if page.is_large() { 1 } else { used } * page.block_size();
            self.store.lock().put(&self.directory, page);
        });
        self.allocated.fetch_sub(bytes as isize, Ordering::Relaxed);
    }

    /// Whether any page of a road has had something attached to a block.
    pub fn has_attachments_in(&self, road: &Cache) -> bool {
        road.retire_collectable(self);
        let lists = road.lists.lock();
        let lists = lists.opened().map(|id| lists.partial[id.index()]).chain([lists.full]);
        lists.flat_map(|list| list.iter(&self.directory)).any(Page::has_attachments)
    }
}
