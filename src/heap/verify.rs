//! Checking a heap's own invariants.

use core::fmt;

use super::Heap;
use super::cache::Cache;
use super::cache::bin::BinId;
use super::cache::lists::enough_free;
use super::page::class::PAGE;
use super::page::class::{ALIGNMENT, Class};
use super::page::index::{PageIndex, Run};
use super::page::kind::Kind;
use super::page::mixed::LARGEST_GUEST;
use super::page::{Page, State};
use super::rest::AtRest;
use crate::base::address::Address;
use crate::base::relaxed::Relaxed;

/// An invariant that does not hold, and the address of the page that breaks it, or 0.
#[derive(Debug)]
pub struct Broken(pub &'static str, pub Address);

impl fmt::Display for Broken {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the heap is damaged: {} (at {})", self.0, self.1)
    }
}

fn require(holds: bool, what: &'static str, page: Option<&Page>) -> Result<(), Broken> {
    if holds { Ok(()) } else { Err(Broken(what, page.map_or(Address::NULL, |page| page.first.get()))) }
}

impl AtRest<'_> {
    /// Checks the heap. `roads` are a private heap's caches.
    pub fn verify<'a>(self, roads: impl Iterator<Item = &'a Cache>) -> Result<(), Broken> {
        self.heap().verify(roads)
    }
}

impl Heap {
    fn verify<'a>(&self, roads: impl Iterator<Item = &'a Cache>) -> Result<(), Broken> {
        let mut filed = 0;
        for cache in roads.chain(self.threads.caches().map(|cache| -> &'a Cache { cache })) {
            filed += self.verify_cache(cache)?;
        }
        let (store, mut used) = (self.store.lock(), 0);
        for page in self.directory.runs() {
            let run = self.directory.run_of(page);
            require(page.span() == store.addresses(run), "a run is not where its entry is", Some(page))?;
            require(store.free.bits().count(run) == 0, "a page is both in use and free", Some(page))?;
            require(store.mapped.count(run) == run.len(), "a page in use is not mapped", Some(page))?;
            let leads_here = |address| self.directory.page_at(address).is_some_and(|head| core::ptr::eq(head, page));
            require(page.span().step_by(PAGE).all(leads_here), "a later page does not lead to its run", Some(page))?;
            self.verify_page(page)?;
            if page.is_mixed() {
                self.verify_guests(page)?;
            }
            used += run.len();
            filed -= isize::from(page.cache().is_some());
        }
        require(filed == 0, "a page is not on its owner's lists", None)?;
        let skipped = self.directory.heads().filter(|page| !page.is_in_use()).map(Page::pages).sum::<usize>();
        let free = store.free.bits().count(PageIndex::NONE..store.top);
        require(used == store.used_pages, "the count of pages in use is wrong", None)?;
        require(
            used + skipped + free == Run::new(PageIndex::FIRST, store.top).len(),
            "a page is neither in use nor free",
            None,
        )?;
        require(
            store.dirty.count(PageIndex::NONE..store.top) == store.dirty_pages,
            "the count of dirty pages is wrong",
            None,
        )?;
        let mut words = store.dirty.words.iter().zip(&store.free.bits().words);
        require(words.all(|(dirty, free)| dirty & !free == 0), "a dirty page is not free", None)?;
        require(store.free.is_consistent(), "the tree of free runs is out of date", None)
    }

    /// Returns how many pages the cache has.
    fn verify_cache(&self, cache: &Cache) -> Result<isize, Broken> {
        let (lists, mut count) = (cache.lists.lock(), 0);
        let mut owned = |page: &Page, states: &[State], id: Option<BinId>| {
            count += 1;
            let is_ours = page.cache().is_some_and(|owner| core::ptr::eq(owner, cache));
            let belongs = is_ours && states.contains(&page.state()) && id.is_none_or(|id| id == BinId::of(page));
            require(belongs, "a page is on the wrong list", Some(page))
        };
        lists.full.iter(&self.directory).try_for_each(|page| owned(page, &[State::Full, State::Large], None))?;
        lists.aside.iter(&self.directory).try_for_each(|page| owned(page, &[State::Aside], None))?;
        for page in lists.mixed.iter().flat_map(|list| list.iter(&self.directory)) {
            owned(page, &[State::Mixed], Some(BinId { kind: Kind::Manual, class: Class::MIXED }))?;
        }
        for id in lists.opened() {
            cache.bins.get(id).page.get().map_or(Ok(()), |page| owned(page, &[State::Current], Some(id)))?;
            lists.partial[id.index()]
                .iter(&self.directory)
                .try_for_each(|page| owned(page, &[State::Partial], Some(id)))?;
            if id.kind == Kind::Manual {
                let is_free = |address| {
                    let hunk = self.directory.hunk_at(address);
                    hunk.is_some_and(|hunk| hunk.address() == address && !hunk.is_live() && BinId::of(hunk.page) == id)
                };
                let mut stacked = cache.bins.manual(id.class).stacked(id.class, &cache.stacks);
                require(stacked.all(is_free), "a hunk on a stack is not free", None)?;
            }
        }
        Ok(count)
    }

    fn verify_guests(&self, host: &'static Page) -> Result<(), Broken> {
        let guests =
            self.directory.guests_of(host).ok_or(Broken("a mixed page has no entry for guests", host.first.get()))?;
        require(guests.span() == host.span() && !guests.is_traced(), "the guests' entry is out of date", Some(host))?;
        let is_twice = (0..guests.words()).any(|word| guests.free(word).get() & guests.remote(word).get() != 0);
        require(!is_twice, "a guest is free twice", Some(host))?;
        let mut end = host.span().start;
        for span in guests.live_blocks().map(|guest| guest.span()) {
            let covers_hunk = span.step_by(ALIGNMENT).filter_map(|at| host.block_at(at)).any(|hunk| hunk.is_live());
            require(
                span.start >= end && span.len() <= LARGEST_GUEST && !covers_hunk,
                "two blocks overlap",
                Some(host),
            )?;
            end = span.end;
        }
        let is_counted = host.state() != State::Mixed || host.used() >= self.taken_of(host);
        require(is_counted, "a count is wrong", Some(host))
    }

    fn verify_page(&self, page: &Page) -> Result<(), Broken> {
        // A `fork` can strand a page that its thread had taken but did not own yet.
        let is_filed = page.state() != State::Loose || page.cache().is_none();
        require(!page.is_traced() && is_filed, "a page was left in a trace", Some(page))?;
        for word in 0..page.words() {
            let claimed = if page.kind() == Kind::Manual { 0 } else { page.claimed(word) };
            let [free, remote] = [page.free(word).get(), page.remote(word).get()];
            require((free | remote | claimed) & !page.valid(word) == 0, "a bit stands for no hunk", Some(page))?;
            require(free & remote == 0 && (free | remote) & claimed == 0, "a hunk is free twice", Some(page))?;
        }
        if matches!(page.state(), State::Partial | State::Full) {
            // Stacked hunks, and a free that was interrupted, are free in the bitmap but still counted.
            let (taken, counted) = (page.hunks() - page.free_count(), page.used());
            require(counted == taken || (counted > taken && !self.is_private), "a count is wrong", Some(page))?;
            let is_full = page.hunks() - counted < enough_free(page);
            let may_be_retired = page.kind() != Kind::Manual && page.state() == State::Full;
            require(
                is_full == (page.state() == State::Full) || may_be_retired,
                "a page is filed by the wrong count",
                Some(page),
            )?;
        }
        Ok(())
    }
}
