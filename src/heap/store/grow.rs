//! Growing a heap at its top. A mapping that is in the way becomes a hole, which the directory skips.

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

impl Store {
    /// Maps more pages, so that the heap ends in `pages` free ones.
    #[cold]
    pub(in crate::heap) fn grow(&mut self, directory: &Directory, pages: usize) -> Option<()> {
        if self.space.most_pages == 0 {
            self.space = Space::find_large()?;
            directory.place(&self.space);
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
            self.holes.try_reserve(1).ok()?;
            outcome = self.map(directory, Run::sized(start, pages.next_multiple_of(CHUNK_PAGES)));
            gap *= 2;
        }
        outcome.ok()
    }

    fn map(&mut self, directory: &Directory, pages: Run) -> Result<(), Errno> {
        if pages.end.number() > self.space.most_pages {
            return Err(Errno::NO_MEMORY);
        }
        let span = self.addresses(pages);
        memory::map_at(span)?;
        if self.cover(pages.end).is_none() {
            // SAFETY: the mapping was just made.
            unsafe { memory::unmap(span) };
            return Err(Errno::NO_MEMORY);
        }
        memory::advise_huge(span, false);
        if pages.start > self.top {
            let skipped = Run::new(self.top.max(PageIndex::FIRST), pages.start);
            // SAFETY: the directory has just been mapped this far.
            let hole = unsafe { &*directory.entries().add(skipped.start.number()) };
            hole.len.set(skipped.len() as u32);
            hole.set_state(State::Hole);
            self.holes.push(Run::new(self.top, pages.start));
        }
        self.free.set_free(pages.start.max(PageIndex::FIRST)..pages.end, true);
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
        [&mut self.dirty, &mut self.aged, &mut self.stale].into_iter().try_for_each(|bits| bits.cover(end))
    }
}
