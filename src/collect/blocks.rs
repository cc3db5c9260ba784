//! `free` and `realloc` of any block in any heap, with what is attached to it.

use super::private::PrivateHeap;
use super::{AnyHeap, policy, slots};
use crate::heap::alloc::Order;
use crate::heap::block::Block;
use crate::heap::class::Class;
use crate::heap::directory::Directory;
use crate::heap::fault::{self, Call};
use crate::heap::kind::{Kind, TypeId};
use crate::heap::process::{self, HEAP};
use crate::os::arch::holding;
use crate::os::local::Busy;
use crate::os::sanitizer;
use crate::os::sys::Errno;
use crate::trace::types::WEAK;

/// The live block that starts at `address`. Anything else ends the program.
#[inline(always)]
fn checked(address: usize, call: Call) -> (AnyHeap, Block) {
    AnyHeap::find_start(address).unwrap_or_else(|| fault::not_a_block(AnyHeap::around(address).heap(), address, call))
}

/// Allocates a manual block.
#[inline(always)]
pub fn allocate_manual(order: Order) -> Option<usize> {
    let cache = process::cache()?;
    let nearby = Class::of(order.size).filter(|_| order.is_plain());
    nearby.and_then(|class| cache.allocate_nearby(TypeId::MANUAL, class)).or_else(|| HEAP.allocate(cache, order))
}

/// The common case of [`checked`], in few enough steps to need no stack frame.
#[inline(always)]
fn hunk_at(address: usize) -> Option<(AnyHeap, Block)> {
    match HEAP.directory.entry_at(address) {
        Some(entry) => Some((AnyHeap::Process, Directory::block_starting_at(entry, address)?)),
        None => private_hunk_at(address).map(|(private, block)| (AnyHeap::Private(private), block)),
    }
}

#[inline(always)]
fn private_hunk_at(address: usize) -> Option<(&'static PrivateHeap, Block)> {
    let private = slots::around(address)?;
    Some((private, Directory::block_starting_at(private.heap.directory.entry_at(address)?, address)?))
}

#[inline(always)]
pub fn free(address: usize) {
    let Some(entry) = HEAP.directory.entry_at(address) else { return free_private(address) };
    match Directory::hunk_starting_at(entry, address) {
        Some(block) if entry.kind() == Kind::Manual && !entry.is_watched() && !process::owns(entry) => holding(
            address,
            #[inline(always)]
            || HEAP.free_remotely(block),
        ),
        _ => free_any(address),
    }
}

#[inline(never)]
fn free_private(address: usize) {
    match private_hunk_at(address) {
        Some((private, block)) if !block.page.is_watched() => private.heap.free_private(block),
        _ => free_any(address),
    }
}

#[inline(never)]
fn free_any(address: usize) {
    let (owner, block) = checked(address, Call::Free);
    holding(address, || release(owner, block))
}

#[inline(always)]
fn release(owner: AnyHeap, block: Block) {
    if block.page.is_watched() {
        forget_attachments(owner, block);
    }
    match owner {
        AnyHeap::Process => HEAP.free(block, process::cache_to_free(|| block.page.cache())),
        AnyHeap::Private(private) => private.heap.free(block, None),
    }
}

#[cold]
fn forget_attachments(owner: AnyHeap, block: Block) {
    owner.attachments().forget(block.address());
    if block.page.kind() != Kind::Manual {
        sanitizer::poison(block.span());
    }
}

/// Moves a hunk of the calling thread's, which has `usable` bytes and nothing attached, if a new one is nearby.
#[inline(always)]
pub fn move_own_hunk(address: usize, usable: usize, size: usize) -> Option<usize> {
    let new = process::cache()?.allocate_nearby(TypeId::MANUAL, Class::of(size)?)?;
    // SAFETY: the caller owns both blocks.
    unsafe { crate::os::memory::copy(address..address + size.min(usable), new) };
    process::bins().put(address).finish(|page, chore| HEAP.attend(page, chore), || free(address));
    Some(new)
}

/// Resizes the block at `address` to `size`, which is not 0, keeping its type, heap and road.
#[inline(always)]
pub fn resize(address: usize, size: usize) -> Result<usize, Errno> {
    match hunk_at(address) {
        Some((_, block)) if !block.page.kind().is_zeroed() && block.suits(size) => Ok(address),
        _ => resize_any(address, size),
    }
}

#[inline(never)]
fn resize_any(address: usize, size: usize) -> Result<usize, Errno> {
    let (owner, block) = checked(address, Call::Realloc);
    holding(address, || {
        let stays = block.suits(size) && block.type_id() != WEAK && owner.heap().resize_in_place(block, size);
        if stays { Ok(address) } else { grow_or_move(owner, block, size) }
    })
}

/// Checks and frees the block at `address`, for a `realloc` to size 0.
pub fn resize_to_nothing(address: usize) {
    checked(address, Call::Realloc);
    free(address);
}

#[inline(always)]
fn grow_or_move(owner: AnyHeap, block: Block, size: usize) -> Result<usize, Errno> {
    if block.type_id() == WEAK {
        return Err(Errno::INVALID);
    }
    let (heap, shrinks) = (owner.heap(), size <= block.size());
    if !shrinks && block.page.is_large() && heap.resize_in_place(block, size) {
        return Ok(block.address());
    }
    match relocate(owner, block, size) {
        Err(_) if shrinks && heap.resize_in_place(block, size) => Ok(block.address()),
        outcome => outcome,
    }
}

#[inline(always)]
fn relocate(owner: AnyHeap, old: Block, size: usize) -> Result<usize, Errno> {
    let is_watched = old.page.is_watched();
    if is_watched && owner.attachments().get(old.address()).is_some_and(|attachment| attachment.is_pinned()) {
        return Err(Errno::BUSY);
    }
    let roomy = old.successor(size);
    let new = allocate_like(owner, old, roomy);
    let new = new
        .or_else(|| (roomy.size > size).then(|| allocate_like(owner, old, Order { size, ..roomy }))?)
        .ok_or(Errno::NO_MEMORY)?;
    // A trace must not find the contents in neither block, or half a block that its type says is whole.
    let _busy = (old.page.kind() != Kind::Manual || old.page.is_large() || is_watched).then(Busy::enter);
    if is_watched {
        move_with_attachments(owner, old, new, size)?;
    } else {
        owner.heap().move_contents(old, new, size);
    }
    release(owner, old);
    Ok(new)
}

#[inline(always)]
fn allocate_like(owner: AnyHeap, old: Block, order: Order) -> Option<usize> {
    let cache = match owner {
        _ if order.type_id == TypeId::MANUAL => return allocate_manual(order),
        AnyHeap::Process => return policy::allocate(owner, order.type_id, order.size),
        AnyHeap::Private(_) => old.page.cache()?,
    };
    let nearby = Class::of(order.size).and_then(|class| cache.allocate_nearby(order.type_id, class));
    nearby.or_else(|| policy::allocate_in(owner, cache, order))
}

/// The lock covers both moves, or the child of a `fork` could run the finalizer on a block that has no contents.
#[cold]
fn move_with_attachments(owner: AnyHeap, old: Block, new: usize, size: usize) -> Result<(), Errno> {
    let new = owner.heap().directory.hunk_at(new).expect("a new block");
    let mut attachments = owner.attachments();
    let prepared = attachments.prepare_to_follow().map(|()| {
        owner.heap().move_contents(old, new.address(), size);
        attachments.follow(old.address(), new);
    });
    drop(attachments);
    prepared.inspect_err(|_| release(owner, new))
}
