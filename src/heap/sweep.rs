//! The heap's part in a trace: which pages it covers, and what becomes of them afterwards.
//!
//! A stopped thread may be anywhere in a fast path. So a sweep leaves manual pages alone, and of the page that such a
//! thread is allocating from it changes only the free bitmap, which collectable fast paths do not use.

use core::sync::atomic::Ordering;

use super::Heap;
use super::bin::BinId;
use super::cache::Cache;
use super::class::PAGE;
use super::huge::Use;
use super::kind::Kind;
use super::list::List;
use super::page::{Page, State};
use super::store::Request;
use crate::os::probe;
use crate::os::relaxed::Relaxed;

/// While it exists, the heap is not used but by a trace.
pub struct Tracing<'a>(&'a Heap);

impl Drop for Tracing<'_> {
    fn drop(&mut self) {
        self.0.tracing.set(false);
    }
}

impl Heap {
    /// Readies the heap for a trace, with no other thread running in it. `own` are the caches that no stopped thread has.
    pub fn begin_tracing<'a>(&self, own: impl IntoIterator<Item = &'a Cache>) -> Tracing<'_> {
        self.forbid_callbacks();
        own.into_iter().for_each(|cache| cache.retire_collectable(self));
        self.threads.orphan_parked(self);
        self.threads.caches().for_each(|cache| cache.shelves.lock().merge_collectable(self));
        self.tracing.set(true);
        Tracing(self)
    }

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
}

/// Whether any page of a road has had something attached to a block.
pub fn is_watched(heap: &Heap, road: &Cache) -> bool {
    road.retire_collectable(heap);
    let shelves = road.shelves.lock();
    let lists = shelves.opened().map(|id| shelves.partial[id.index()]).chain([shelves.full]);
    lists.flat_map(|list| list.iter(&heap.directory)).any(Page::is_watched)
}

/// Numbers the hunks of traced collectable `pages`, for [`Block::number`](super::block::Block::number). Each page gets
/// whole bitmap words; returns how many there are in all.
pub fn number_words(pages: impl Iterator<Item = &'static Page>) -> usize {
    pages.fold(0, |words, page| {
        page.link.set(words as u32);
        words + page.words()
    })
}

/// The collectable pages that a collection covers, taken off their shelves until it ends.
pub struct Condemned<'a> {
    tracing: Tracing<'a>,
    pages: List,
    /// The road that gets the survivors of one that is being left.
    heir: Option<&'a Cache>,
}

/// What a sweep found, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Swept {
    pub dead: usize,
    pub live: usize,
    /// In the free hunks of the pages that survive.
    pub idle: usize,
}

impl<'a> Tracing<'a> {
    pub fn heap(&self) -> &'a Heap {
        self.0
    }

    /// Condemns every collectable page.
    pub fn condemn_all(self) -> Condemned<'a> {
        let (heap, mut pages) = (self.0, List::default());
        for page in heap.directory.pages().filter(|page| page.kind() != Kind::Manual) {
            if let Some(owner) = page.cache().filter(|_| page.state() != State::Current) {
                owner.shelves.lock().unfile(heap, page);
            }
            page.begin_trace();
            pages.push(&heap.directory, page);
        }
        heap.allocated.store(0, Ordering::Relaxed);
        Condemned { tracing: self, pages, heir: None }
    }

    /// Condemns the pages of `road`. What survives goes to `heir`.
    pub fn condemn_road(self, road: &Cache, heir: &'a Cache) -> Condemned<'a> {
        let (heap, mut pages) = (self.0, List::default());
        road.empty(heap, |page, _| {
            page.begin_trace();
            pages.push(&heap.directory, page);
        });
        Condemned { tracing: self, pages, heir: Some(heir) }
    }
}

