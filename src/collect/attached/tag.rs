//! Tags, by which a higher layer follows a collectable block to its end, however it moves and dies.

use core::num::NonZeroU64;

use once_cell::race::OnceRef;

use super::map::{BlockMap, Scope};
use crate::base::errno::Errno;
use crate::heap::page::block::Block;

/// A number that is dropped with its block.
pub struct Tag(pub NonZeroU64);

pub type OnDrop = fn(NonZeroU64);

/// Hears of each tag that is dropped. The heap's attachments may be locked then, and the world stopped.
pub static ON_DROP: OnceRef<OnDrop> = OnceRef::new();

impl Drop for Tag {
    fn drop(&mut self) {
        ON_DROP.get().inspect(|tell| tell(self.0));
    }
}

/// The numbers of a heap's tags. It owns one tag for each, however often a move has copied the number.
pub struct Tags(pub(super) BlockMap<NonZeroU64>);

impl Tags {
    /// Drops the block's tag, and gives it `tag`.
    pub fn set(&mut self, block: Block, tag: Option<Tag>) -> Result<(), Errno> {
        self.end(block);
        tag.map_or(Ok(()), |tag| self.0.insert(block, tag.0).map(|()| core::mem::forget(tag)))
    }

    pub(super) fn end(&mut self, block: Block) {
        drop(self.0.remove(block).map(Tag));
    }

    /// Drops the tags of unmarked blocks, whose numbers the caller then removes.
    pub(super) fn end_dead(&self, scope: Scope) {
        self.0.for_each(scope, |block, number| drop((!block.survives()).then(|| Tag(number))));
    }
}

impl Drop for Tags {
    fn drop(&mut self) {
        self.0.values().map(Tag).for_each(drop);
    }
}
