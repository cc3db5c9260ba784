//! For each block, a list of the weak references that may lead to it.
//!
//! Nothing is ever taken out, so each hint has to be checked. Once most are stale, the whole is made anew.

use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::base::sparse::SparseMap;
use crate::heap::page::block::Block;

const END: usize = usize::MAX;

struct Hint {
    weak: Address,
    next: usize,
}

pub struct Hints {
    /// The position of each block's last hint, by the block's key.
    heads: SparseMap<usize>,
    hints: Vec<Hint>,
}

impl Hints {
    pub const fn new() -> Hints {
        Hints { heads: SparseMap::new(), hints: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.hints.len()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.heads.bytes() + size_of_val(&self.hints[..])
    }

    pub fn add(&mut self, target: Block, weak: Address) -> Result<(), Errno> {
        self.hints.try_reserve(1)?;
        let head = self.heads.get_or_insert(target.key(), END).ok_or(Errno::NO_MEMORY)?;
        let next = core::mem::replace(head, self.hints.len());
        self.hints.push(Hint { weak, next });
        Ok(())
    }

    pub fn of(&self, target: Block) -> impl Iterator<Item = Address> {
        let first = self.heads.get(target.key()).and_then(|head| self.hints.get(head));
        core::iter::successors(first, |hint| self.hints.get(hint.next)).map(|hint| hint.weak)
    }

    /// Gives the hints of `old` to a block that nothing leads to yet.
    pub fn pass_on(&mut self, old: Block, new: Block) -> Result<(), Errno> {
        self.heads.get(old.key()).map_or(Some(()), |head| self.heads.insert(new.key(), head)).ok_or(Errno::NO_MEMORY)
    }

    /// Drops the hints of a block that is being freed, so that the next one in its place does not inherit them.
    pub fn forget(&mut self, block: Block) {
        self.heads.remove(block.key());
    }
}
