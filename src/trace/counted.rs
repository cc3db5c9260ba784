//! Blocks whose types keep a reference count. Unlike other collectable blocks, they can leak.

use super::types;
use crate::base::address::Span;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;

/// Whether a block of the process heap is a leak, and not garbage, once it is unreachable.
pub fn can_leak(block: Block) -> bool {
    block.page.kind() == Kind::Manual || StoredCount::of(block).is_some()
}

/// The bytes of a block that hold its reference count: from 1 to 8.
pub struct StoredCount(Span);

impl StoredCount {
    pub fn of(block: Block) -> Option<StoredCount> {
        let field = types::get(block.type_id())?.count;
        let (start, size) = (block.address() + field.offset as usize, field.size as usize);
        (size != 0 && start + size <= block.span().end).then_some(StoredCount(Span::sized(start, size)))
    }

    /// # Safety
    /// The block must be live, and its heap at rest.
    pub unsafe fn get(&self) -> u64 {
        let mut bytes = [0u8; 8];
        // SAFETY: the field is inside the block, for which the caller vouches.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(self.0.start.as_ptr::<u8>(), self.0.len()) };
        u64::from_le_bytes(bytes)
    }

    /// Stores `count`, or the greatest that fits.
    ///
    /// # Safety
    /// The block must be live, and nothing else may use it meanwhile.
    pub unsafe fn set(&self, count: u64) {
        let bytes = count.min(u64::MAX >> (64 - 8 * self.0.len())).to_le_bytes();
        // SAFETY: the field is inside the block, for which the caller vouches.
        unsafe { self.0.start.as_ptr::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), self.0.len()) };
    }
}
