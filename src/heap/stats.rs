//! How a heap's memory is used. Nothing is counted as it happens, so this walks the directory.

use super::Heap;
use super::page::block::Block;
use super::page::class::MANUAL_CLASSES;
use super::page::class::{Class, PAGE};
use crate::os::output::say;

/// Bytes in the pages of one class, or of several.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub blocks: usize,
    pub live: usize,
    pub idle: usize,
}

/// What a tally is of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Row {
    /// The class of this size. The blocks of mixed pages count under the classes that would hold them.
    Class(usize),
    Large,
    /// The gaps of mixed pages.
    Gaps,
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

    /// Adds each block, and each page's idle room, to the tally that `place` picks for its row.
    fn tally_into<const N: usize>(&self, place: impl Fn(Option<Class>) -> usize) -> [Tally; N] {
        let mut tallies = [Tally::default(); N];
        let mut add = |class, blocks: usize, size: usize, idle: usize| {
            let tally: &mut Tally = &mut tallies[place(class)];
            *tally = Tally { blocks: tally.blocks + blocks, live: tally.live + blocks * size, idle: tally.idle + idle };
        };
        self.for_each_page(|page| {
            let (live, size) = (page.live_count(), page.block_size());
            if page.is_mixed() {
                let mut taken = live * size;
                add(Class::of_manual(size), live, size, 0);
                for size in self.directory.mixed(page).guests.live_blocks().map(Block::size) {
                    add(Class::of_manual(size), 1, size, 0);
                    taken += size;
                }
                add(Some(Class::MIXED), 0, 0, PAGE.saturating_sub(taken));
            } else if !page.holds_guests() {
                add((!page.is_large()).then(|| page.class()), live, size, (page.hunks() - live) * size);
            }
        });
        tallies
    }

    pub fn tally(&self) -> Tally {
        self.tally_into::<1>(|_| 0)[0]
    }

    /// The rows that are not empty, in order.
    pub fn tally_by_class(&self) -> impl Iterator<Item = (Row, Tally)> + use<> {
        let tallies: [Tally; MANUAL_CLASSES + 1] = self.tally_into(|class| class.map_or(MANUAL_CLASSES, Class::index));
        let mut rows = core::array::from_fn::<_, { MANUAL_CLASSES + 1 }, _>(|index| match index {
            MANUAL_CLASSES => (Row::Large, tallies[index]),
            _ if index == Class::MIXED.index() => (Row::Gaps, tallies[index]),
            _ => (Row::Class(Class::from_index(index as u8).size()), tallies[index]),
        });
        rows.sort_unstable_by_key(|(row, _)| *row);
        rows.into_iter().filter(|(_, tally)| tally.live + tally.idle > 0)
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
        for (row, Tally { blocks, live, idle }) in self.tally_by_class() {
            let size: &dyn core::fmt::Display = match &row {
                Row::Class(size) => size,
                Row::Large => &"large",
                Row::Gaps => &"mixed",
            };
            say!("{size:>10} {blocks:>12} {live:>14} {idle:>14}");
        }
    }
}
