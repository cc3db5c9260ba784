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
use crate::runtime::thread::local;
use core::sync::atomic::Ordering;

/// An owner that is at work merges its pending pages long before it has this many.
const PENDING_BEFORE_RECLAIM: usize = 32;
/// A thread looks at them after freeing this much, and this much for each that was left. That bounds its cost for each byte.
const LEAST_RECLAIM_BYTES: usize = 512 << 10;
const BYTES_PER_PENDING: usize = 512;

impl Heap {
    /// Whether copying the live `block` to a new one from the caller's `cache`, and freeing it, would help to empty a page.
    pub fn should_move(&self, block: Block, cache: &Cache) -> bool {
        let page = if block.page.holds_guests() { self.directory.host_of(block) } else { block.page };
        let is_sparse = match page.state() {
            State::Partial => page.kind() == Kind::Manual && page.live_count() <= page.hunks() * 2 / 3,
            State::Mixed => self.directory.mixed(page).live_bytes() <= page.span().len() / 2,
            _ => false,
        };
        is_sparse && !self.tracing.get() && cache.prepare_to_move(self, page, block.size())
    }

    /// Frees a block that was just seen to be live. `cache` is the calling thread's, for a shared heap.
    #[inline(always)]
    pub fn free(&self, block: Block, cache: Option<&Cache>) {
        let page = block.page;
        if page.is_large() {
            return self.free_large(block, cache);
        }
        if page.holds_guests() {
            return self.free_guest(block, cache);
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

    /// Frees a guest that was just seen to be live. Its host counts it, and is flagged if another thread frees it.
    #[inline]
    pub fn free_guest(&self, guest: Block, cache: Option<&Cache>) {
        let host = self.directory.host_of(guest);
        let Some(cache) = cache.filter(|cache| host.cache().is_some_and(|owner| core::ptr::eq(*cache, owner))) else {
            return self.free_for_owner_of(host, guest);
        };
        cache.gaps.count_freed(guest.size());
        guest.free_word().store(guest.free_word().get() | guest.bit(), Ordering::Release);
        if !host.count_free() {
            self.finish_free(host, FollowUp::Count);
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
        if block.page.awaits_sweep() {
            self.forbid_callbacks();
            self.sweep_early(block.page);
        }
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
        if block.page.is_traced() {
            self.free_in_traced_page(block);
        }
        let free = block.free_word();
        free.set(free.get() | block.bit());
        owner.allocated.set(owner.allocated.get() - block.page.size.get() as isize);
        if !block.page.count_free() {
            self.finish_free(block.page, FollowUp::Count);
        }
    }

    #[inline(never)]
    fn free_in_traced_page(&self, block: Block) {
        if block.page.awaits_sweep() {
            self.sweep_early(block.page);
        }
        block.page.mark_freed(block.word(), block.bit());
    }

    /// [`Heap::finish_free`] for a tick of the fast path, which has seen no flag on the manual `page`.
    #[inline(always)]
    pub fn tick_after_push(&self, page: &Page) {
        let cache = page.cache().expect("a page with a hunk in use has an owner");
        cache.bins.manual(page.class()).restart_ticks();
        self.tick(Some(cache));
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
        self.free_for_owner_of(block.page, block)
    }

    #[inline(always)]
    fn free_for_owner_of(&self, page: &Page, block: Block) {
        let (free, remote) = block.free_and_remote_words();
        match remote::free(&page.owner, free, remote, block.bit()) {
            RemoteFree::Done => {
                let (left, is_due) = local().until_reclaim.get().overflowing_sub(page.size.get());
                local().until_reclaim.set(left);
                if is_due {
                    self.reclaim_for_owner(page);
                }
            }
            RemoteFree::TellOwner => self.tell_owner(page),
            RemoteFree::DoubleFree => fault::double_free(block),
        }
    }

    /// Frees the empty pages of an owner that has let many wait, and so may be asleep.
    #[inline(never)]
    fn reclaim_for_owner(&self, page: &Page) {
        let lists = page.cache().and_then(|owner| owner.lists.try_lock());
        let lists = lists.filter(|lists| lists.pending_pages() >= PENDING_BEFORE_RECLAIM && !self.tracing.get());
        let left = lists.map_or(0, |mut lists| lists.reclaim(self));
        local().until_reclaim.set((left * BYTES_PER_PENDING).clamp(LEAST_RECLAIM_BYTES, u32::MAX as usize) as u32);
        self.tick(None);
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
        self.check_surplus(&mut store);
        drop(store);
        self.tick(cache);
    }
}
