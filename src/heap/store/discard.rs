//! Giving free pages back to the system: their memory, and for long runs their addresses too.

use super::Store;
use super::huge::CHUNK_PAGES;
use super::retention::UNMAPPED_FROM;
use crate::base::address::Address;
use crate::base::bits::Bits;
use crate::base::extent::Position;
use crate::heap::page::class::PAGE;
use crate::heap::page::directory::Directory;
use crate::heap::page::index::{PageIndex, Run};
use crate::os::kernel::memory;

/// Which dirty pages to give back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Which {
    /// Those of manual blocks that are over the allowance.
    Surplus,
    /// Those that were dirty at the last [`Store::age`], until only this many are dirty.
    Aged {
        kept: usize,
    },
    All,
}

/// The huge page at this address has to be split before part of it can go back. That is slow, and needs no lock.
pub struct MustSplit(pub Address);

impl Store {
    /// `run`, with the free pages that share a huge page with it: they are resident, whether or not they were ever used.
    fn with_neighbours(&self, mut run: Run) -> Run {
        if self.huge.is_huge(run.start) {
            run.start = self.free.bits().run_start(run.start).max(run.start.align_down(CHUNK_PAGES));
        }
        if self.huge.is_huge(run.end - 1) {
            let end = run.end.align_up(CHUNK_PAGES);
            run.end = self.free.bits().first(run.end..end, false).unwrap_or(end);
        }
        run
    }

    /// Asks for the split of a huge page that `run` covers only in part. After that it counts as split.
    pub(in crate::heap) fn leave_huge_pages(&mut self, run: Run) -> Result<(), MustSplit> {
        let is_inside = |edge: PageIndex| !edge.number().is_multiple_of(CHUNK_PAGES);
        let edges = [(run.start, run.start), (run.end, run.end - 1)];
        let split = edges.into_iter().find(|&(edge, page)| is_inside(edge) && self.huge.is_huge(page));
        let run = split.map_or(run, |(_, page)| Run::sized(page, 1));
        self.huge.withdraw(&self.space, run);
        split.map_or(Ok(()), |_| Err(MustSplit(self.addresses(run).start)))
    }

    /// Gives back a run of free pages. A locked system page makes that fail, so it is narrowed down by halves.
    fn discard(&mut self, run: Run) {
        // SAFETY: the pages are free.
        if self.mapped.runs(run).all(|part| unsafe { memory::discard(self.addresses(part)) }) {
            self.mark_clean(run);
        } else if run.len() == 1 {
            self.stuck.fill(run, true);
            self.forget_surplus(run);
        } else {
            run.pieces(run.len().div_ceil(2)).for_each(|half| self.discard(half));
        }
    }

    /// Unmaps a run of free pages, so that they count against no limit. They are mapped again when they are taken.
    pub(super) fn unmap(&mut self, run: Run) -> bool {
        self.huge.withdraw(&self.space, run);
        while let Some(part) = self.mapped.first_run(run) {
            // SAFETY: the pages are free.
            if !unsafe { memory::unmap(self.addresses(part)) } {
                return false;
            }
            self.mapped.fill(part, false);
            self.mark_clean(part);
        }
        self.mark_clean(run);
        true
    }

    /// Gives back the `run` of a block that has just been freed.
    pub(super) fn give_back_at_once(&mut self, run: Run, unmaps: bool) {
        let run = self.with_neighbours(run);
        while let Err(MustSplit(address)) = self.leave_huge_pages(run) {
            memory::split_huge(address);
        }
        if !(unmaps && self.unmap(run)) {
            self.discard(run);
        }
    }

    /// Unmaps the clean whole chunks of the free run around `page`, if that has at least `least` pages.
    fn unmap_around(&mut self, page: PageIndex, least: usize) -> PageIndex {
        let free = self.free.bits();
        let around = Run::new(free.run_start(page), free.first(page..self.top, false).unwrap_or(self.top));
        let mut from = around.start;
        while let Some(mapped) = self.mapped.first_run(from..around.end).filter(|_| around.len() >= least) {
            let dirty = self.dirty.first_run(mapped).unwrap_or(Run::sized(mapped.end, 0));
            let clean = Run::new(mapped.start.align_up(CHUNK_PAGES), dirty.start.align_down(CHUNK_PAGES));
            if !clean.is_empty() {
                self.unmap(clean);
            }
            from = dirty.end;
        }
        around.end
    }

