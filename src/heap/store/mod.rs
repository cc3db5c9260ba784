//! The store of pages: taking runs, and putting them back.
//!
//! A free page is *dirty* until it is given back to the system, and reads as zero after that. The heap's committed
//! pages are those in use and the dirty ones.

use core::sync::atomic::AtomicUsize;

use super::page::class::{Class, PAGE};
use super::page::directory::{Directory, note_manual_run};
use super::page::index::{PageIndex, Run};
use super::page::kind::Kind;
use super::page::list::PageList;
use super::page::{Note, Page, State, mixed};
use crate::base::address::{Address, Span};
use crate::base::bits::Bits;
use crate::base::errno::Errno;
use crate::base::extent::Position;
use crate::base::relaxed::Relaxed;
use crate::os::kernel::{memory, time};
use crate::os::sanitizer;
use crate::runtime::options;
use huge::{ALIGNED_FROM, CHUNK_PAGES, HugePages, Use};
use retention::{Allowance, UNMAPPED_FROM};
use runs::FreeRuns;
use space::Space;
use tables::Tables;

pub(super) mod discard;
mod grow;
pub(super) mod huge;
mod relocate;
pub mod retention;
mod runs;
pub mod space;
mod tables;

/// The pages in use for manual blocks, which only the process heap has. It changes under that store's lock.
static MANUAL_PAGES: AtomicUsize = AtomicUsize::new(0);

/// The bytes of the pages in use for manual blocks.
#[inline]
pub fn manual_bytes() -> usize {
    MANUAL_PAGES.get() * PAGE
}

/// A heap with no limit of its own follows the option.
pub fn limit_or_option(limit: usize) -> usize {
    if limit == usize::MAX { options::HEAP_LIMIT.get() } else { limit }
}

/// What a new run is for.
#[derive(Clone, Copy)]
pub struct RunRequest {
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
pub struct DirtyParts {
    pub dirty: Span,
    /// Where collectable blocks were. Their pointers would keep garbage alive from inside a manual block.
    pub stale: Span,
}

pub struct Store {
    pub space: Space,
    /// Each page below this is in use, free or in a hole.
    pub(in crate::heap) top: PageIndex,
    pub(in crate::heap) highest_top: PageIndex,
    pub(in crate::heap) free: FreeRuns<PageIndex>,
    /// Every page in use, and most free ones.
    pub(in crate::heap) mapped: Bits<PageIndex>,
    pub(in crate::heap) dirty: Bits<PageIndex>,
    /// The dirty pages that were already so at the last decay.
    pub(in crate::heap) aged: Bits<PageIndex>,
    /// The dirty pages that last held collectable blocks.
    pub(in crate::heap) stale: Bits<PageIndex>,
    /// Those that last held manual blocks, and their number. They count against the allowance.
    freed: Bits<PageIndex>,
    freed_pages: usize,
    /// Those that the kernel has refused to take back, as it does locked ones.
    stuck: Bits<PageIndex>,
    pub(in crate::heap) allowance: Allowance,
    /// How many forks lie before this process, modulo 256.
    pub(in crate::heap) generation: u8,
    /// A trace outlasts its pause, and covers new collectable pages too.
    pub(in crate::heap) traces_new_pages: bool,
    /// While a marker runs beside the program: the runs that were freed, and that keep their tables and memory for now.
    held: Option<PageList>,
    pub(in crate::heap) used_pages: usize,
    pub(in crate::heap) dirty_pages: usize,
    pub(in crate::heap) last_put_ns: u64,
    pub(in crate::heap) huge: HugePages,
    pub(in crate::heap) tables: Tables,
    limit: usize,
}

impl Store {
    pub const fn new(space: Space, limit: usize) -> Store {
        Store {
            space,
            top: PageIndex::NONE,
            highest_top: PageIndex::NONE,
            traces_new_pages: false,
            held: None,
            free: FreeRuns::new(),
            dirty: Bits::new(),
            aged: Bits::new(),
            stale: Bits::new(),
            used_pages: 0,
            dirty_pages: 0,
            last_put_ns: 0,
            huge: HugePages::new(),
            tables: Tables::new(),
            mapped: Bits::new(),
            freed: Bits::new(),
            freed_pages: 0,
            stuck: Bits::new(),
            allowance: Allowance::new(),
            generation: 0,
            limit,
        }
    }

