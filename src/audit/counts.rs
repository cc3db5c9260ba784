//! Counting the references to blocks whose types keep a count, or are unique.

use core::sync::atomic::{AtomicU32, Ordering};

use crate::base::address::Address;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::collect::visitors::Observer;
use crate::heap::Heap;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::heap::page::marks;
use crate::leaks::search::reachability::{Failure, Reachability};
use crate::runtime::lock::Lock;
use crate::trace::Reference;
use crate::trace::types::{self, Type};

/// Set in a count if a conservative word refers to the block.
const BORROWED: u32 = 1 << 31;

pub struct Counts<'a> {
    heap: &'a Heap,
    /// One for each hunk of a typed page. Only those that are written cost memory.
    counts: Box<[AtomicU32]>,
    /// The exact references to free memory, or nothing if there was no room for one.
    dangling: Lock<Option<Vec<Address>>>,
}

/// The type of `block`, if references to it matter.
pub fn audited_type(block: Block) -> Option<&'static Type> {
    types::get(block.type_id()).filter(|known| known.count.size != 0 || known.is_unique)
}

impl<'a> Counts<'a> {
    pub fn new(reachability: &Reachability<'a>) -> Result<Counts<'a>, Failure> {
        let words = marks::number_words(reachability.pause.pages().filter(|page| page.kind() == Kind::Typed));
        let counts = fallible::try_zeroed_slice(words * 64).ok_or(Failure::NoMemory)?;
        Ok(Counts { heap: reachability.pause.owner().heap(), counts, dangling: Lock::new(Some(Vec::new())) })
    }

    /// The number of exact references to a block of an audited type, and whether there are conservative ones.
    pub fn of(&self, block: Block) -> (u64, bool) {
        let count = self.counts[block.number()].get();
        ((count & !BORROWED).into(), count & BORROWED != 0)
    }

    /// Each dangling address, once.
    pub fn take_dangling(&self) -> Result<Vec<Address>, Failure> {
        let mut addresses = self.dangling.lock().take().ok_or(Failure::NoMemory)?;
        addresses.sort_unstable();
        addresses.dedup();
        Ok(addresses)
    }
}

impl Observer for Counts<'_> {
    fn referenced(&self, value: Address, reference: Reference) {
        match (self.heap.directory.block_at(value), reference) {
            (Some(block), _) if audited_type(block).is_none() => {}
            (Some(block), Reference::Exact) => _ = self.counts[block.number()].fetch_add(1, Ordering::Relaxed),
            (Some(block), Reference::Conservative) => {
                _ = self.counts[block.number()].fetch_or(BORROWED, Ordering::Relaxed)
            }
            (None, Reference::Exact) if self.heap.ever_held(value) => {
                let mut dangling = self.dangling.lock();
                dangling.take_if(|addresses| fallible::try_push(addresses, value).is_none());
            }
            (None, _) => {}
        }
    }
}
