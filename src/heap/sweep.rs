//! The pages that a collection condemns, and what becomes of them.
//!
//! A stopped thread may be anywhere in a fast path. So a sweep leaves manual pages alone, and of the page that such a
//! thread is allocating from it changes only the free bitmap, which collectable fast paths do not use.

use core::sync::atomic::Ordering;

use super::Heap;
use super::cache::Cache;
use super::cache::bin::BinId;
use super::page::block::Block;
use super::page::class::PAGE;
use super::page::kind::Kind;
use super::page::list::PageList;
use super::page::{Note, Page, State};
use super::rest::Tracing;
use super::store::RunRequest;
use super::store::huge::Use;
use crate::base::address::Address;
use crate::base::relaxed::Relaxed;
use crate::os::kernel::{memory, probe};
use crate::os::sanitizer;

/// Which blocks may die in a collection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Age {
    /// Those allocated since the last one. The others have kept their marks.
    Young,
    Any,
}

impl Age {
    /// Whether a block of `page` may die.
    #[inline]
    pub fn is_at_risk(self, page: &Page) -> bool {
        page.is_traced() && (self == Age::Any || page.has(Note::Young))
    }
}

/// The collectable pages that a collection covers, taken off their lists until it ends.
pub struct Condemned<'a> {
    tracing: Tracing<'a>,
    pages: PageList,
    /// They are all traced pages, which stay on their lists, since their sweep comes later.
    in_place: Option<Age>,
    /// The road that gets the survivors of one that is being left.
    heir: Option<&'a Cache>,
}

/// What a sweep found, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Swept {
    pub dead: usize,
    pub live: usize,
    /// The part of `live` that holds no pointers.
    pub leaves: usize,
    /// In the free hunks of the pages that survive.
    pub idle: usize,
    /// The part of `idle` that is not allocated from until a later sweep.
    pub retired: usize,
}

impl Swept {
    pub(super) const NOTHING: Swept = Swept { dead: 0, live: 0, leaves: 0, idle: 0, retired: 0 };

    /// Adds a page in which so many blocks have died, and so many live.
    #[inline]
    pub(super) fn count(&mut self, page: &Page, dead: usize, live: usize) {
        let size = page.block_size();
        self.dead += dead * size;
        self.live += live * size;
        self.leaves += if page.kind() == Kind::Leaf { live * size } else { 0 };
        self.idle += if live > 0 || page.state() == State::Current { (page.hunks() - live) * size } else { 0 };
    }
}

impl<'a> Tracing<'a> {
    /// Condemns every collectable page.
    pub fn condemn_all(self) -> Condemned<'a> {
        let (heap, mut pages) = (self.heap(), PageList::default());
        for page in heap.directory.runs().filter(|page| page.kind() != Kind::Manual) {
            page.begin_trace();
            if let Some(owner) = page.cache().filter(|_| page.state() != State::Current) {
                owner.lists.lock().unfile(heap, page);
            }
            pages.push(&heap.directory, page);
        }
        Condemned { tracing: self, pages, in_place: None, heir: None }
    }

    /// Stands for pages that are traced already, and are swept after the pause. They can be looked at, but not packed.
    pub fn condemn_in_place(self, age: Age) -> Condemned<'a> {
        Condemned { tracing: self, pages: PageList::default(), in_place: Some(age), heir: None }
    }

    /// Condemns the pages of `road`. What survives goes to `heir`.
    pub fn condemn_road(self, road: &Cache, heir: &'a Cache) -> Condemned<'a> {
        let (heap, mut pages) = (self.heap(), PageList::default());
        road.empty(heap, |page, _| {
            page.begin_trace();
            pages.push(&heap.directory, page);
        });
        Condemned { tracing: self, pages, in_place: None, heir: Some(heir) }
    }
}

