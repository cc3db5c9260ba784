//! The reachable heap, by origin.

use hunkgc_report_format::{Amount, LiveGroup};

use super::catalog::{Catalog, Source, add};
use crate::heap::kind::Kind;
use crate::heap::process::HEAP;
use crate::os::own;
use crate::os::relaxed::Relaxed;
use crate::os::table::{Table, try_entry};

pub fn of_marked(catalog: &mut Catalog) -> Option<Vec<LiveGroup>> {
    let mut sums = Table::<Source, Amount>::default();
    let mut count = |(source, amount)| try_entry(&mut sums, source).map(|sum| add(sum.or_default(), amount));
    for page in HEAP.directory.pages() {
        let marked = |word| page.live(word) & page.marks(word).get();
        let mut blocks = page.blocks(marked).map(Source::of);
        if page.is_recorded() || page.kind() == Kind::Typed {
            blocks.try_for_each(&mut count)?;
        } else if let Some((source, Amount { bytes, .. })) = blocks.next() {
            let blocks = (0..page.words()).map(|word| u64::from(marked(word).count_ones())).sum();
            count((source, Amount { blocks, bytes: blocks * bytes }))?;
        }
    }
    let mut groups = Vec::new();
    for (source, amount) in sums {
        own::try_push(&mut groups, LiveGroup { origin: catalog.origin(source)?, amount, holder: None })?;
    }
    Some(groups)
}
