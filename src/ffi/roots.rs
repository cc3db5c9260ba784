//! Roots, visits and types.

use core::ffi::{CStr, c_char, c_int, c_void};

use super::blocks::gc_type;
use super::{number, status};
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::roots;
use crate::roots::registered::{self, Callback};
use crate::roots::stacks::bounds;
use crate::trace::types::{self, CountField, Type};
use crate::trace::{Marker, Reference};

/// What a callback passes to the `gc_visit` functions.
pub struct gc_visitor(());

/// Visits roots. It runs while the heap is stopped, any number of times and on any thread, and must visit the same
/// references each time. It must not lock, and may call only the `gc_visit` functions, `gc_size`, `gc_base`,
/// `gc_type_of` and `gc_heap_base`.
pub type gc_roots_fn = Option<unsafe extern "C" fn(visitor: *mut gc_visitor, context: *mut c_void)>;

/// Visits the references in a block, under the rules of `gc_roots_fn`, on several threads at once. `context` is the
/// private heap's, or NULL. In the process heap the block may be all zero, or partly written.
pub type gc_trace_fn = Option<unsafe extern "C" fn(visitor: *mut gc_visitor, block: *mut c_void, context: *mut c_void)>;

/// An audit expects at most one reference to a block of this type.
pub const GC_TYPE_UNIQUE: u32 = 1;

/// Describes a type.
#[repr(C)]
pub struct gc_type_info {
    /// Shown in reports.
    pub name: *const c_char,
    /// Visits a block's references. If it is NULL, `pointer_words` says where they are.
    pub trace: gc_trace_fn,
    /// Bit i is set if word i holds a pointer. Bit 63 stands for all later words too.
    pub pointer_words: u64,
    /// Where a block's reference count is.
    pub count_offset: u32,
    /// The count's size: 0 for none, 1, 2, 4 or 8.
    pub count_size: u32,
    pub flags: u32,
}

pub(super) fn callback(function: gc_roots_fn, context: *mut c_void) -> Option<Callback> {
    // SAFETY: the two types differ only in what their pointers point to.
    let function = unsafe { core::mem::transmute::<gc_roots_fn, Option<registered::RootsFn>>(function) }?;
    Some(Callback { function, context: Address::of(context) })
}

/// # Safety
/// `visitor` must be what the running callback was given.
#[inline(always)]
unsafe fn marker<'a>(visitor: *mut gc_visitor) -> &'a mut Marker<'a> {
    // SAFETY: callbacks are given a marker that does nothing else until they return.
    unsafe { &mut *visitor.cast() }
}

/// Makes a range of memory a conservative root of the process heap. Additions with the same start nest.
#[unsafe(no_mangle)]
pub extern "C" fn gc_add_roots(start: *const c_void, size: usize) -> c_int {
    let end =
        Address::of(start).checked_add(size).filter(|end| end.get() <= 1 << 48 && (!start.is_null() || size == 0));
    status(end.ok_or(Errno::INVALID).and_then(|end| registered::add_range(Span::new(Address::of(start), end))))
}

/// Undoes one `gc_add_roots` with this start.
#[unsafe(no_mangle)]
pub extern "C" fn gc_remove_roots(start: *const c_void) -> c_int {
    status(registered::remove_range(Address::of(start)))
}

/// Names the stack of the coroutine that the calling thread is about to switch to, or has just switched to. While the
/// thread is on it, nothing beyond its end is scanned. A size of 0 names none.
#[unsafe(no_mangle)]
pub extern "C" fn gc_set_stack(start: *const c_void, size: usize) {
    bounds::name_stack(Span::new(Address::of(start), Address::of(start).saturating_add(size)))
}

/// Has `roots` called whenever the process heap is traced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_add_root_callback(roots: gc_roots_fn, context: *mut c_void) -> c_int {
    status(callback(roots, context).ok_or(Errno::INVALID).and_then(registered::add_callback))
}

/// Undoes one `gc_add_root_callback` with the same arguments.
#[unsafe(no_mangle)]
pub extern "C" fn gc_remove_root_callback(roots: gc_roots_fn, context: *mut c_void) -> c_int {
    status(callback(roots, context).ok_or(Errno::INVALID).and_then(registered::remove_callback))
}

/// Keeps the block that `pointer` points into, and returns the pointer to store back. Any other value comes back
/// unchanged. For a tagged, boxed or offset reference: decode, visit, encode. A pointer just past the end of a block
/// is one to the next: visit the start, and add the offset again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_visit(visitor: *mut gc_visitor, pointer: *mut c_void) -> *mut c_void {
    // SAFETY: the caller is a callback.
    unsafe { marker(visitor) }.visit(Address::of(pointer), Reference::Exact).as_ptr()
}

/// Like `gc_visit`, but does not keep the block, and returns NULL once it has died.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_visit_weak(visitor: *mut gc_visitor, pointer: *mut c_void) -> *mut c_void {
    // SAFETY: the caller is a callback.
    unsafe { marker(visitor) }.visit_weak(Address::of(pointer)).as_ptr()
}

/// Keeps, in place, every block that an aligned word of the range points into.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_visit_range(visitor: *mut gc_visitor, start: *const c_void, size: usize) {
    let start = Address::of(start);
    // SAFETY: the caller is a callback.
    unsafe { marker(visitor) }.visit_range(Span::new(start, start.saturating_add(size)))
}

/// Does `gc_visit_range` for the stack and the registers of the thread that asked for the collection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_visit_stack(visitor: *mut gc_visitor) {
    // SAFETY: the caller is a callback.
    roots::visit_own_stack(unsafe { marker(visitor) })
}

/// Registers a type for every heap, copying `info` and its name. Returns 0 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_type_register(info: *const gc_type_info) -> gc_type {
    // SAFETY: the caller passes NULL or a description, whose name is NULL or a string. The two types of callback differ
    // only in what their pointers point to.
    let register = || unsafe {
        let is_valid =
            |info: &&gc_type_info| info.flags & !GC_TYPE_UNIQUE == 0 && [0, 1, 2, 4, 8].contains(&info.count_size);
        let info = info.as_ref().filter(is_valid).ok_or(Errno::INVALID)?;
        let name = info.name.as_ref().map_or(c"unnamed", |name| CStr::from_ptr(name));
        let name = fallible::try_copy(name.to_bytes()).ok_or(Errno::NO_MEMORY)?;
        let new = Type {
            trace: core::mem::transmute::<gc_trace_fn, Option<types::TraceFn>>(info.trace),
            pointer_words: info.pointer_words,
            count: CountField { offset: info.count_offset, size: info.count_size },
            is_unique: info.flags & GC_TYPE_UNIQUE != 0,
            name: Some(name.into()),
        };
        types::register(new).map(|type_id| type_id.0.into()).ok_or(Errno::NO_MEMORY)
    };
    number(register())
}
