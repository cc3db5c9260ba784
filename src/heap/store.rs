//! The store of pages: taking runs, and putting them back.
//!
//! A free page is *dirty* until it is given back to the system, and reads as zero after that. The heap's committed
//! pages are those in use and the dirty ones.

use core::ops::Range;

use super::bits::Bits;
use super::class::{Class, PAGE};
use super::directory::Directory;
use super::huge::{CHUNK_PAGES, HugePages, TRUSTED, Use};
use super::kind::Kind;
use super::page::{Note, Page, State};
use super::runs::FreeRuns;
use super::side::Side;
use super::space::Space;
use crate::options;
use crate::os::relaxed::Relaxed;
use crate::os::sys;
use crate::os::{Span, memory, sanitizer};

/// A block of this size goes back to the system as soon as it is freed.
pub const GIVEN_BACK_AT_ONCE: usize = 32 << 20;

/// A heap with no limit of its own follows the option.
pub fn limit_or_option(limit: usize) -> usize {
    if limit == usize::MAX { options::HEAP_LIMIT.get() } else { limit }
}

/// What a new run is for.
#[derive(Clone, Copy)]
pub struct Request {
    pub kind: Kind,
    /// The class of its hunks, or none for a large block.
    pub class: Option<Class>,
    pub pages: usize,
    /// In bytes.
    pub alignment: usize,
    pub usage: Use,
}

/// The parts of a run just taken that are not zero.
#[derive(Default)]
pub struct Leftovers {
    pub dirty: Span,
    /// Where collectable blocks were. Their pointers would keep garbage alive from inside a manual block.
    pub stale: Span,
}

pub struct Store {
    pub space: Space,
    /// Pages below this are mapped, but for holes.
    pub(super) top: usize,
    pub(super) highest_top: usize,
    pub(super) free: FreeRuns,
    pub(super) dirty: Bits,
    /// The dirty pages that were already so at the last decay.
    pub(super) aged: Bits,
    /// The dirty pages that last held collectable blocks.
    pub(super) stale: Bits,
    pub(super) used_pages: usize,
    pub(super) dirty_pages: usize,
    pub(super) last_put_ns: u64,
    pub(super) huge: HugePages,
    pub(super) side: Side,
    pub(super) holes: Vec<Range<usize>>,
    limit: usize,
}

impl Store {
    pub const fn new(space: Space, limit: usize) -> Store {
        Store {
            space,
            top: 0,
            highest_top: 0,
            free: FreeRuns::new(),
            dirty: Bits::new(),
            aged: Bits::new(),
            stale: Bits::new(),
            used_pages: 0,
            dirty_pages: 0,
            last_put_ns: 0,
            huge: HugePages::new(),
            side: Side::new(),
            holes: Vec::new(),
            limit,
        }
    }

    /// The most bytes that may be committed.
    pub fn limit(&self) -> usize {
        limit_or_option(self.limit)
    }

    pub fn addresses(&self, pages: Range<usize>) -> Span {
        self.space.base + pages.start * PAGE..self.space.base + pages.end * PAGE
    }

    /// The mapped stretches of pages.
    fn stretches(&self) -> impl Iterator<Item = Span> {
        let starts = core::iter::once(0).chain(self.holes.iter().map(|hole| hole.end));
        let ends = self.holes.iter().map(|hole| hole.start).chain([self.top]);
        starts.zip(ends).map(|(start, end)| self.addresses(start..end))
    }

    pub fn mappings(&self) -> impl Iterator<Item = Span> {
        [self.space.directory.span(), self.space.side.span()].into_iter().chain(self.stretches())
    }

    /// The lowest page from which `pages` are free, at this alignment.
    pub fn lowest(&self, pages: usize, alignment: usize) -> Option<usize> {
        let start = self.free.lowest(pages + (alignment / PAGE).saturating_sub(1))?;
        Some((self.addresses(start..start).start.next_multiple_of(alignment) - self.space.base) / PAGE)
    }

