//! Tags, by which a higher layer follows a collectable block to its end, however it moves and dies.

use core::num::NonZeroU64;

use once_cell::race::OnceRef;

use super::Attachments;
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

impl Attachments {
    /// Drops the block's tag, and gives it `tag`.
    pub fn set_tag(&mut self, block: Block, tag: Option<Tag>) -> Result<(), Errno> {
        self.table.try_reserve(1)?;
        self.entry(block);
        self.table.entry(block.address()).and_modify(|attachment| attachment.tag = tag);
        self.remove_if_empty(block.address());
        Ok(())
    }
}
