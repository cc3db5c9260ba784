//! The global allocator: `malloc`'s own fast paths, and its slow paths behind a mark on the thread.

use core::alloc::{GlobalAlloc, Layout};

use crate::base::address::Address;
use crate::heap::page::class::ALIGNMENT;
use crate::heap::process::HEAP;
use crate::leaks::record::Allocator;
use crate::malloc::{allocate, free, realloc};
use crate::runtime::metadata::Metadata;
use crate::runtime::sharing::{Inside, serve};

/// The allocator, for a program's `#[global_allocator]`.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: hunkgc::Hunkgc = hunkgc::Hunkgc;
///
/// let squares: Vec<u64> = (0..1000).map(|number| number * number).collect();
/// assert!(hunkgc::stats().live_bytes >= size_of_val(&squares[..]));
/// ```
///
/// It serves any alignment, and returns null when memory runs out or the option `heap_limit` is reached. A double free,
/// or a free of anything but a block, ends the program with a message.
///
/// hunkgc's own tables are allocated through the global allocator too. So an allocator that wraps this one, say to count
/// bytes, must pass every request on, and must not hold a lock while it does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hunkgc;

// SAFETY: blocks and pieces of metadata are disjoint, have the size and the alignment asked for, and each goes back to
// where it came from. Nothing unwinds, since the slow paths are C's functions.
unsafe impl GlobalAlloc for Hunkgc {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        quickly(layout).map_or_else(|| new_block(layout.size(), layout.align()), Address::as_ptr)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let Some(block) = quickly(layout).map(Address::as_ptr::<u8>) else {
            return new_zeroed_block(layout.size(), layout.align());
        };
        // SAFETY: the block was just allocated, with at least this size.
        unsafe { block.write_bytes(0, layout.size()) };
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up a block of this layout.
        free::quickly_or(Address::of(block), || unsafe { free_block(block, layout.size(), layout.align()) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller passes a block of this layout, and a size that makes a layout too.
        unsafe { resize_block(block, layout.size(), layout.align(), size) }
    }
}

#[inline(always)]
fn quickly(layout: Layout) -> Option<Address> {
    match layout.align() {
        _ if Inside::now() => None,
        ..=ALIGNMENT => allocate::quickly(layout.size()),
        alignment => allocate::quickly_aligned(layout.size(), alignment),
    }
}

/// Puts together a layout that has come through a function of C's in parts.
fn layout(size: usize, alignment: usize) -> Layout {
    Layout::from_size_align(size, alignment).expect("the parts of a layout")
}

fn is_metadata(block: *mut u8) -> bool {
    Inside::now() && HEAP.directory.entry_at(Address::of(block)).is_none()
}

#[inline(never)]
extern "C" fn new_block(size: usize, alignment: usize) -> *mut u8 {
    if Inside::now() {
        // SAFETY: the size is not 0.
        return unsafe { Metadata.alloc(layout(size, alignment)) };
    }
    if alignment > ALIGNMENT {
        serve!(aligned_alloc(alignment, size));
        return allocate::aligned(size, Allocator::AlignedAlloc, alignment).cast();
    }
    serve!(malloc(size));
    allocate::malloc(size).cast()
}

#[inline(never)]
extern "C" fn new_zeroed_block(size: usize, alignment: usize) -> *mut u8 {
    if Inside::now() {
        // SAFETY: the size is not 0.
        return unsafe { Metadata.alloc_zeroed(layout(size, alignment)) };
    }
    if alignment <= ALIGNMENT {
        serve!(calloc(1usize, size));
        return allocate::calloc(size).cast();
    }
    let block = new_block(size, alignment);
    if !block.is_null() {
        // SAFETY: the block was just allocated, with at least this size.
        unsafe { block.write_bytes(0, size) };
    }
    block
}

/// # Safety
/// As for [`GlobalAlloc::dealloc`].
#[inline(never)]
unsafe extern "C" fn free_block(block: *mut u8, size: usize, alignment: usize) {
    if is_metadata(block) {
        // SAFETY: the caller gives up a piece of this layout.
        return unsafe { Metadata.dealloc(block, layout(size, alignment)) };
    }
    serve!(free(block));
    free::slowly(Address::of(block))
}

/// # Safety
/// As for [`GlobalAlloc::realloc`].
#[inline(never)]
unsafe extern "C" fn resize_block(block: *mut u8, old_size: usize, alignment: usize, size: usize) -> *mut u8 {
    if alignment <= ALIGNMENT && !Inside::now() {
        serve!(realloc(block, size));
        return realloc::realloc(Address::of(block), size).cast();
    }
    // SAFETY: the caller owns the old block, and the new one has the size that is copied.
    unsafe {
        let new = Hunkgc.alloc(layout(size, alignment));
        if !new.is_null() {
            new.copy_from_nonoverlapping(block, size.min(old_size));
            Hunkgc.dealloc(block, layout(old_size, alignment));
        }
        new
    }
}
