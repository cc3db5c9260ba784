//! Freeing, when the fast path has refused or left something to do.

use super::bin::BinId;
use super::block::Block;
use super::cache::Cache;
use super::kind::Kind;
use super::manual::{Chore, FREES_PER_TICK};
use super::page::{Page, State};
use super::remote::{self, Outcome};
use super::{Heap, fault};
use crate::os::local::Busy;
use crate::os::relaxed::Relaxed;

impl Heap {
    /// Frees a block that was just seen to be live. `cache` is the calling thread's, for a shared heap.
    #[inline(always)]
    pub fn free(&self, block: Block, cache: Option<&Cache>) {
        let page = block.page;
        if page.is_large() {
            return self.free_large(block, cache);
        }
        let Some(owner) = page.cache() else { fault::double_free(block) };
        let is_local = cache.is_some_and(|cache| core::ptr::eq(cache, owner));
        match page.kind() {
            Kind::Manual if is_local => owner
                .bins
                .manual(page.class())
                .put(block, block.address())
                .finish(|page, chore| self.attend(page, chore), || fault::double_free(block)),
            Kind::Manual => self.free_remotely(block),
            _ if self.is_private => self.free_collectable(block, owner),
            _ => self.free_shared_collectable(block, cache),
        }
    }

    /// Frees a hunk of a private heap.
    #[inline(always)]
    pub fn free_private(&self, block: Block) {
        let Some(road) = block.page.cache() else { fault::double_free(block) };
        self.free_collectable(block, road)
    }

    /// A sweep rewrites the page's bitmaps and changes its owner, so it must not come in between.
    #[inline(never)]
    fn free_shared_collectable(&self, block: Block, cache: Option<&Cache>) {
        let _busy = Busy::enter();
        match cache.filter(|cache| block.page.cache().is_some_and(|owner| core::ptr::eq(*cache, owner))) {
            Some(cache) => self.free_collectable(block, cache),
            None => {
                self.forbid_callbacks();
                cache.inspect(|cache| cache.allocated.set(cache.allocated.get() - block.size() as isize));
                self.free_remotely(block);
            }
        }
    }

    #[inline(always)]
    fn free_collectable(&self, block: Block, owner: &Cache) {
        self.forbid_callbacks();
        let free = block.page.free(block.word());
        free.set(free.get() | block.bit());
        owner.allocated.set(owner.allocated.get() - block.page.size.get() as isize);
        if !block.page.count_free() {
            self.attend(block.page, Chore::Count);
        }
    }

    /// Does the chore that a free by the owner of `page` has left. Counting it may mean filing the page anew.
    #[inline(never)]
    pub fn attend(&self, page: &Page, chore: Chore) {
        let cache = page.cache().expect("a page with a hunk in use has an owner");
        if page.kind() == Kind::Manual {
            cache.bins.manual(page.class()).restart_ticks();
        }
        let (id, is_pending) = (BinId::of(page), page.is_pending());
        match chore {
            Chore::Tick => {}
            Chore::Count if page.state() == State::Current => page.countdown.set(FREES_PER_TICK),
            Chore::Count if page.count_free() => {}
            Chore::Count => {
                self.forbid_callbacks();
                cache.shelves.lock().count_frees(self, page, 1);
            }
        }
        if is_pending && id.kind == Kind::Manual && !self.tracing.get() {
            // The flag keeps the owner's frees off the fast path.
            cache.shelves.lock().merge(self, id);
        }
        self.tick(Some(cache));
    }

    /// Frees a hunk, which should be live, of a page that another thread owns.
    #[inline(always)]
    pub fn free_remotely(&self, block: Block) {
        let (page, word) = (block.page, block.word());
        match remote::free(&page.owner, page.free(word), page.remote(word), block.bit()) {
            Outcome::Done => {}
            Outcome::TellOwner => self.tell_owner(block.page),
            Outcome::DoubleFree => fault::double_free(block),
        }
    }

    /// Lists `page` as pending. By now it may have another owner or another use, for which a merge finds nothing.
    #[inline(never)]
    fn tell_owner(&self, page: &Page) {
        while let Some(owner) = page.cache() {
            let mut shelves = owner.shelves.lock();
            if page.cache().is_some_and(|still| core::ptr::eq(still, owner)) {
                shelves.add_pending(self, page);
                break;
            }
        }
        self.tick(None);
    }

    #[inline(never)]
    fn free_large(&self, block: Block, cache: Option<&Cache>) {
        self.forbid_callbacks();
        let (page, address) = (block.page, block.address());
        if let Some(road) = page.cache() {
            road.shelves.lock().unfile(self, page);
        }
        let mut store = self.store.lock();
        if page.state() != State::Large || block.address() != address {
            fault::double_free(block);
        }
        self.count_large(page, -(page.pages() as isize));
        store.put(&self.directory, page);
        drop(store);
        self.tick(cache);
    }
}
