//! How a heap's memory is used. Nothing is counted as it happens, so this walks the directory.

use super::Heap;
use super::page::class::{CLASSES, Class, PAGE};
use crate::os::output::say;

/// Bytes in the pages of one class, or of several.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub blocks: usize,
    pub live: usize,
    pub idle: usize,
}

/// Bytes in whole pages.
#[derive(Clone, Copy)]
pub struct Footprint {
    pub in_use: usize,
    /// Free, and not yet given back.
    pub free: usize,
}

impl Footprint {
    pub fn committed(self) -> usize {
        self.in_use + self.free
    }
}

impl Heap {
    pub fn footprint(&self) -> Footprint {
        let store = self.store.lock();
        Footprint { in_use: store.used_pages * PAGE, free: store.dirty_pages * PAGE }
    }

    /// Adds each page to the tally that `place` picks for its class, which large blocks lack.
    fn tally_into<const N: usize>(&self, place: impl Fn(Option<Class>) -> usize) -> [Tally; N] {
        let mut tallies = [Tally::default(); N];
        self.for_each_page(|page| {
            let (tally, live) = (&mut tallies[place((!page.is_large()).then(|| page.class()))], page.live_count());
            tally.blocks += live;
            tally.live += live * page.block_size();
            tally.idle += (page.hunks() - live) * page.block_size();
        });
        tallies
    }

    pub fn tally(&self) -> Tally {
        self.tally_into::<1>(|_| 0)[0]
    }

    /// Each class that has a page with its size, then the large blocks with none.
    pub fn tally_by_class(&self) -> impl Iterator<Item = (Option<usize>, Tally)> + use<> {
        let tallies: [Tally; CLASSES + 1] = self.tally_into(|class| class.map_or(CLASSES, Class::index));
        let sizes = Class::all().map(|class| Some(class.size())).chain([None]);
        sizes.zip(tallies).filter(|(_, tally)| tally.live + tally.idle > 0)
    }

    /// Prints the totals, and a line for each class.
    pub fn print_stats(&self) {
        let (total, footprint) = (self.tally(), self.footprint());
        say!(
            "{} live bytes in {} blocks, {} idle bytes, {} bytes in free pages, {} bytes committed",
            total.live,
            total.blocks,
            total.idle,
            footprint.free,
            footprint.committed()
        );
        say!("{:>10} {:>12} {:>14} {:>14}", "size class", "blocks", "live bytes", "idle bytes");
        for (size, Tally { blocks, live, idle }) in self.tally_by_class() {
            let size: &dyn core::fmt::Display = size.as_ref().map_or(&"large", |size| size);
            say!("{size:>10} {blocks:>12} {live:>14} {idle:>14}");
        }
    }
}
