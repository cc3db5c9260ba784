//! Growing a heap at its top. A mapping that is in the way becomes a hole, which the directory skips.

use core::ops::Range;

use super::class::PAGE;
use super::directory::Directory;
use super::huge::CHUNK_PAGES;
use super::page::{Page, State};
use super::space::Space;
use super::store::Store;
use crate::os::memory;
use crate::os::relaxed::Relaxed;
use crate::os::sys::Errno;

/// The most pages that are mapped ahead of need. More saves system calls, and costs address space.
const LONGEST_STEP: usize = (64 << 20) / PAGE;

impl Store {
    /// Maps more pages, so that the heap ends in `pages` free ones.
    #[cold]
    pub(super) fn grow(&mut self, directory: &Directory, pages: usize) -> Option<()> {
        if self.space.most_pages == 0 {
            self.space = Space::find_large()?;
            directory.place(&self.space);
        }
        // Page 0 is mapped with the rest, but never free.
        let exact = (self.top - self.free.bits().run_before(self.top)).max(1).checked_add(pages)?;
        let roomy = exact.max(self.top + (self.top / 4).min(LONGEST_STEP)).next_multiple_of(CHUNK_PAGES);
        let mut outcome = self.map(directory, self.top..roomy.min(self.space.most_pages).max(exact));
        if outcome.is_err() {
            outcome = self.map(directory, self.top..exact);
        }
        // Somebody else's mapping is in the way: leave a hole, twice as long at each try.
        let mut gap = CHUNK_PAGES;
        while outcome == Err(Errno(libc::EEXIST)) {
            let start = (self.top + gap).next_multiple_of(CHUNK_PAGES);
            self.holes.try_reserve(1).ok()?;
            outcome = self.map(directory, start..start + pages.next_multiple_of(CHUNK_PAGES));
            gap *= 2;
        }
        outcome.ok()
    }

    fn map(&mut self, directory: &Directory, pages: Range<usize>) -> Result<(), Errno> {
        if pages.end > self.space.most_pages {
            return Err(Errno::NO_MEMORY);
        }
        let span = self.addresses(pages.clone());
        memory::map_at(span.clone())?;
        if self.cover(pages.end).is_none() {
            // SAFETY: the mapping was just made.
            unsafe { memory::unmap(span) };
            return Err(Errno::NO_MEMORY);
        }
        memory::advise_huge(span, false);
        if pages.start > self.top {
            let hole = directory.entry(self.top.max(1));
            hole.len.set((pages.start - self.top.max(1)) as u32);
            hole.set_state(State::Hole);
            self.holes.push(self.top..pages.start);
        }
        self.free.set_free(pages.start.max(1)..pages.end, true);
        self.top = pages.end;
        self.highest_top = self.highest_top.max(self.top);
        directory.set_len(self.top);
        Ok(())
    }

    /// Makes room in every table for `pages`.
    fn cover(&mut self, pages: usize) -> Option<()> {
        self.space.directory.cover(pages * size_of::<Page>())?;
        self.free.cover(pages)?;
        self.huge.cover(pages)?;
        [&mut self.dirty, &mut self.aged, &mut self.stale].into_iter().try_for_each(|bits| bits.cover(pages))
    }
}
