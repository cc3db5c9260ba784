//! Resizing any block of any heap. It keeps its type, its heap, its road and all that is attached to it.

use super::free::{self, checked, release};
use super::{Answer, allocate, answer, own_bins, query, recorded};
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::collect::heaps::AnyHeap;
use crate::collect::trigger;
use crate::heap::allocate::Request;
use crate::heap::fault::Call;
use crate::heap::page::block::Block;
use crate::heap::page::class::Class;
use crate::heap::page::kind::{Kind, TypeId};
use crate::heap::{process, resize};
use crate::leaks::record::{self, sampler};
use crate::os::arch::holding;
use crate::os::kernel::memory;
use crate::runtime::thread::Busy;
use crate::trace::types::WEAK;

/// Resizes the block at `address`, which is not null. With size 0 it is freed.
#[inline(always)]
pub fn realloc(address: Address, size: usize) -> Answer {
    #[inline(never)]
    unsafe extern "C" fn by_moving(address: Address, size: usize, usable: usize) -> Answer {
        // SAFETY: the caller has checked the hunk.
        unsafe { move_own_hunk(address, usable, size) }.map_or_else(|| without_record(address, size), Address::as_ptr)
    }
    #[inline(never)]
    extern "C" fn without_record(address: Address, size: usize) -> Answer {
        answer(unrecorded(address, size))
    }
    #[inline(always)]
    unsafe fn own_hunk(address: Address, size: usize, usable: usize) -> Answer {
        // SAFETY: the caller has checked the hunk.
        if resize::suits(usable, size) { address.as_ptr() } else { unsafe { by_moving(address, size, usable) } }
    }
    // Inlined, it would cost the fast path a register.
    #[inline(never)]
    unsafe extern "C" fn counted(address: Address, size: usize, usable: usize) -> Answer {
        // SAFETY: the caller has checked the hunk.
        let resize = |()| unsafe { own_hunk(address, size, usable) };
        sampler::pass(size, || Some(())).map_or_else(|| slowly(address, size), resize)
    }
    // SAFETY: only a live hunk of this thread's, with nothing attached, has a size in its bins.
    unsafe {
        match own_bins().size_of(address) {
            Some(usable) if size != 0 && record::is_idle() => own_hunk(address, size, usable),
            Some(usable) if size != 0 => counted(address, size, usable),
            _ => slowly(address, size),
        }
    }
}

#[inline(never)]
extern "C" fn slowly(address: Address, size: usize) -> Answer {
    match size {
        0 => to_nothing(address),
        _ if !record::is_idle() => recorded::resize(address, size),
        _ => answer(unrecorded(address, size)),
    }
}

/// Moves a hunk of the calling thread's, which has `usable` bytes and nothing attached, if a new one is nearby.
///
/// # Safety
/// The address must be that of such a hunk.
#[inline(always)]
unsafe fn move_own_hunk(address: Address, usable: usize, size: usize) -> Option<Address> {
    let new = process::cache()?.allocate_nearby(TypeId::MANUAL, Class::of_manual(size)?)?;
    // SAFETY: the caller owns both blocks.
    unsafe { memory::copy(Span::sized(address, size.min(usable)), new) };
    free::free(address);
    Some(new)
}

/// Resizes the block at `address` to `size`, which is not 0, and makes no record.
#[inline(always)]
pub(super) fn unrecorded(address: Address, size: usize) -> Result<Address, Errno> {
    match query::hunk_at(address) {
        Some(block) if !block.page.kind().is_zeroed() && !block.page.has_attachments() && block.suits(size) => {
            Ok(address)
        }
        _ => resize_any(address, size),
    }
}

#[inline(never)]
fn resize_any(address: Address, size: usize) -> Result<Address, Errno> {
    let (owner, block) = checked(address, Call::Realloc);
    holding(address, || {
        if block.page.has_attachments() {
            // What was padding may become part of the block.
            owner.attachments().unpad(block);
        }
        let stays = block.suits(size) && block.type_id() != WEAK && fit_in_place(owner, block, size);
        if stays { Ok(address) } else { grow_or_move(owner, block, size) }
    })
}

