//! Attaching a pin, a finalizer or a weak reference to a block of any heap.

use super::attached::Attachments;
use super::attached::finalizers::Finalizer;
use super::attached::weak::{Role, Weak};
use super::heaps::AnyHeap;
use super::trigger;
use crate::base::address::Address;
use crate::base::errno::Errno;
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
    })
}

/// Makes a weak reference in the heap of `key`.
pub fn new_weak(key: Address, value: Address) -> Result<Address, Errno> {
    let targets = || {
        let (owner, key_block) = AnyHeap::find_start(key).filter(|(_, block)| block.page.kind() != Kind::Manual)?;
        let value_block = if value.is_null() { None } else { Some(owner.heap().directory.block_at(value)?) };
        Some((owner, [Some((key, key_block)), value_block.map(|block| (value, block))]))
    };
    let (owner, _) = targets().ok_or(Errno::INVALID)?;
    let weak = trigger::allocate(owner, WEAK, Weak::SIZE).ok_or(Errno::NO_MEMORY)?;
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