impl<'a> Condemned<'a> {
    pub fn heap(&self) -> &'a Heap {
        self.tracing.heap()
    }

    pub fn is_whole_heap(&self) -> bool {
        self.heir.is_none()
    }

    pub fn is_swept_late(&self) -> bool {
        self.in_place.is_some()
    }

    pub fn age(&self) -> Age {
        self.in_place.unwrap_or(Age::Any)
    }

    /// The pages in which blocks may die.
    pub fn pages_at_risk(&self) -> impl Iterator<Item = &'static Page> + use<'a> {
        let age = self.age();
        self.pages().filter(move |page| age.is_at_risk(page))
    }

    /// The pages that are traced.
    pub fn pages(&self) -> impl Iterator<Item = &'static Page> + use<'a> {
        let directory = &self.heap().directory;
        let in_place = self.in_place.map(|_| directory.runs_starting_in(directory.span())).into_iter().flatten();
        self.pages.iter(directory).chain(in_place).filter(|page| page.is_traced())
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
        debug_assert!(self.in_place.is_none());
        let mut swept = Swept::default();
        for page in self.pages() {
            let (dead, live) = page.sweep();
            swept.count(page, dead, live);
            if live == 0 && page.state() != State::Current {
                self.release(page);
            }
        }
        if self.heir.is_some() {
            self.heap().allocated.fetch_sub(swept.dead as isize, Ordering::Relaxed);
        } else {
            self.heap().allocated.store(0, Ordering::Relaxed);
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
        let page = self.heir?.lists.lock().partial[id.index()].pop(directory)?;
        page.set_state(State::Loose);
        self.pages.push(directory, page);
        Some(page)
    }

    /// Takes a lower run like that of `page`, if it needs at most `allowance` bytes of new memory. A road gets none.
    pub fn lower_run(&mut self, page: &Page, allowance: &mut usize) -> Option<&'static Page> {
        let (heap, pages) = (self.heir.is_none().then(|| self.heap())?, page.pages());
        let store = heap.store.lock();
        let start = store.lowest(pages, PAGE).filter(|&start| start < heap.directory.index_of(page))?;
        *allowance = allowance.checked_sub((pages - store.dirty.count(start..start + pages)) * PAGE)?;
        drop(store);
        probe::is_readable(page.span()).then(|| self.run_like(page))?
    }

    /// Takes a run like that of `page`, for survivors to move into. It is not traced.
    pub fn run_like(&mut self, page: &Page) -> Option<&'static Page> {
        let (heap, pages) = (self.heap(), page.pages());
        let class = (!page.is_large()).then(|| page.class());
        let request =
            RunRequest { kind: page.kind(), class, pages, alignment: PAGE, usage: Use::Unknown(page.block_size()) };
        let (target, _) = heap.store.lock().take(&heap.directory, request)?;
        if page.is_large() {
            target.set_asked_size(page.extra().asked_size.get());
        }
        page.bin().inspect(|bin| target.set_bin(bin));
        self.pages.push(&heap.directory, target);
        Some(target)
    }

    /// Makes the hole at `address` a copy of the survivor `old`, for a pack.
    ///
    /// # Safety
    /// `old` must be readable.
    #[inline]
    pub unsafe fn fill_hole(&self, address: Address, old: Block) {
        let new = self.heap().directory.hunk_at(address).filter(|new| new.size() == old.size()).expect("a hole");
        debug_assert!(new.address() == address && (new.page.is_large() || !new.is_live()));
        sanitizer::unpoison(new.span());
        // SAFETY: the caller vouches for the old block, and the new one is a hole of the same size.
        unsafe { memory::copy(old.span(), address) };
        new.set_type(old.type_id());
        new.free_word().set(new.free_word().get() & !new.bit());
    }

    /// Frees the blocks of a word of `page` that a pack has moved out.
    pub fn free_moved(&self, page: &Page, word: usize, moved: u64) {
        page.free(word).set(page.free(word).get() | moved);
    }

    /// Files the pages again, and frees those that a pack has emptied. `each` sees every page that stays and is at rest.
    pub fn finish(mut self, mut each: impl FnMut(&Page)) -> Tracing<'a> {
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
                home.accept(heap, &mut home.lists.lock(), page, used);
            }
        }
        self.tracing
    }
}
