//! Giving free pages back to the system, and the addresses at the top of the heap with them.

use super::Store;
use super::huge::CHUNK_PAGES;
use crate::base::extent::Position;
use crate::heap::page::class::PAGE;
use crate::heap::page::directory::Directory;
use crate::heap::page::index::{PageIndex, Run};
use crate::os::kernel::memory;

impl Store {
    /// Gives back a run of free pages.
    fn discard(&mut self, mut run: Run) {
        // A huge page made its neighbours resident too, whether or not they were ever used.
        if self.huge.is_advised(run.start) {
            run.start = self.free.bits().run_start(run.start).max(run.start.align_down(CHUNK_PAGES));
        }
        if self.huge.is_advised(run.end - 1) {
            let end = run.end.align_up(CHUNK_PAGES);
            run.end = self.free.bits().first(run.end..end, false).unwrap_or(end);
        }
        self.huge.withdraw(&self.space, run);
        // SAFETY: the pages are free.
        if unsafe { memory::discard(self.addresses(run)) } {
            self.mark_clean(run);
        }
    }

    /// Gives back a run of free pages by mapping it anew, so that the kernel can merge it with its neighbours again.
    pub(super) fn map_afresh(&mut self, run: Run) {
        self.huge.withdraw(&self.space, run);
        // SAFETY: the pages are free.
        if unsafe { memory::map_afresh(self.addresses(run)) } {
            memory::advise_huge(self.addresses(run), false);
            self.mark_clean(run);
        }
    }

    /// Gives back the aged pages, or all dirty ones, until at most `kept` are dirty.
    fn discard_dirty(&mut self, only_aged: bool, kept: usize) {
        let mut from = PageIndex::NONE;
        while self.dirty_pages > kept {
            let Some(run) = if only_aged { &self.aged } else { &self.dirty }.first_run(from..self.top) else { break };
            from = run.end;
            self.discard(Run::new(run.end - run.len().min(self.dirty_pages - kept), run.end));
        }
    }

    pub(super) fn give_back_over_limit(&mut self) {
        self.discard_dirty(false, (self.limit() / PAGE).saturating_sub(self.used_pages));
    }

    /// Unmaps the clean free chunks at the top.
    pub(super) fn shrink(&mut self, directory: &Directory) {
        let idle = self.free.bits().run_start(self.top);
        let end = idle.max(self.dirty.hull(idle..self.top).end) + 1;
        let spare = Run::new(end.align_up(CHUNK_PAGES), self.top);
        // Some slack keeps a heap at its working size from mapping and unmapping in turn.
        if spare.len() <= CHUNK_PAGES.max(spare.start.number() / 4).min(32 * CHUNK_PAGES) {
            return;
        }
        self.huge.withdraw(&self.space, spare);
        // SAFETY: the pages are free.
        if unsafe { memory::unmap(self.addresses(spare)) } {
            self.free.set_free(spare, false);
            self.top = spare.start;
            directory.set_top(self.top);
            directory.discard_entries(spare);
        }
    }

    /// Gives back the aged pages, or all dirty ones. Returns their bytes.
    pub(in crate::heap) fn give_back(&mut self, directory: &Directory, only_aged: bool) -> usize {
        let before = self.dirty_pages;
        self.discard_dirty(only_aged, 0);
        if self.dirty_pages < before {
            self.tables.give_back(&self.space.tables);
        }
        self.shrink(directory);
        (before - self.dirty_pages) * PAGE
    }

    /// Gives back the pages that have been free since the last call, or all if none was freed in the last `period_ns`.
    pub(in crate::heap) fn decay(&mut self, directory: &Directory, now: u64, period_ns: u64) {
        self.give_back(directory, now < self.last_put_ns + period_ns);
        self.aged.words.copy_from_slice(&self.dirty.words);
    }

    /// Puts the chunks that overlap `run` on small pages.
    pub(in crate::heap) fn withdraw_huge_pages(&mut self, run: Run) {
        self.huge.withdraw(&self.space, run);
    }
}