    /// Takes a run and describes it in the directory. Every hunk is free, but a large block is live.
    pub fn take(&mut self, directory: &Directory, request: Request) -> Option<(&'static Page, Leftovers)> {
        let Request { kind, class, pages, usage, .. } = request;
        // Whole huge pages are cheaper to touch, to move and to give back.
        let alignment = request.alignment.max(if pages >= TRUSTED / PAGE { CHUNK_PAGES * PAGE } else { PAGE });
        self.admit(pages)?;
        let start = self.lowest(pages, alignment).or_else(|| {
            self.grow(directory, pages + alignment / PAGE - 1)?;
            self.lowest(pages, alignment)
        })?;
        let hunks = class.map_or(1, |class| pages * PAGE / class.size());
        let (before_free, table_size) = Page::side_layout(kind, hunks);
        let table = self.side.take(&mut self.space.side, table_size)?;
        // SAFETY: the table was just taken. Types need no first value.
        unsafe { memory::clear(table..table + 3 * before_free) };
        let leftovers = self.occupy(directory, start, start..start + pages, usage);

        let (page, span) = (directory.entry(start), self.addresses(start..start + pages));
        page.free_bit.set((table + before_free) * 8);
        page.len.set(pages as u32);
        page.hunks.set(hunks as u16);
        page.kind.set(kind as u8);
        page.notes.set(0);
        page.owner.set(0);
        page.first.set(class.map_or(span.start, |class| span.end - hunks * class.size()));
        page.size.set(class.map_or(0, |class| class.size() as u32));
        page.reciprocal.set(class.map_or(0, Class::reciprocal));
        if let Some(class) = class {
            page.class.set(class.index() as u8);
            (0..page.words()).for_each(|word| page.free(word).set(page.valid(word)));
        }
        page.poison_free_hunks();
        page.set_state(if class.is_some() { State::Loose } else { State::Large });
        Some((page, leftovers))
    }

    /// Whether the limit allows `pages` more to be in use.
    fn admit(&self, pages: usize) -> Option<()> {
        (pages <= (self.limit() / PAGE).saturating_sub(self.used_pages)).then_some(())
    }

    /// Makes free pages part of the run that starts at `head`.
    fn occupy(&mut self, directory: &Directory, head: usize, run: Range<usize>, usage: Use) -> Leftovers {
        sanitizer::unpoison(self.addresses(run.clone()));
        self.free.set_free(run.clone(), false);
        self.used_pages += run.len();
        let (dirty, mut leftovers) = (self.dirty.count(run.clone()), Leftovers::default());
        if dirty > 0 {
            leftovers.dirty = self.addresses(self.dirty.hull(run.clone()));
            leftovers.stale = self.addresses(self.stale.hull(run.clone()));
            self.forget_dirt(run.clone());
        }
        if dirty < run.len() {
            self.huge.consider(self.space.base, run.clone(), self.top, usage);
            self.give_back_over_limit();
        }
        for index in run.start.max(head + 1)..run.end {
            directory.entry(index).len.set(head as u32);
            directory.entry(index).set_state(State::Rest);
        }
        leftovers
    }

    pub(super) fn forget_dirt(&mut self, pages: Range<usize>) {
        self.dirty_pages -= self.dirty.count(pages.clone());
        for bits in [&mut self.dirty, &mut self.aged, &mut self.stale] {
            bits.fill(pages.clone(), false);
        }
    }

    /// Frees the run of `page`.
    pub fn put(&mut self, directory: &Directory, page: &Page) {
        let start = directory.index_of(page).0 as usize;
        let (before_free, table_size) = Page::side_layout(page.kind(), page.hunks());
        page.retire();
        self.side.put(&self.space.side, page.free_bit.get() / 8 - before_free, table_size);
        self.vacate(directory, page, start..start + page.pages());
    }

    /// Frees `run`, which is all or the end of the run of `page`.
    fn vacate(&mut self, directory: &Directory, page: &Page, run: Range<usize>) {
        sanitizer::poison(self.addresses(run.clone()));
        self.free.set_free(run.clone(), true);
        self.used_pages -= run.len();
        self.dirty_pages += run.len();
        self.dirty.fill(run.clone(), true);
        if page.kind() != Kind::Manual {
            self.stale.fill(run.clone(), true);
        }
        self.last_put_ns = sys::coarse_now_ns();
        if page.has(Note::Remapped) || run.len() * PAGE >= GIVEN_BACK_AT_ONCE {
            self.map_afresh(run);
            self.shrink(directory);
        }
    }

    /// Cuts a large block down to `pages`.
    pub fn shorten(&mut self, directory: &Directory, page: &Page, pages: usize) {
        let (start, old) = (directory.index_of(page).0 as usize, page.pages());
        if pages < old {
            page.len.set(pages as u32);
            self.vacate(directory, page, start + pages..start + old);
        }
    }

    /// Grows a large block to `pages`, if the pages after it are free.
    pub fn lengthen(&mut self, directory: &Directory, page: &Page, pages: usize) -> Option<Leftovers> {
        let start = directory.index_of(page).0 as usize;
        let more = start + page.pages()..start + pages;
        self.admit(more.len())?;
        let is_free = |store: &Store| store.free.bits().first(more.start..more.end.min(store.top), false).is_none();
        if more.end > self.top && is_free(self) {
            self.grow(directory, more.len())?;
        }
        (more.end <= self.top && is_free(self)).then_some(())?;
        let leftovers = self.occupy(directory, start, more, Use::Unknown);
        page.len.set(pages as u32);
        Some(leftovers)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        sanitizer::forget(self.addresses(0..self.highest_top));
        for stretch in self.stretches() {
            // SAFETY: the store mapped this, and its heap is going.
            unsafe { memory::unmap(stretch) };
        }
    }
}
