//! Finalizers and weak references.

use core::ffi::{c_int, c_void};

use super::heaps::{gc_heap, handle};
use super::{number, status};
use crate::base::address::Address;
use crate::collect::attached::finalizers::Finalizer;
use crate::collect::heaps::Handle;
use crate::collect::{attach, finalize};
use crate::malloc::answer;

/// Runs once after its block has died, with all that the block refers to intact. It may allocate, collect, resurrect
/// the block or set a new finalizer.
pub type gc_finalizer_fn = Option<unsafe extern "C" fn(block: *mut c_void, context: *mut c_void)>;

/// A weak reference: itself a collectable block, in its key's heap.
pub struct gc_weak(());

/// Sets the finalizer of a collectable block, or with NULL removes it. `context` is not traced. Finalizers run on the
/// calling thread at the end of an explicit collect, pack, safepoint or leave, and in `gc_run_finalizers`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_set_finalizer(
    block: *mut c_void,
    finalizer: gc_finalizer_fn,
    context: *mut c_void,
) -> c_int {
    status(attach::set_finalizer(
        Address::of(block),
        finalizer.map(|function| Finalizer { function, context: Address::of(context) }),
    ))
}

/// Runs the finalizers of the process heap that are due. Returns how many ran.
#[unsafe(no_mangle)]
pub extern "C" fn gc_run_finalizers() -> usize {
    finalize::run_due(Handle::Process)
}

/// Runs every finalizer that is left, also of blocks that are still reachable, as at shutdown. Returns how many ran.
/// `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_finalize_all(heap: *mut gc_heap) -> usize {
    number(handle(heap).map(finalize::run_all))
}

/// Makes a weak reference to the collectable block `key`. `value`, which is NULL or in the same heap, lives only as
/// long as the key does.
#[unsafe(no_mangle)]
pub extern "C" fn gc_weak_new(key: *mut c_void, value: *mut c_void) -> *mut gc_weak {
    answer(attach::new_weak(Address::of(key), Address::of(value))).cast()
}

/// The key, or NULL once it has died.
#[unsafe(no_mangle)]
pub extern "C" fn gc_weak_key(weak: *const gc_weak) -> *mut c_void {
    answer(attach::weak_target(Address::of(weak), |targets| targets.key))
}

/// The value, or NULL once the key has died.
#[unsafe(no_mangle)]
pub extern "C" fn gc_weak_value(weak: *const gc_weak) -> *mut c_void {
    answer(attach::weak_target(Address::of(weak), |targets| targets.value))
}