    /// The most bytes that may be committed.
    pub fn limit(&self) -> usize {
        limit_or_option(self.limit)
    }

    pub fn addresses(&self, pages: Run) -> Span {
        self.space.addresses(pages)
    }

    /// The mapped stretches of pages.
    pub(in crate::heap) fn stretches(&self) -> impl Iterator<Item = Span> {
        self.mapped.runs(PageIndex::NONE..self.top).map(|run| self.addresses(run))
    }

    /// The first mapped stretch of `span`, which starts and ends with a page.
    pub(in crate::heap) fn first_stretch_in(&self, span: Span) -> Option<Span> {
        let index = |address: Address| PageIndex::from_number((address - self.space.base) / PAGE).min(self.top);
        self.mapped.first_run(index(span.start)..index(span.end)).map(|run| self.addresses(run))
    }

    pub fn mappings(&self) -> impl Iterator<Item = Span> {
        [&self.space.directory, &self.space.guests, &self.space.tables]
            .map(|region| region.span())
            .into_iter()
            .chain(self.stretches())
    }

    /// The lowest page from which `pages` are free, at this alignment.
    pub fn lowest(&self, pages: usize, alignment: usize) -> Option<PageIndex> {
        let start = self.free.lowest(pages + (alignment / PAGE).saturating_sub(1))?;
        let aligned = self.addresses(Run::sized(start, 0)).start.align_up(alignment);
        Some(PageIndex::from_number((aligned - self.space.base) / PAGE))
    }

    /// Takes a run and describes it in the directory. Every hunk is free, but a large block is live.
    pub fn take(&mut self, directory: &Directory, request: RunRequest) -> Option<(&'static Page, DirtyParts)> {
        let pages = request.pages;
        // Whole huge pages are cheaper to touch, to move and to give back.
        let alignment = request.alignment.max(if pages >= ALIGNED_FROM / PAGE { CHUNK_PAGES * PAGE } else { PAGE });
        self.admit(pages)?;
        loop {
            let start = self.lowest(pages, alignment).or_else(|| {
                self.grow(directory, pages + alignment / PAGE - 1)?;
                self.lowest(pages, alignment)
            })?;
            match self.map_free(directory, Run::sized(start, pages)) {
                Ok(()) => return self.describe(directory, request, start),
                Err(Errno(libc::EEXIST)) => {}
                Err(_) => return None,
            }
        }
    }

    /// Takes the free run at `start`.
    fn describe(
        &mut self,
        directory: &Directory,
        request: RunRequest,
        start: PageIndex,
    ) -> Option<(&'static Page, DirtyParts)> {
        let RunRequest { kind, class, pages, usage, .. } = request;
        let hunks = class.map_or(1, |class| pages * PAGE / class.size());
        let [before_free, before_types, table_size] = Page::table_layout(kind, class.is_none(), hunks);
        let table = self.tables.take(&mut self.space.tables, table_size)?;
        // SAFETY: the table was just taken. Types need no first value.
        unsafe { memory::clear(Span::sized(table, before_types)) };
        let (run, page) = (Run::sized(start, pages), directory.entry(start));
        let span = self.addresses(run);
        page.first.set(class.map_or(span.start, |class| span.end - hunks * class.size()));
        page.kind.set(kind as u8);
        if kind == Kind::Manual {
            note_manual_run(span.start);
        }
        let dirty_parts = self.occupy(directory, page, run, usage);
        page.free_bit.set((table + before_free).get() * 8);
        page.len.set(pages as u32);
        page.hunks.set(hunks as u16);
        page.start_notes(self.generation);
        page.trimmed_at.set(0);
        page.owner.set(0);
        page.size.set(class.map_or(0, |class| class.size() as u32));
        page.reciprocal.set(class.map_or(0, Class::reciprocal));
        if let Some(class) = class {
            page.class.set(class.index() as u8);
            (0..page.words()).for_each(|word| page.free(word).set(page.valid(word)));
        }
        page.poison_free_hunks();
        page.set_state(if class.is_some() { State::Loose } else { State::Large });
        if self.traces_new_pages && kind != Kind::Manual {
            page.note(Note::Young);
            page.begin_trace();
        }
        Some((page, dirty_parts))
    }

