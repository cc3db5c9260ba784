//! Counting the references to blocks whose types keep a count, or are unique.

use core::sync::atomic::{AtomicU32, Ordering};

use super::survey::{Failure, Survey};
use crate::collect::keeper::Observer;
use crate::heap::block::Block;
use crate::heap::kind::Kind;
use crate::heap::{Heap, sweep};
use crate::os::lock::Lock;
use crate::os::relaxed::Relaxed;
use crate::os::{Span, own};
use crate::trace::Reference;
use crate::trace::types::{self, Type};

/// Set in a count if a conservative word refers to the block.
const BORROWED: u32 = 1 << 31;

pub struct Counts<'a> {
    heap: &'a Heap,
    /// One for each hunk of a typed page. Only those that are written cost memory.
    counts: Box<[AtomicU32]>,
    /// The exact references to free memory, or nothing if there was no room for one.
    dangling: Lock<Option<Vec<usize>>>,
}

/// The type of `block`, if references to it matter.
pub fn audited_type(block: Block) -> Option<&'static Type> {
    types::get(block.type_id()).filter(|known| known.count.size != 0 || known.is_unique)
}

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
        (size != 0 && start + size <= block.span().end).then_some(StoredCount(start..start + size))
    }

    /// # Safety
    /// The block must be live, and its heap at rest.
    pub unsafe fn get(&self) -> u64 {
        let mut bytes = [0u8; 8];
        // SAFETY: the field is inside the block, for which the caller vouches.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(self.0.start as *const u8, self.0.len()) };
        u64::from_le_bytes(bytes)
    }

    /// Stores `count`, or the greatest that fits.
    ///
    /// # Safety
    /// The block must be live, and nothing else may use it meanwhile.
    pub unsafe fn set(&self, count: u64) {
        let bytes = count.min(u64::MAX >> (64 - 8 * self.0.len())).to_le_bytes();
        // SAFETY: the field is inside the block, for which the caller vouches.
        unsafe { (self.0.start as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), self.0.len()) };
    }
}

impl<'a> Counts<'a> {
    pub fn new(survey: &Survey<'a>) -> Result<Counts<'a>, Failure> {
        let words = sweep::number_words(survey.pages().filter(|page| page.kind() == Kind::Typed));
        let counts = own::try_zeroed_slice(words * 64).ok_or(Failure::NoMemory)?;
        Ok(Counts { heap: survey.halt.owner.heap(), counts, dangling: Lock::new(Some(Vec::new())) })
    }

    /// The number of exact references to a block of an audited type, and whether there are conservative ones.
    pub fn of(&self, block: Block) -> (u64, bool) {
        let count = self.counts[block.number()].get();
        ((count & !BORROWED).into(), count & BORROWED != 0)
    }

    /// Each dangling address, once.
    pub fn take_dangling(&self) -> Result<Vec<usize>, Failure> {
        let mut addresses = self.dangling.lock().take().ok_or(Failure::NoMemory)?;
        addresses.sort_unstable();
        addresses.dedup();
        Ok(addresses)
    }
}

impl Observer for Counts<'_> {
    fn referenced(&self, value: usize, reference: Reference) {
        match (self.heap.directory.block_at(value), reference) {
            (Some(block), _) if audited_type(block).is_none() => {}
            (Some(block), Reference::Exact) => _ = self.counts[block.number()].fetch_add(1, Ordering::Relaxed),
            (Some(block), Reference::Conservative) => {
                _ = self.counts[block.number()].fetch_or(BORROWED, Ordering::Relaxed)
            }
            (None, Reference::Exact) if self.heap.ever_held(value) => {
                let mut dangling = self.dangling.lock();
                dangling.take_if(|addresses| own::try_push(addresses, value).is_none());
            }
            (None, _) => {}
        }
    }
}
