//! Blocks that carry their descriptor, in their last words. Until it is written it is 0, which means no pointers.

use hunkgc::embed::{Address, Request, TypeId};

use super::allocate::{collectable, out_of_memory};
use crate::Word;
use crate::attached::leaks;
use crate::base::descriptors::Descriptor;
use crate::base::kinds::{DESCRIBED, DESCRIBED_ARRAY};
use crate::base::pointers::GC_size;

fn with_trailer<const N: usize>(type_id: TypeId, size: usize, trailer: [Word; N]) -> Address {
    let Some(start) = collectable(Request::new(type_id, size.saturating_add(size_of_val(&trailer)))) else {
        return out_of_memory(size);
    };
    // SAFETY: the block is new, and has this room beyond its size.
    unsafe { (start + GC_size(start)).as_ptr::<[Word; N]>().sub(1).write(trailer) };
    leaks::note(start, size);
    start
}

#[unsafe(no_mangle)]
extern "C" fn GC_malloc_explicitly_typed(size: usize, descriptor: Descriptor) -> Address {
    with_trailer(DESCRIBED, size, [descriptor.0])
}

#[unsafe(no_mangle)]
extern "C" fn GC_malloc_explicitly_typed_ignore_off_page(size: usize, descriptor: Descriptor) -> Address {
    GC_malloc_explicitly_typed(size, descriptor)
}

#[unsafe(no_mangle)]
extern "C" fn GC_calloc_explicitly_typed(count: usize, size: usize, descriptor: Descriptor) -> Address {
    with_trailer(DESCRIBED_ARRAY, count.saturating_mul(size), [size, count, descriptor.0])
}
