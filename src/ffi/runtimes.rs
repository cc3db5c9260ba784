//! What a language runtime asks of a heap: options, accounts, walks and events.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::ops::ControlFlow;

use super::heaps::{any, gc_heap};
use super::status;
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::collect::heaps::AnyHeap;
use crate::collect::listener::{self, Listener};
use crate::collect::{trigger, walk};
use crate::malloc::answer;

/// Sets an option of one heap, in place of what `gc_set_option` has set for all: `move`, `pause`, `collect_every`,
/// or for a private heap `collect_at_limit`. A bad name or value also gets one line on standard error. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_set_option(heap: *mut gc_heap, name: *const c_char, value: *const c_char) -> c_int {
    if name.is_null() || value.is_null() {
        return status(Err(Errno::INVALID));
    }
    // SAFETY: the caller passes strings.
    let (name, value) = unsafe { (CStr::from_ptr(name), CStr::from_ptr(value)) };
    status(any(heap).and_then(|owner| owner.set_option(name.to_bytes(), value.to_bytes())))
}

/// Says that memory outside the heap, which its blocks keep alive, has grown or shrunk. Growth brings the next
/// collection nearer, but this call makes none. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_account(heap: *mut gc_heap, bytes: isize) -> c_int {
    status(any(heap).map(|owner| trigger::account(owner, bytes)))
}

/// What `GC_STORE` in `hunkgc_inline.h` needs to know of a heap.
pub struct gc_barrier(());

/// Declares that from now on the program reports each pointer that it stores in a collectable block of this heap, by
/// `GC_STORE` or `gc_inline_written`. The option `pause` then relies on that in place of the kernel, so one that is left
/// out frees a live block: test with the option `check_barrier`. The result holds for the heap's life. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_barrier(heap: *mut gc_heap) -> *mut gc_barrier {
    answer(any(heap).and_then(AnyHeap::declare_barrier)).cast()
}

/// Receives a block of a walk, and returns 0 to go on. It may allocate and free, and must not leave by a jump.
pub type gc_block_fn = Option<unsafe extern "C" fn(block: *mut c_void, context: *mut c_void) -> c_int>;

/// Calls `each` for every allocated collectable block, garbage included, until it returns other than 0. Meanwhile the
/// heap is not collected, and nothing moves. From a root or trace callback it gives `EBUSY`. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_walk(heap: *mut gc_heap, each: gc_block_fn, context: *mut c_void) -> c_int {
    let (Ok(owner), Some(each)) = (any(heap), each) else { return status(Err(Errno::INVALID)) };
    // SAFETY: the program gave the function and its argument for this use.
    let goes_on = |block: Address| unsafe { each(block.as_ptr(), context) } == 0;
    status(walk::walk(owner, |block| if goes_on(block) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }))
}

/// What a listener is told. More may be added, so ignore the others.
#[repr(C)]
pub enum gc_event {
    /// The calling thread is about to collect.
    GC_EVENT_START,
    /// It has finished, or given up.
    GC_EVENT_END,
    /// That collection has made finalizers due.
    GC_EVENT_FINALIZERS_DUE,
}

/// Runs on the thread that collects, perhaps inside an allocation, while no thread is stopped. It may allocate, but its
/// calls collect nothing and run no finalizer. It must not leave by a jump.
pub type gc_listener_fn = Option<unsafe extern "C" fn(event: gc_event, context: *mut c_void)>;

/// Sets the heap's one listener, or with NULL removes it. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_set_listener(
    heap: *mut gc_heap,
    listener: gc_listener_fn,
    context: *mut c_void,
) -> c_int {
    type ByNumber = Option<unsafe extern "C" fn(c_uint, *mut c_void)>;
    // SAFETY: C passes an enumeration as an integer, and `listener::Event` has the same numbers.
    let function = unsafe { core::mem::transmute::<gc_listener_fn, ByNumber>(listener) };
    let listener = function.map(|function| Listener { function, context: Address::of(context) });
    status(any(heap).map(|owner| listener::set(owner, listener)))
}