/// Resizes a block to a `size` that it has room for. A large one may lose its last pages, so nothing may name those.
#[inline(always)]
fn fit_in_place(owner: AnyHeap, block: Block, size: usize) -> bool {
    if block.page.is_large() {
        // For a block with a trace callback, a card there may stand for the whole.
        owner.collector().barrier.note(Span::sized(block.address(), 1));
        if block.page.has_attachments() {
            owner.attachments().weaks.cut_values(&owner.heap().directory, block, size);
        }
    }
    owner.heap().resize_in_place(block, size)
}

#[inline(never)]
extern "C" fn to_nothing(address: Address) -> Answer {
    checked(address, Call::Realloc);
    free::free(address);
    core::ptr::null_mut()
}

#[inline(always)]
fn grow_or_move(owner: AnyHeap, block: Block, size: usize) -> Result<Address, Errno> {
    if block.type_id() == WEAK {
        return Err(Errno::INVALID);
    }
    let (heap, shrinks) = (owner.heap(), size <= block.size());
    if !shrinks && block.page.is_large() && heap.resize_in_place(block, size) {
        return Ok(block.address());
    }
    match relocate(owner, block, size) {
        Err(_) if shrinks && fit_in_place(owner, block, size) => Ok(block.address()),
        Err(Errno::NO_MEMORY) if !block.page.has_attachments() => {
            heap.grow_by_moving(block, size).ok_or(Errno::NO_MEMORY)
        }
        outcome => outcome,
    }
}

#[inline(always)]
fn relocate(owner: AnyHeap, old: Block, size: usize) -> Result<Address, Errno> {
    let has_attachments = old.page.has_attachments();
    if has_attachments && owner.attachments().is_pinned(old) {
        return Err(Errno::BUSY);
    }
    let roomy = old.successor(size);
    let new = allocate_like(owner, old, roomy);
    let new = new
        .or_else(|| (roomy.size > size).then(|| allocate_like(owner, old, Request { size, ..roomy }))?)
        .ok_or(Errno::NO_MEMORY)?;
    // A trace must not find the contents in neither block, or half a block that its type says is whole.
    let _busy = (old.page.kind() != Kind::Manual || old.page.is_large() || has_attachments).then(Busy::enter);
    if has_attachments {
        move_with_attachments(owner, old, new, size)?;
    } else {
        // SAFETY: the caller owns the old block, and the new one was just made for this size.
        unsafe { owner.heap().move_contents(old, new, size) };
    }
    if old.page.kind().is_zeroed() {
        owner.collector().barrier.note(Span::sized(new, size.min(old.size())));
    }
    release(owner, old);
    Ok(new)
}

#[inline(always)]
fn allocate_like(owner: AnyHeap, old: Block, request: Request) -> Option<Address> {
    let cache = match owner {
        _ if request.type_id == TypeId::MANUAL => {
            let growing = || owner.heap().allocate(process::cache()?, Request { is_growing: true, ..request });
            return (request.size > old.size()).then(growing).flatten().or_else(|| allocate::manual(request));
        }
        AnyHeap::Process => process::cache()?,
        AnyHeap::Private(_) => old.page.cache()?,
    };
    trigger::allocate_in(owner, cache, request, &[old.address()])
}

/// The lock covers both moves, or the child of a `fork` could run the finalizer on a block that has no contents.
#[cold]
fn move_with_attachments(owner: AnyHeap, old: Block, new: Address, size: usize) -> Result<(), Errno> {
    let new = owner.heap().directory.hunk_at(new).expect("a new block");
    let mut attachments = owner.attachments();
    let prepared = attachments.follow(&owner.heap().directory, old, new).map(|()| {
        // SAFETY: the caller owns the old block, and the new one was just made for this size.
        unsafe { owner.heap().move_contents(old, new.address(), size) };
    });
    drop(attachments);
    prepared.inspect_err(|_| release(owner, new))
}
