//! Blocks that begin with the address of their finalizer's closure, which a disclaim procedure calls.

use core::ffi::c_int;

use hunkgc::embed::{Address, WORD};

use super::allocate;
use crate::attached::finalizers::Function;
use crate::base::descriptors::Descriptor;
use crate::base::pointers::GC_register_displacement;
use crate::base::settings::Variable;
use crate::base::{kinds, lock};
use crate::collect::disclaim;
use crate::process::startup;

/// `struct GC_finalizer_closure`.
#[repr(C)]
struct Closure {
    function: Function,
    data: Address,
}

/// 0 until the kind is made.
static KIND: Variable<c_int> = Variable::new(0);

extern "C" fn finalize(block: Address) -> c_int {
    // SAFETY: the block's first word is null or its closure, which has survived with it.
    if let Some(closure) = unsafe { block.read::<*const Closure>().as_ref() } {
        (closure.function)(block + WORD, closure.data);
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn GC_init_finalized_malloc() {
    startup::GC_init();
    let _held = lock::hold();
    if KIND.get() == 0 {
        GC_register_displacement(WORD);
        let kind = kinds::add(Descriptor::NO_WORDS, true) as c_int;
        disclaim::GC_register_disclaim_proc(kind, Some(finalize), 1);
        KIND.set(kind);
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_finalized_malloc(size: usize, closure: *const Closure) -> Address {
    if KIND.get() == 0 {
        GC_init_finalized_malloc();
    }
    let block = allocate::of_kind(size.saturating_add(WORD), KIND.get());
    block.non_null().map_or(Address::NULL, |block| {
        // SAFETY: the block is new, and has this word before the client's part.
        unsafe { block.as_ptr::<*const Closure>().write(closure) };
        block + WORD
    })
}
