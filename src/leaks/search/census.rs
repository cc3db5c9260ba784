//! The reachable heap, by origin.

use hunkgc_report_format::profile::Estimate;
use hunkgc_report_format::{Amount, LiveGroup};

use super::catalog::{Catalog, Provenance, add, estimate};
use crate::base::fallible;
use crate::base::table::{Table, try_entry};
use crate::collect::pause::Pause;
use crate::heap::page::kind::Kind;
use crate::trace::counted::can_leak;

pub fn of_marked(pause: &Pause, catalog: &mut Catalog) -> Option<Vec<LiveGroup>> {
    let mut sums = Table::<Provenance, (Amount, Estimate)>::default();
    // `block` stands for this many like it.
    let mut count = |block, blocks: u64| {
        let (source, Amount { bytes, .. }) = Provenance::of(block);
        let (amount, estimated) = try_entry(&mut sums, source)?.or_default();
        add(amount, Amount { blocks, bytes: blocks * bytes });
        *estimated = estimated.plus(estimate(block));
        Some(())
    };
    for page in pause.pages() {
        let mut blocks = page.marked_blocks();
        if page.is_recorded() || page.holds_guests() || page.kind() == Kind::Typed {
            blocks.try_for_each(|block| count(block, 1))?;
        } else if let Some(block) = blocks.next() {
            count(block, (0..page.words()).map(|word| u64::from(page.marked(word).count_ones())).sum())?;
        }
    }
    let mut groups = Vec::new();
    for (source, (amount, estimate)) in sums {
        fallible::try_push(&mut groups, LiveGroup { origin: catalog.origin(source)?, amount, estimate, holder: None })?;
    }
    Some(groups)
}

/// What has leaked, and how many blocks are marked.
pub fn totals(pause: &Pause) -> (Amount, usize) {
    let (mut leaked, mut marked) = (Amount::default(), 0);
    for page in pause.pages() {
        page.unmarked_blocks().filter(|&it| can_leak(it)).for_each(|it| add(&mut leaked, Provenance::of(it).1));
        marked += (0..page.words()).map(|word| page.marked(word).count_ones() as usize).sum::<usize>();
    }
    (leaked, marked)
}
