//! `GC_free` and `GC_realloc`. As in `libhunkgc`, anything but a live block gets a message and an abort.

use hunkgc::embed::{Address, Block, Busy, Call, HEAP, Kind, Span, checked, holding, memory};

use super::allocate::{self, GC_malloc, out_of_memory, padded};
use crate::attached::{guards, leaks};
use crate::base::kinds::{self, ATOMIC_UNCOLLECTABLE};
use crate::collect::free::release;
use crate::process::threads::in_heap;

/// Makes `block` hold `size` bytes where it is, if that suits it. All past them is zero, unless it is atomic.
fn resize_in_place(block: Block, size: usize) -> bool {
    let (start, kind) = (block.address(), block.page.kind());
    let is_uncollectable = kind == Kind::Manual || block.type_id() == ATOMIC_UNCOLLECTABLE;
    let (fits, clean_up_to) = if is_uncollectable {
        (size <= block.size() && size >= block.size() / 2, block.size())
    } else {
        let may_grow = block.page.is_large() && padded(size) > block.size();
        ((block.suits(padded(size)) || may_grow) && HEAP.resize_in_place(block, padded(size)), padded(size))
    };
    if fits && kind != Kind::Leaf {
        // SAFETY: the client owns the block, and has no use for these bytes.
        unsafe { memory::clear(Span::new(start + size, start + clean_up_to)) };
    }
    fits
}

fn relocate(old: Block, size: usize) -> Option<Address> {
    let (type_id, trailer) = (old.type_id(), kinds::trailer_size(old.type_id()));
    let needed = size.checked_add(trailer)?;
    let roomy = Some(old.successor(needed).size).filter(|&roomy| roomy < HEAP.limit() / 4).unwrap_or(needed);
    let address = allocate::any(type_id, roomy)?;
    // A collection must not find the contents in neither block.
    let _busy = Busy::enter();
    let new = HEAP.directory.hunk_at(address)?;
    // SAFETY: the client owns the one block, and does not have the other yet.
    unsafe {
        memory::copy(Span::new(old.span().end - trailer, old.span().end), new.span().end - trailer);
        HEAP.move_contents(old, address, if trailer == 0 { size } else { size.min(old.size() - trailer) });
    }
    release(old);
    Some(address)
}

/// Moves a block to the one that the client's out-of-memory function gives, if it does.
#[cold]
fn relocate_to_reserve(address: Address, size: usize) -> Address {
    let new = out_of_memory(size);
    if !new.is_null() {
        // SAFETY: the client owns both blocks, and has given one of this size.
        unsafe { memory::copy(Span::sized(address, size.min(checked(address, Call::Realloc).1.size())), new) };
        GC_free(address);
    }
    new
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_free(address: Address) {
    if !address.is_null() {
        holding(address, || in_heap(|| release(checked(address, Call::Free).1)));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn GC_realloc(address: Address, size: usize) -> Address {
    if address.is_null() {
        return GC_malloc(size);
    }
    let resize = || {
        let block = checked(address, Call::Realloc).1;
        if size == 0 {
            release(block);
            return Some(Address::NULL);
        }
        // The client has taken the guards for part of its data.
        guards::forget(block);
        if kinds::trailer_size(block.type_id()) == 0 && resize_in_place(block, size) {
            Some(address)
        } else {
            relocate(block, size)
        }
    };
    let resized = holding(address, || in_heap(resize));
    resized.inspect(|&block| leaks::note(block, size)).unwrap_or_else(|| relocate_to_reserve(address, size))
}
