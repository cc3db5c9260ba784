//! Mapping a heap's pages: new ones at its top, and free ones that were unmapped. Where another mapping is in the way the
//! heap gets a hole, which the directory skips.

use super::Store;
use super::huge::CHUNK_PAGES;
use super::space::Space;
use crate::base::errno::Errno;
use crate::base::extent::Position;
use crate::base::relaxed::Relaxed;
use crate::heap::page::class::PAGE;
use crate::heap::page::directory::Directory;
use crate::heap::page::index::{PageIndex, Run};
use crate::heap::page::{Page, State};
use crate::os::kernel::memory;

/// The most pages that are mapped ahead of need. More saves system calls, and costs address space.
const LONGEST_STEP: usize = (64 << 20) / PAGE;

/// The same, among free pages that were unmapped.
const STEP_BELOW_TOP: usize = 4 * CHUNK_PAGES;

impl Store {
    /// Maps more pages, so that the heap ends in `pages` free ones.
    #[cold]
    pub(in crate::heap) fn grow(&mut self, directory: &Directory, pages: usize) -> Option<()> {
        if self.space.most_pages == 0 {
            self.space = Space::find_large()?;
            self.space.place(directory);
        }
        (pages <= self.space.most_pages).then_some(())?;
        // Page 0 is mapped with the rest, but never free.
        let exact = self.free.bits().run_start(self.top).max(PageIndex::FIRST) + pages;
        let roomy = exact.max(self.top + (self.top.number() / 4).min(LONGEST_STEP)).align_up(CHUNK_PAGES);
        let limit = PageIndex::from_number(self.space.most_pages);
        let mut outcome = self.map(directory, Run::new(self.top, roomy.min(limit).max(exact)));
        if outcome.is_err() {
            outcome = self.map(directory, Run::new(self.top, exact));
        }
        // Somebody else's mapping is in the way: leave a hole, twice as long at each try.
        let mut gap = CHUNK_PAGES;
        while outcome == Err(Errno(libc::EEXIST)) {
            let start = (self.top + gap).align_up(CHUNK_PAGES);
            let skipped = Run::new(self.top.max(PageIndex::FIRST), start);
            outcome = self
                .map(directory, Run::sized(start, pages.next_multiple_of(CHUNK_PAGES)))
                .map(|()| self.make_hole(directory, skipped));
            gap *= 2;
        }
        outcome.ok()
    }

    fn make_hole(&mut self, directory: &Directory, run: Run) {
        self.free.set_free(run, false);
        directory.entry(run.start).len.set(run.len() as u32);
        directory.entry(run.start).set_state(State::Hole);
    }

    /// Maps what is not mapped of a free `run`. After `EEXIST` part of it has become a hole.
    pub(super) fn map_free(&mut self, directory: &Directory, run: Run) -> Result<(), Errno> {
        while let Some(start) = self.mapped.first(run, false) {
            let ahead = Run::new(start, (run.end + STEP_BELOW_TOP).align_up(CHUNK_PAGES).min(self.top));
            let ends = [self.mapped.first(ahead, true), self.free.bits().first(ahead, false)];
            let roomy = Run::new(start, ends.into_iter().flatten().min().unwrap_or(ahead.end));
            let exact = roomy.within(run);
            match self.map_again(roomy).or_else(|_| self.map_again(exact)) {
                Err(Errno(libc::EEXIST)) => {
                    self.make_hole(directory, exact);
                    return Err(Errno(libc::EEXIST));
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Maps pages below the top.
    pub(super) fn map_again(&mut self, run: Run) -> Result<(), Errno> {
        memory::map_pages_at(self.addresses(run))?;
        memory::advise_huge(self.addresses(run), false);
        self.mapped.fill(run, true);
        Ok(())
    }

    /// Maps `pages`, and makes their end the top. Any that lie between the old top and them are free, and not mapped.
    pub(super) fn map(&mut self, directory: &Directory, pages: Run) -> Result<(), Errno> {
        if pages.end.number() > self.space.most_pages {
            return Err(Errno::NO_MEMORY);
        }
        let span = self.addresses(pages);
        memory::map_pages_at(span)?;
        if self.cover(pages.end).is_none() {
            // SAFETY: the mapping was just made.
            unsafe { memory::unmap(span) };
            return Err(Errno::NO_MEMORY);
        }
        memory::advise_huge(span, false);
        self.mapped.fill(pages, true);
        self.free.set_free(self.top.max(PageIndex::FIRST)..pages.end, true);
        self.top = pages.end;
        self.highest_top = self.highest_top.max(self.top);
        directory.set_top(self.top);
        Ok(())
    }

    /// Makes room in every table for the pages below `end`.
    fn cover(&mut self, end: PageIndex) -> Option<()> {
        self.space.directory.cover(end.number() * size_of::<Page>())?;
        self.free.cover(end)?;
        self.huge.cover(end)?;
        [&mut self.mapped, &mut self.dirty, &mut self.aged, &mut self.stale, &mut self.freed, &mut self.stuck]
            .into_iter()
            .try_for_each(|bits| bits.cover(end))
    }
}
