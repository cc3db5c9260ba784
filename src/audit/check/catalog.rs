//! What blocks have in common, and the stacks that findings name.

use hunkgc_findings::{Amount, Findings, Origin, Stack, StackId};

use crate::audit::origins::records;
use crate::audit::origins::trails::{self, TrailId};
use crate::heap::block::Block;
use crate::heap::kind::TypeId;
use crate::os::table::{AddressMap, address_map};
use crate::trace::types;

/// An [`Origin`] that is cheap to compare. Trails come in the order in which they were first seen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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

pub struct Catalog {
    depth: usize,
    ids: AddressMap<StackId>,
    stacks: Vec<Stack>,
}

impl Catalog {
    pub fn new(depth: usize) -> Catalog {
        Catalog { depth, ids: address_map(), stacks: Vec::new() }
    }

    pub fn stack(&mut self, trail: TrailId) -> StackId {
        *self.ids.entry(trail.0.get() as usize).or_insert_with(|| {
            let mut stack = trails::stack(trail);
            stack.returns.truncate(self.depth);
            self.stacks.push(stack);
            self.stacks.len() as StackId - 1
        })
    }

    pub fn origin(&mut self, source: Source) -> Origin {
        match source {
            Source::Recorded(trail) => Origin { stack: Some(self.stack(trail)), ..Origin::default() },
            Source::Sized(size, TypeId::MANUAL) => Origin { size: size as u64, ..Origin::default() },
            Source::Sized(size, type_id) => {
                Origin { stack: None, size: size as u64, type_name: types::name(type_id).into() }
            }
        }
    }

    /// Findings with nothing but the stacks, and the objects that they run through.
    pub fn into_findings(self) -> Findings {
        Findings { modules: trails::modules(), stacks: self.stacks, ..Findings::default() }
    }
}
