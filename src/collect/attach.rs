//! Attaching a pin, a hash, a finalizer, a weak reference or a tag to a block of any heap.

use core::sync::atomic::{AtomicU64, Ordering};

use super::attached::Attachments;
use super::attached::finalizers::Finalizer;
use super::attached::tag::Tag;
use super::attached::weak::Targets;
use super::heaps::AnyHeap;
use super::trigger;
use crate::base::address::Address;
use crate::base::bits::scrambled;
use crate::base::errno::Errno;
use crate::heap::allocate::Request;
use crate::heap::cache::Cache;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::heap::store;
use crate::os::arch;
use crate::runtime::lock::Guard;
use crate::trace::types::WEAK;

/// A weak reference's block holds nothing, and is as small as any.
const WEAK_SIZE: usize = 1;

/// Runs `work` on the block that starts at `address`, and on its heap's attachments.
#[inline(always)]
fn with_block<T>(address: Address, work: impl FnOnce(Block, &mut Attachments) -> Result<T, Errno>) -> Result<T, Errno> {
    let owner = AnyHeap::around(address);
    let mut attachments = owner.attachments();
    work(block_starting_at(owner, address)?, &mut attachments)
}

#[inline(always)]
fn block_starting_at(owner: AnyHeap, address: Address) -> Result<Block, Errno> {
    match owner.heap().directory.hunk_at(address) {
        Some(block) if block.address() == address && block.is_live() => Ok(block),
        _ => Err(Errno::INVALID),
    }
}

#[inline(always)]
fn collectable_at(owner: AnyHeap, address: Address) -> Result<Block, Errno> {
    block_starting_at(owner, address).ok().filter(|block| block.page.kind() != Kind::Manual).ok_or(Errno::INVALID)
}

/// Has what the tables take count as allocated.
#[inline(always)]
fn count_addition(owner: AnyHeap, mut attachments: Guard<Attachments>) {
    let growth = attachments.count_addition();
    drop(attachments);
    growth.inspect(|&bytes| trigger::account(owner, bytes));
}

pub fn pin(address: Address) -> Result<(), Errno> {
    with_block(address, |block, attachments| attachments.pin(block))
}

pub fn unpin(address: Address) -> Result<(), Errno> {
    with_block(address, |block, attachments| attachments.unpin(block))
}

/// Sets or removes the finalizer of the block at `address`.
#[inline(always)]
pub fn set_finalizer(address: Address, finalizer: Option<Finalizer>) -> Result<(), Errno> {
    let owner = AnyHeap::around(address);
    let mut attachments = owner.attachments();
    attachments.finalizers.set(collectable_at(owner, address)?, finalizer)?;
    if finalizer.is_some() {
        owner.collector().pacer.count_malloc(true);
        let malloc_now = store::manual_bytes();
        let has_grown = core::mem::replace(&mut attachments.malloc_seen, malloc_now) < malloc_now;
        count_addition(owner, attachments);
        if has_grown {
            trigger::hasten(owner);
        }
    }
    Ok(())
}

/// A number that is not 0, and that the block at `address` keeps for life.
pub fn hash(address: Address) -> Result<u64, Errno> {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let fresh = || scrambled(MADE.fetch_add(1, Ordering::Relaxed) + 1);
    let owner = AnyHeap::around(address);
    let mut attachments = owner.attachments();
    let hash = attachments.hash(block_starting_at(owner, address)?, fresh)?;
    count_addition(owner, attachments);
    Ok(hash)
}

/// Sets or removes the tag of the block at `address`.
pub fn set_tag(address: Address, tag: Option<Tag>) -> Result<(), Errno> {
    with_block(address, |block, attachments| attachments.tags.set(block, tag))
}

/// Makes a weak reference in the heap of `key`.
#[inline(always)]
pub fn new_weak(key: Address, value: Address) -> Result<Address, Errno> {
    let owner = AnyHeap::around(key);
    let directory = &owner.heap().directory;
    let (cache, mut allocated) = (owner.cache().ok_or(Errno::NO_MEMORY)?, None);
    // An allocation that may collect cannot hold the lock. Without it another thread may free either block, so they are
    // checked again.
    loop {
        let mut attachments = owner.attachments();
        let key_block = collectable_at(owner, key)?;
        if !value.is_null() && directory.block_at(value).is_none() {
            return Err(Errno::INVALID);
        }
        if let Some(weak) = allocated.or_else(|| cache.bins.take_small(WEAK, WEAK_SIZE)) {
            attachments.weaks.link(directory, directory.hunk_at(weak).expect("a new block"), key_block, value)?;
            count_addition(owner, attachments);
            return Ok(weak);
        }
        drop(attachments);
        allocated = Some(allocate_weak(owner, cache, [key, value]).ok_or(Errno::NO_MEMORY)?);
    }
}

#[inline(never)]
fn allocate_weak(owner: AnyHeap, cache: &Cache, kept: [Address; 2]) -> Option<Address> {
    trigger::allocate_in(owner, cache, Request::new(WEAK, WEAK_SIZE), &kept)
}

/// What `pick` chooses of the key and the value of the weak reference at `address`.
#[inline(always)]
pub fn weak_target(address: Address, pick: impl FnOnce(Targets) -> Address) -> Result<Address, Errno> {
    let owner = AnyHeap::around(address);
    // The thread is not stopped under the guard, and afterwards the answer is in a register, where it keeps its block. A
    // trace callback may come here too, on any marking thread, and finds the lock free.
    let attachments =
        if owner.heap().is_tracing() { owner.collector().attachments.lock() } else { owner.attachments() };
    let block =
        owner.heap().directory.hunk_at(address).filter(|block| block.address() == address).ok_or(Errno::INVALID)?;
    match attachments.weaks.targets(block) {
        Some(targets) => Ok(arch::materialize(pick(targets))),
        None if block.is_live() && block.type_id() == WEAK => Ok(Address::NULL),
        None => Err(Errno::INVALID),
    }
}
