//! Memory for the pages' bitmaps, in whole cache lines so that threads do not share any.

use super::runs::FreeRuns;
use super::space::Region;
use crate::base::address::{Address, Span};
use crate::heap::page::class::PAGE;
use crate::os::kernel::memory;

const LINE: usize = 64;
/// Stays mapped on both sides of the tables: a reader that races with a page's reuse may pair one page's table with
/// another's shape.
const MARGIN: usize = 16 << 10;

pub struct Tables {
    free: FreeRuns<usize>,
    lines: usize,
    /// The lines that were freed since memory last went back.
    freed: usize,
}

impl Tables {
    pub const fn new() -> Tables {
        Tables { free: FreeRuns::new(), lines: 0, freed: 0 }
    }

    /// The address of a table of `size` bytes, with any contents.
    pub fn take(&mut self, region: &mut Region, size: usize) -> Option<Address> {
        let count = size.div_ceil(LINE);
        let start = self.free.lowest(count).or_else(|| {
            let lines = self.lines + count.max(PAGE / 4 / LINE);
            region.cover(lines * LINE + 2 * MARGIN)?;
            self.free.cover(lines)?;
            self.free.set_free(core::mem::replace(&mut self.lines, lines)..lines, true);
            self.free.lowest(count)
        })?;
        self.free.set_free(start..start + count, false);
        Some(region.start + MARGIN + start * LINE)
    }

    pub fn put(&mut self, region: &Region, table: Address, size: usize) {
        let start = (table - MARGIN - region.start) / LINE;
        self.free.set_free(start..start + size.div_ceil(LINE), true);
        self.freed += size.div_ceil(LINE);
    }

    /// Gives back the system pages that hold no table. Unless it `is_thorough`, it waits until a quarter may have gone.
    pub fn give_back(&mut self, region: &Region, is_thorough: bool) {
        if self.freed == 0 || (!is_thorough && self.freed < (self.lines / 4).max(4 * PAGE / LINE)) {
            return;
        }
        self.freed = 0;
        let (origin, mut from) = (region.start + MARGIN, 0);
        while let Some(run) = self.free.bits().first_run(from..self.lines) {
            // SAFETY: these lines are free.
            unsafe {
                memory::discard(memory::whole_pages(Span::new(origin + run.start * LINE, origin + run.end * LINE)))
            };
            from = run.end;
        }
    }
}
