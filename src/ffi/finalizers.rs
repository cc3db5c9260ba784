//! Finalizers and weak references.

use core::ffi::{c_int, c_void};

use super::{pointer, status};
use crate::collect::finalize::{self, Finalizer};
use crate::collect::{AnyHeap, weak};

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
    status(finalize::set(block as usize, finalizer.map(|function| Finalizer { function, context: context as usize })))
}

/// Runs the finalizers of the process heap that are due. Returns how many ran.
#[unsafe(no_mangle)]
pub extern "C" fn gc_run_finalizers() -> usize {
    finalize::run_due(AnyHeap::Process)
}

/// Makes a weak reference to the collectable block `key`. `value`, which is NULL or in the same heap, lives only as
/// long as the key does.
#[unsafe(no_mangle)]
pub extern "C" fn gc_weak_new(key: *mut c_void, value: *mut c_void) -> *mut gc_weak {
    pointer(weak::new(key as usize, value as usize)).cast()
}

/// The key, or NULL once it has died.
#[unsafe(no_mangle)]
pub extern "C" fn gc_weak_key(weak: *const gc_weak) -> *mut c_void {
    pointer(weak::target(weak as usize, weak::KEY))
}

/// The value, or NULL once the key has died.
#[unsafe(no_mangle)]
pub extern "C" fn gc_weak_value(weak: *const gc_weak) -> *mut c_void {
    pointer(weak::target(weak as usize, weak::VALUE))
}
