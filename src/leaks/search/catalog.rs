//! What blocks have in common, and the stacks that findings name.

use std::collections::hash_map::Entry;

use hunkgc_report_format::profile::Estimate;
use hunkgc_report_format::{Amount, Findings, Origin, Stack, StackId};

use crate::base::fallible;
use crate::base::table::{Table, try_entry};
use crate::heap::page::block::Block;
use crate::heap::page::kind::TypeId;
use crate::leaks::profile;
use crate::leaks::record::records;
use crate::leaks::record::trie::{self, StackKey};
use crate::trace::types;

/// An [`Origin`] that is cheap to compare. Stacks come in the order in which they were first seen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Provenance {
    Recorded(StackKey),
    Sized(usize, TypeId),
}

impl Provenance {
    /// The source of `block`, and the block as an amount.
    #[inline]
    pub fn of(block: Block) -> (Provenance, Amount) {
        let record = records::of(block);
        let source = record
            .stack_key()
            .map_or_else(|| Provenance::Sized(record.size_of(block), block.type_id()), Provenance::Recorded);
        (source, Amount { blocks: 1, bytes: record.size_of(block) as u64 })
    }
}

/// What `block` stands for, if it has its stack only because it was sampled.
#[inline]
pub fn estimate(block: Block) -> Estimate {
    let record = records::of(block);
    if record.is_sampled() && !record.is_exact() { profile::estimate_of(block.address()) } else { Estimate::default() }
}

pub fn add(sum: &mut Amount, more: Amount) {
    (sum.blocks, sum.bytes) = (sum.blocks + more.blocks, sum.bytes + more.bytes);
}

/// Each method gives nothing if memory is short.
pub struct Catalog {
    depth: usize,
    ids: Table<StackKey, StackId>,
    stacks: Vec<Stack>,
}

impl Catalog {
    pub fn new(depth: usize) -> Catalog {
        Catalog { depth, ids: Table::default(), stacks: Vec::new() }
    }

    pub fn stack(&mut self, stack_key: StackKey) -> Option<StackId> {
        let (next, entry) = (self.stacks.len() as StackId, try_entry(&mut self.ids, stack_key)?);
        if let Entry::Vacant(_) = entry {
            let mut stack = trie::stack(stack_key)?;
            stack.returns.truncate(self.depth);
            fallible::try_push(&mut self.stacks, stack)?;
        }
        Some(*entry.or_insert(next))
    }

    pub fn origin(&mut self, source: Provenance) -> Option<Origin> {
        Some(match source {
            Provenance::Recorded(stack_key) => Origin { stack: Some(self.stack(stack_key)?), ..Origin::default() },
            Provenance::Sized(size, TypeId::MANUAL) => Origin { size: size as u64, ..Origin::default() },
            Provenance::Sized(size, type_id) => {
                Origin { stack: None, size: size as u64, type_name: fallible::try_copy(types::name(type_id))? }
            }
        })
    }

    /// Findings with nothing but the stacks, and the objects that they run through.
    pub fn into_findings(self) -> Option<Findings> {
        Some(Findings { modules: trie::modules()?, stacks: self.stacks, ..Findings::default() })
    }
}
