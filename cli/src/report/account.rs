//! Where a process's resident memory is. JSON is its exact image, and the other formats are made from its [`Figure`]s.

use serde::{Serialize, Serializer};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Account {
    pub pid: u32,
    pub program: String,
    /// The sum of the [`Account::parts`].
    pub resident_bytes: u64,
    pub live_bytes: u64,
    pub idle_bytes: u64,
    pub free_page_bytes: u64,
    pub metadata_bytes: u64,
    pub other_anonymous_bytes: u64,
    pub shared_memory_bytes: u64,
    pub file_bytes: u64,
    pub allocated_bytes: u64,
    pub allocated_blocks: u64,
    pub collectable_bytes: u64,
    pub huge_page_bytes: u64,
    pub swapped_bytes: u64,
    pub proportional_bytes: u64,
    #[serde(serialize_with = "as_list")]
    pub sizes: BTreeMap<Row, Tally>,
}

/// A sort of page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase", tag = "pages", content = "size")]
pub enum Row {
    /// Those with blocks of this size.
    Class(u64),
    Mixed,
    Large,
}

/// The bytes are resident ones.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tally {
    pub blocks: u64,
    pub live_bytes: u64,
    pub idle_bytes: u64,
}

/// One number of an account.
#[derive(Clone, Copy)]
pub struct Figure {
    /// Its field, without `_bytes`.
    pub name: &'static str,
    pub meaning: &'static str,
    pub bytes: u64,
}

fn figure((name, meaning, bytes): (&'static str, &'static str, u64)) -> Figure {
    Figure { name, meaning, bytes }
}

impl Account {
    /// Each resident byte is in one of these.
    pub fn parts(&self) -> Vec<Figure> {
        let heap = [
            ("live", "live blocks", self.live_bytes),
            ("idle", "idle room in pages that are in use", self.idle_bytes),
            ("free_page", "free pages that are not yet given back", self.free_page_bytes),
            ("metadata", "hunkgc's metadata", self.metadata_bytes),
        ];
        heap.map(figure).into_iter().chain(self.parts_outside()).collect()
    }

    /// The parts that `malloc` has nothing to do with.
    pub fn parts_outside(&self) -> [Figure; 3] {
        [
            ("other_anonymous", "other anonymous memory (stacks, static data, mmap)", self.other_anonymous_bytes),
            ("shared_memory", "shared memory", self.shared_memory_bytes),
            ("file", "mapped files", self.file_bytes),
        ]
        .map(figure)
    }

    /// Other ways to count, which overlap with the parts.
    pub fn views(&self) -> [Figure; 5] {
        [
            ("allocated", "in live blocks, resident or not", self.allocated_bytes),
            ("collectable", "in collectable blocks, resident or not", self.collectable_bytes),
            ("huge_page", "in huge pages", self.huge_page_bytes),
            ("swapped", "swapped out", self.swapped_bytes),
            ("proportional", "resident, with each shared page divided among its users", self.proportional_bytes),
        ]
        .map(figure)
    }
}

fn as_list<S: Serializer>(sizes: &BTreeMap<Row, Tally>, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Entry {
        #[serde(flatten)]
        row: Row,
        #[serde(flatten)]
        tally: Tally,
    }
    serializer.collect_seq(sizes.iter().map(|(&row, &tally)| Entry { row, tally }))
}
