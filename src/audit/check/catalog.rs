//! What blocks have in common, and the stacks that findings name.

use std::collections::hash_map::Entry;

use hunkgc_report_format::{Amount, Findings, Origin, Stack, StackId};

use crate::audit::origins::records;
use crate::audit::origins::trails::{self, TrailId};
use crate::heap::block::Block;
use crate::heap::kind::TypeId;
use crate::os::own;
use crate::os::table::{Table, try_entry};
use crate::trace::types;

/// An [`Origin`] that is cheap to compare. Trails come in the order in which they were first seen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Recorded(TrailId),
    Sized(usize, TypeId),
}

impl Source {
    /// The source of `block`, and the block as an amount.
    #[inline]
    pub fn of(block: Block) -> (Source, Amount) {
        let record = records::of(block);
        let source =
            record.trail().map_or_else(|| Source::Sized(record.size_of(block), block.type_id()), Source::Recorded);
        (source, Amount { blocks: 1, bytes: record.size_of(block) as u64 })
    }
}

pub fn add(sum: &mut Amount, more: Amount) {
    (sum.blocks, sum.bytes) = (sum.blocks + more.blocks, sum.bytes + more.bytes);
}

/// Each method gives nothing if memory is short.
pub struct Catalog {
    depth: usize,
    ids: Table<TrailId, StackId>,
    stacks: Vec<Stack>,
}

impl Catalog {
    pub fn new(depth: usize) -> Catalog {
        Catalog { depth, ids: Table::default(), stacks: Vec::new() }
    }

    pub fn stack(&mut self, trail: TrailId) -> Option<StackId> {
        let (next, entry) = (self.stacks.len() as StackId, try_entry(&mut self.ids, trail)?);
        if let Entry::Vacant(_) = entry {
            let mut stack = trails::stack(trail)?;
            stack.returns.truncate(self.depth);
            own::try_push(&mut self.stacks, stack)?;
        }
        Some(*entry.or_insert(next))
    }

    pub fn origin(&mut self, source: Source) -> Option<Origin> {
        Some(match source {
            Source::Recorded(trail) => Origin { stack: Some(self.stack(trail)?), ..Origin::default() },
            Source::Sized(size, TypeId::MANUAL) => Origin { size: size as u64, ..Origin::default() },
            Source::Sized(size, type_id) => {
                Origin { stack: None, size: size as u64, type_name: own::try_copy(types::name(type_id))? }
            }
        })
    }

    /// Findings with nothing but the stacks, and the objects that they run through.
    pub fn into_findings(self) -> Option<Findings> {
        Some(Findings { modules: trails::modules()?, stacks: self.stacks, ..Findings::default() })
    }
}