    /// Gives a page of hunks an entry for guests, unless memory is short.
    pub fn add_guests(&mut self, directory: &Directory, host: &Page) -> Option<()> {
        self.space.guests.cover((directory.index_of(host).number() + 1) * size_of::<Page>())?;
        let table = self.tables.take(&mut self.space.tables, mixed::TABLE_BYTES)?;
        // SAFETY: the table was just taken.
        unsafe { directory.mixed(host).guests.describe_guests(host, table) };
        Some(())
    }

    /// Whether the limit allows `pages` more to be in use.
    fn admit(&self, pages: usize) -> Option<()> {
        (pages <= (self.limit() / PAGE).saturating_sub(self.used_pages)).then_some(())
    }

    /// Makes free pages part of the run that starts with `head`.
    fn occupy(&mut self, directory: &Directory, head: &Page, run: Run, usage: Use) -> DirtyParts {
        debug_assert!(self.free.bits().first(run, false).is_none());
        sanitizer::unpoison(self.addresses(run));
        let (dirty, mut dirty_parts) = (self.dirty.count(run), DirtyParts::default());
        if dirty < run.len() {
            self.huge.consider(&self.space, run, self.untouched_around(run), self.top, usage);
            self.allowance.note_taken(run.len() - dirty);
        }
        self.free.set_free(run, false);
        self.used_pages += run.len();
        if head.kind() == Kind::Manual {
            MANUAL_PAGES.set(MANUAL_PAGES.get() + run.len());
        }
        if dirty > 0 {
            dirty_parts.dirty = self.addresses(self.dirty.hull(run));
            dirty_parts.stale = self.addresses(self.stale.hull(run));
            self.mark_clean(run);
        }
        if dirty < run.len() {
            self.give_back_over_limit();
        }
        for index in Run::new(run.start.max(directory.index_of(head) + 1), run.end).step_by(1) {
            directory.entry(index).first.set(head.first.get());
            directory.entry(index).set_state(State::Rest);
        }
        dirty_parts
    }

    /// The free `run`, with the rest of its first and last chunk if that is free, mapped and clean.
    fn untouched_around(&self, run: Run) -> Run {
        let is_untouched = |part: Run| {
            part.end <= self.top
                && self.dirty.count(part) == 0
                && self.free.bits().count(part) + self.mapped.count(part) == 2 * part.len()
        };
        let first = Run::sized(run.start.align_down(CHUNK_PAGES), CHUNK_PAGES);
        let last = Run::sized((run.end - 1).align_down(CHUNK_PAGES), CHUNK_PAGES);
        Run::new(
            if is_untouched(first) { first.start } else { run.start },
            if is_untouched(last) { last.end } else { run.end },
        )
    }

    fn mark_clean(&mut self, pages: Run) {
        self.dirty_pages -= self.dirty.count(pages);
        self.forget_surplus(pages);
        for bits in [&mut self.dirty, &mut self.aged, &mut self.stale, &mut self.stuck] {
            bits.fill(pages, false);
        }
    }

    fn forget_surplus(&mut self, pages: Run) {
        self.freed_pages -= self.freed.count(pages);
        self.freed.fill(pages, false);
    }

