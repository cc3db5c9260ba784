//! The reachable heap, by origin.

use std::collections::BTreeMap;

use hunkgc_findings::{Amount, LiveGroup};

use super::catalog::{Catalog, Source, add};
use crate::heap::kind::Kind;
use crate::heap::process::HEAP;
use crate::os::relaxed::Relaxed;

pub fn of_marked(catalog: &mut Catalog) -> Vec<LiveGroup> {
    let mut sums = BTreeMap::<Source, Amount>::new();
    for page in HEAP.directory.pages() {
        let marked = |word| page.live(word) & page.marks(word).get();
        let mut blocks = page.blocks(marked).map(Source::of);
        if page.is_recorded() || page.kind() == Kind::Typed {
            blocks.for_each(|(source, amount)| add(sums.entry(source).or_default(), amount));
        } else if let Some((source, Amount { bytes, .. })) = blocks.next() {
            let blocks = (0..page.words()).map(|word| u64::from(marked(word).count_ones())).sum();
            add(sums.entry(source).or_default(), Amount { blocks, bytes: blocks * bytes });
        }
    }
    sums.into_iter()
        .map(|(source, amount)| LiveGroup { origin: catalog.origin(source), amount, holder: None })
        .collect()
}
