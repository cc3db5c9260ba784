//! Freeing a block before a sweep does, with all that the tables have on it.

use hunkgc::embed::{AnyHeap, Block, TypeId, give_to_heap};

use crate::attached::{finalizers, guards, leaks};
use crate::base::kinds::{self, ATOMIC_UNCOLLECTABLE};
use crate::base::stats;
use crate::process::roots;

#[inline(always)]
pub fn release(block: Block) {
    let (address, type_id) = (block.address(), block.type_id());
    guards::forget(block);
    if block.page.has_attachments() {
        finalizers::forget(address);
        leaks::forget(address);
    }
    if type_id == ATOMIC_UNCOLLECTABLE {
        roots::release(address);
    }
    if !kinds::is_collectable(type_id) {
        stats::count_uncollectable(-(block.size() as isize));
    }
    stats::count_free(block.size(), type_id == TypeId::MANUAL);
    give_to_heap(AnyHeap::Process, block);
}
