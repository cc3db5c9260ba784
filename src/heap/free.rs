//! Freeing, when the fast path has refused or left something to do.

use super::cache::Cache;
use super::cache::bin::BinId;
use super::cache::manual::{FREES_PER_TICK, FollowUp};
use super::page::block::Block;
use super::page::kind::Kind;
use super::page::remote::{self, RemoteFree};
use super::page::{Page, State};
use super::{Heap, fault};
use crate::base::relaxed::Relaxed;
use crate::runtime::thread::Busy;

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
                .finish(|page, follow_up| self.finish_free(page, follow_up), || fault::double_free(block)),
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
        let free = block.free_word();
        free.set(free.get() | block.bit());
        owner.allocated.set(owner.allocated.get() - block.page.size.get() as isize);
        if !block.page.count_free() {
            self.finish_free(block.page, FollowUp::Count);
        }
    }

    /// Does what a free by the owner of `page` has left undone. Counting it may mean filing the page anew.
    #[inline(never)]
    pub fn finish_free(&self, page: &Page, follow_up: FollowUp) {
        let cache = page.cache().expect("a page with a hunk in use has an owner");
        if page.kind() == Kind::Manual {
            cache.bins.manual(page.class()).restart_ticks();
        }
        let (id, is_pending) = (BinId::of(page), page.is_pending());
        match follow_up {
            FollowUp::Tick => {}
            FollowUp::Count if page.state() == State::Current => page.countdown.set(FREES_PER_TICK),
            FollowUp::Count if page.count_free() => {}
            FollowUp::Count => {
                self.forbid_callbacks();
                cache.lists.lock().count_frees(self, page, 1);
            }
        }
        if is_pending && id.kind == Kind::Manual && !self.tracing.get() {
            // The flag keeps the owner's frees off the fast path.
            cache.lists.lock().merge(self, id);
        }
        self.tick(Some(cache));
    }

    /// Frees a hunk, which should be live, of a page that another thread owns.
    #[inline(always)]
    pub fn free_remotely(&self, block: Block) {
        match remote::free(&block.page.owner, block.free_word(), block.remote_word(), block.bit()) {
            RemoteFree::Done => {}
            RemoteFree::TellOwner => self.tell_owner(block.page),
            RemoteFree::DoubleFree => fault::double_free(block),
        }
    }

    /// Lists `page` as pending. By now it may have another owner or another use, for which a merge finds nothing.
    #[inline(never)]
    fn tell_owner(&self, page: &Page) {
        while let Some(owner) = page.cache() {
            let mut lists = owner.lists.lock();
            if page.cache().is_some_and(|still| core::ptr::eq(still, owner)) {
                lists.add_pending(self, page);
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
            road.lists.lock().unfile(self, page);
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