    /// Frees the run of `page`.
    pub fn put(&mut self, directory: &Directory, page: &Page) {
        debug_assert!(page.is_in_use());
        if let Some(guests) = directory.guests_of(page) {
            guests.retire();
            self.tables.put(&self.space.tables, guests.guests_table(), mixed::TABLE_BYTES);
        }
        page.retire();
        match &mut self.held {
            Some(held) => held.push(directory, page),
            None => self.put_retired(directory, page),
        }
    }

    fn put_retired(&mut self, directory: &Directory, page: &Page) {
        let [before_free, _, table_size] = Page::table_layout(page.kind(), page.is_large(), page.hunks());
        self.tables.put(&self.space.tables, Address::new(page.free_bit.get() / 8) - before_free, table_size);
        self.vacate(directory, page, directory.run_of(page));
    }

    pub(in crate::heap) fn begin_holding(&mut self) {
        debug_assert!(self.held.is_none());
        self.held = Some(PageList::default());
    }

    pub(in crate::heap) fn holds_freed_pages(&self) -> bool {
        self.held.is_some_and(|held| held.len() > 0)
    }

    pub(in crate::heap) fn end_holding(&mut self, directory: &Directory) {
        let mut held = self.held.take().unwrap_or_default();
        while let Some(page) = held.pop(directory) {
            self.put_retired(directory, page);
        }
    }

    /// Frees `run`, which is all or the end of the run of `page`.
    fn vacate(&mut self, directory: &Directory, page: &Page, run: Run) {
        sanitizer::poison(self.addresses(run));
        debug_assert!(self.free.bits().first(run, true).is_none());
        self.free.set_free(run, true);
        self.used_pages -= run.len();
        self.dirty_pages += run.len();
        self.dirty.fill(run, true);
        if page.kind() == Kind::Manual {
            MANUAL_PAGES.set(MANUAL_PAGES.get() - run.len());
            self.freed.fill(run, true);
            self.freed_pages += run.len();
        } else {
            self.stale.fill(run, true);
        }
        self.last_put_ns = time::coarse_now_ns();
        // What `mremap` has moved is a mapping of its own, until it is mapped anew.
        let (is_remapped, bytes) = (page.has(Note::Remapped), run.len() * PAGE);
        if is_remapped || (page.is_large() && retention::goes_back_at_once(bytes)) {
            self.give_back_at_once(run, is_remapped || bytes >= UNMAPPED_FROM);
            self.shrink(directory);
        }
    }

    /// Cuts a large block down to `pages`.
    pub fn shorten(&mut self, directory: &Directory, page: &Page, pages: usize) {
        let old = directory.run_of(page);
        if pages < old.len() {
            page.len.set(pages as u32);
            self.vacate(directory, page, Run::new(old.start + pages, old.end));
        }
    }

    /// Grows a large block to `pages`, if the pages after it are free.
    pub fn lengthen(&mut self, directory: &Directory, page: &Page, pages: usize) -> Option<DirtyParts> {
        let old = directory.run_of(page);
        self.admit(pages - old.len()).filter(|()| pages <= self.space.most_pages)?;
        let more = Run::new(old.end, old.start + pages);
        let is_free = |store: &Store| store.free.bits().first(more.start..more.end.min(store.top), false).is_none();
        if more.end > self.top && is_free(self) {
            self.grow(directory, more.len())?;
        }
        (more.end <= self.top && is_free(self)).then_some(())?;
        self.map_free(directory, more).ok()?;
        let dirty_parts = self.occupy(directory, page, more, Use::Unknown(pages * PAGE));
        page.len.set(pages as u32);
        Some(dirty_parts)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        sanitizer::forget(self.addresses(Run::new(PageIndex::NONE, self.highest_top)));
        for stretch in self.stretches() {
            // SAFETY: the store mapped this, and its heap is going.
            unsafe { memory::unmap(stretch) };
        }
    }
}