impl<'a> Condemned<'a> {
    pub fn heap(&self) -> &'a Heap {
        self.tracing.0
    }

    /// The pages that are traced.
    pub fn pages(&self) -> impl Iterator<Item = &'static Page> + use<'a> {
        self.pages.iter(&self.heap().directory).filter(|page| page.is_traced())
    }

    /// The cache that `page` will belong to. Blocks may move only between pages with the same.
    pub fn home_of(&self, page: &Page) -> Option<&'a Cache> {
        match self.heap().threads.orphans() {
            Some(_) if page.is_large() => None,
            // Any thread may need the room, and the one that had the page may never allocate again.
            Some(orphans) => Some(orphans),
            None => self.heir.or(page.cache()),
        }
    }

    /// Frees the unmarked blocks. Afterwards exactly the survivors are marked.
    pub fn sweep(&mut self) -> Swept {
        let mut swept = Swept::default();
        for page in self.pages() {
            let (mut dead, mut live) = (0, 0);
            page.for_each_live_word(|word, blocks| {
                let marks = page.marks(word).get();
                page.free(word).set(page.free(word).get() | (blocks & !marks));
                page.marks(word).set(blocks & marks);
                dead += (blocks & !marks).count_ones() as usize;
                live += (blocks & marks).count_ones() as usize;
            });
            swept.dead += dead * page.block_size();
            swept.live += live * page.block_size();
            if live == 0 && page.state() != State::Current {
                self.release(page);
            } else {
                swept.idle += (page.hunks() - live) * page.block_size();
            }
        }
        if self.heir.is_some() {
            self.heap().allocated.fetch_sub(swept.dead as isize, Ordering::Relaxed);
        }
        swept
    }

    fn release(&mut self, page: &Page) {
        let heap = self.heap();
        self.pages.remove(&heap.directory, page);
        heap.store.lock().put(&heap.directory, page);
    }

    /// Borrows one of the heir's partial pages, for survivors to move into. It is not traced.
    pub fn borrow_from_heir(&mut self, id: BinId) -> Option<&'static Page> {
        let directory = &self.heap().directory;
        let page = self.heir?.shelves.lock().partial[id.index()].pop(directory)?;
        page.set_state(State::Loose);
        self.pages.push(directory, page);
        Some(page)
    }

    /// Takes a lower run like that of `page`, if it needs at most `allowance` bytes of new memory. A road gets none.
    pub fn lower_run(&mut self, page: &Page, allowance: &mut usize) -> Option<&'static Page> {
        let (heap, pages) = (self.heir.is_none().then(|| self.heap())?, page.pages());
        let mut store = heap.store.lock();
        let start = store.lowest(pages, PAGE).filter(|&start| start < heap.directory.index_of(page).0 as usize)?;
        *allowance = allowance.checked_sub((pages - store.dirty.count(start..start + pages)) * PAGE)?;
        probe::is_readable(page.span()).then_some(())?;
        let class = (!page.is_large()).then(|| page.class());
        let request = Request { kind: page.kind(), class, pages, alignment: PAGE, usage: Use::Unknown };
        let (target, _) = store.take(&heap.directory, request)?;
        target.size.set(page.size.get());
        page.bin().inspect(|bin| target.set_bin(bin));
        self.pages.push(&heap.directory, target);
        Some(target)
    }

    /// Files the pages again, and frees those that a pack has emptied. `each` sees every page that stays and is at rest.
    pub fn finish(mut self, mut each: impl FnMut(&Page)) {
        let heap = self.heap();
        while let Some(page) = self.pages.pop(&heap.directory) {
            page.poison_free_hunks();
            if page.state() == State::Current {
                page.end_trace();
                continue;
            }
            let used = page.hunks() - page.free_count();
            if used == 0 {
                heap.store.lock().put(&heap.directory, page);
                continue;
            }
            each(page);
            page.end_trace();
            if let Some(home) = self.home_of(page) {
                home.accept(heap, &mut home.shelves.lock(), page, used);
            }
        }
    }
}
