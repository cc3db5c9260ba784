//! Attaching a pin, a hash, a finalizer, a weak reference or a tag to a block of any heap.

use core::sync::atomic::{AtomicU64, Ordering};

use super::attached::Attachments;
use super::attached::finalizers::Finalizer;
use super::attached::tag::Tag;
use super::attached::weak::{Role, Weak};
use super::heaps::AnyHeap;
use super::trigger;
use crate::base::address::Address;
use crate::base::bits::scrambled;
use crate::base::errno::Errno;
use crate::heap::allocate::Request;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::trace::types::WEAK;

/// Runs `work` on the block that starts at `address`, and on its heap's attachments.
fn with_block<T>(address: Address, work: impl FnOnce(Block, &mut Attachments) -> Result<T, Errno>) -> Result<T, Errno> {
    let mut attachments = AnyHeap::around(address).attachments();
    work(AnyHeap::find_start(address).ok_or(Errno::INVALID)?.1, &mut attachments)
}

pub fn pin(address: Address) -> Result<(), Errno> {
    with_block(address, |block, attachments| attachments.pin(block))
}

pub fn unpin(address: Address) -> Result<(), Errno> {
    with_block(address, |_, attachments| attachments.unpin(address))
}

/// Sets or removes the finalizer of the block at `address`.
pub fn set_finalizer(address: Address, finalizer: Option<Finalizer>) -> Result<(), Errno> {
    with_block(address, |block, attachments| match block.page.kind() {
        Kind::Manual => Err(Errno::INVALID),
        _ => attachments.set_finalizer(block, finalizer),
    })?;
    if finalizer.is_some() {
        let owner = AnyHeap::around(address);
        owner.collector().pacer.watch_malloc(true);
        trigger::hasten(owner);
    }
    Ok(())
}

/// A number that is not 0, and that the block at `address` keeps for life.
pub fn hash(address: Address) -> Result<u64, Errno> {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let fresh = || scrambled(MADE.fetch_add(1, Ordering::Relaxed) + 1);
    with_block(address, |block, attachments| attachments.hash(block, fresh))
}

/// Sets or removes the tag of the block at `address`.
pub fn set_tag(address: Address, tag: Option<Tag>) -> Result<(), Errno> {
    with_block(address, |block, attachments| attachments.set_tag(block, tag))
}

/// Makes a weak reference in the heap of `key`.
pub fn new_weak(key: Address, value: Address) -> Result<Address, Errno> {
    let targets = || {
        let (owner, key_block) = AnyHeap::find_start(key).filter(|(_, block)| block.page.kind() != Kind::Manual)?;
        let value_block = if value.is_null() { None } else { Some(owner.heap().directory.block_at(value)?) };
        Some((owner, [Some((key, key_block)), value_block.map(|block| (value, block))]))
    };
    let (owner, _) = targets().ok_or(Errno::INVALID)?;
    let allocate = |cache| trigger::allocate_in(owner, cache, Request::new(WEAK, Weak::SIZE), &[key, value]);
    let weak = owner.cache().and_then(allocate).ok_or(Errno::NO_MEMORY)?;
    let mut attachments = owner.attachments();
    // The allocation may have collected, and until now another thread could free either block.
    let (_, targets) = targets().ok_or(Errno::INVALID)?;
    attachments.link_weak(owner.heap().directory.hunk_at(weak).expect("a new block"), targets).map(|()| weak)
}

/// The key or the value of the weak reference at `address`.
pub fn weak_target(address: Address, role: Role) -> Result<Address, Errno> {
    AnyHeap::find_start(address)
        .and_then(|(_, block)| Weak::of(block))
        .map(|weak| weak.target(role))
        .ok_or(Errno::INVALID)
}