    /// Unmaps every free chunk, for a process that has run out of addresses.
    pub(in crate::heap) fn unmap_all_free(&mut self) {
        let mut from = PageIndex::FIRST;
        while let Some(page) = self.free.bits().first(from..self.top, true) {
            from = self.unmap_around(page, CHUNK_PAGES);
        }
    }

    /// Gives back the runs of `candidates` from the highest down, for as long as `excess` counts pages too many. With
    /// `spares_huge`, it splits no huge page.
    fn discard_down(
        &mut self,
        candidates: fn(&Store) -> &Bits<PageIndex>,
        excess: &dyn Fn(&Store) -> usize,
        spares_huge: bool,
    ) -> Result<(), MustSplit> {
        let mut below = self.top;
        while let count @ 1.. = excess(self)
            && let Some(found) = candidates(self).last_run(below)
        {
            below = found.start;
            let lowest = (found.end - found.len().min(count)).align_down(if spares_huge { CHUNK_PAGES } else { 1 });
            let mut run = self.with_neighbours(Run::new(found.start.max(lowest), found.end));
            if spares_huge {
                run.start = if self.huge.is_huge(run.start) { run.start.align_up(CHUNK_PAGES) } else { run.start };
                run.end = if self.huge.is_huge(run.end - 1) { run.end.align_down(CHUNK_PAGES) } else { run.end };
            }
            if !run.is_empty() {
                self.leave_huge_pages(run)?;
                self.discard(run);
                self.unmap_around(run.start, UNMAPPED_FROM / PAGE);
            }
        }
        Ok(())
    }

    pub(super) fn give_back_over_limit(&mut self) {
        let kept = (self.limit() / PAGE).saturating_sub(self.used_pages);
        while let Err(MustSplit(address)) =
            self.discard_down(|it| &it.dirty, &|it| it.dirty_pages.saturating_sub(kept), false)
        {
            memory::split_huge(address);
        }
    }

    /// Whether the freed pages of manual blocks are over the allowance.
    pub(in crate::heap) fn has_surplus(&mut self) -> bool {
        self.allowance.is_exceeded(self.freed_pages, self.used_pages)
    }

    fn give_back_surplus(&mut self) -> Result<(), MustSplit> {
        let (before, allowed) = (self.freed_pages, self.allowance.pages(self.used_pages));
        // Whole huge pages go first. The rest of one that is free only in part may be about to follow.
        let outcome = [(allowed, true), (2 * allowed, false)].into_iter().try_for_each(|(kept, spares_huge)| {
            self.discard_down(|it| &it.freed, &|it| it.freed_pages.saturating_sub(kept), spares_huge)
        });
        self.allowance.note_given_back(before - self.freed_pages, self.freed_pages);
        outcome
    }

    /// Gives dirty pages back. After a split it is to be called again.
    pub(in crate::heap) fn give_back(&mut self, directory: &Directory, which: Which) -> Result<(), MustSplit> {
        match which {
            Which::Surplus => self.give_back_surplus()?,
            Which::Aged { kept } => {
                self.discard_down(|it| &it.aged, &|it| it.dirty_pages.saturating_sub(kept), false)?
            }
            Which::All => self.discard_down(|it| &it.dirty, &|it| it.dirty_pages, false)?,
        }
        self.tables.give_back(&self.space.tables, which != Which::Surplus);
        self.shrink(directory);
        Ok(())
    }

    /// Makes the pages that are dirty now the aged ones.
    pub(in crate::heap) fn age(&mut self) {
        let words = self.dirty.words.iter().zip(&self.stuck.words);
        self.aged.words.iter_mut().zip(words).for_each(|(aged, (dirty, stuck))| *aged = dirty & !stuck);
    }

    /// Lowers the top past the clean free chunks there.
    pub(super) fn shrink(&mut self, directory: &Directory) {
        let idle = self.free.bits().run_start(self.top);
        let end = idle.max(self.dirty.hull(idle..self.top).end) + 1;
        let spare = Run::new(end.align_up(CHUNK_PAGES), self.top);
        // Some slack keeps a heap at its working size from mapping and unmapping in turn.
        if spare.len() > CHUNK_PAGES.max(spare.start.number() / 4).min(32 * CHUNK_PAGES) && self.unmap(spare) {
            self.free.set_free(spare, false);
            self.top = spare.start;
            directory.set_top(self.top);
            directory.discard_entries(spare);
        }
    }
}
