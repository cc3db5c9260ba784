//! C++'s `new` and `delete`: the paths of `malloc` and `free`, unless the program has functions of its own to be called.

use super::{Answer, allocate, free, recorded, sampled};
use crate::base::address::Address;
use crate::leaks::record::{self, Allocator, Family};
use crate::os::cpp::replacements::{self, Route};
use crate::os::cpp::runtime::Runtime;
use crate::os::cpp::{ALIGNED, Function, NOTHROW, Operator};
use crate::os::unwind::call_with_frame;
use crate::os::unwind::walk::Frame;

#[inline(always)]
pub fn new(size: usize, alignment: usize, operator: Operator) -> Answer {
    if !replacements::is_direct(operator) {
        core::hint::cold_path();
        return forward_new(size, alignment, operator);
    }
    let address =
        if operator.has(ALIGNED) { allocate::quickly_aligned(size, alignment) } else { allocate::quickly(size) };
    address.map_or_else(|| slowly(size, alignment, operator), Address::as_ptr)
}

#[inline(never)]
extern "C" fn slowly(size: usize, alignment: usize, operator: Operator) -> Answer {
    // Inlined, its variables would keep the call of `in_full` from being a jump.
    #[inline(never)]
    extern "C" fn from_heap(size: usize, alignment: usize) -> Address {
        allocate::manual(Allocator::New.request(size, alignment)).unwrap_or(Address::NULL)
    }
    if !record::is_idle() {
        return sampled::nearby(size, Allocator::New, alignment).unwrap_or_else(|| in_full(size, alignment, operator));
    }
    let address = if alignment.is_power_of_two() { from_heap(size, alignment) } else { Address::NULL };
    address.non_null().map_or_else(|| in_full(size, alignment, operator), Address::as_ptr)
}

/// Jumps to the program's operator, unless its exception would have to be caught.
#[inline(never)]
extern "C" fn forward_new(size: usize, alignment: usize, operator: Operator) -> Answer {
    match replacements::route(operator) {
        Route::Operator(callee, function) if callee.has(NOTHROW) == operator.has(NOTHROW) => {
            let [a, b, c] = callee.arguments(size, 0, alignment);
            // SAFETY: these are the operator's arguments.
            unsafe { function(a, b, c) as Answer }
        }
        _ => in_full(size, alignment, operator),
    }
}

/// All that the standard asks of `new`, for the caller.
#[unsafe(naked)]
extern "C" fn in_full(size: usize, alignment: usize, operator: Operator) -> Answer {
    call_with_frame!(in_full_for)
}

/// Exceptions pass through here: see [`crate::os::cpp::runtime`].
extern "C" fn in_full_for(size: usize, alignment: usize, operator: Operator, frame: Frame) -> Answer {
    let runtime = || Runtime::of(frame.return_address());
    // SAFETY: it is given an operator with its arguments, or a handler, which takes none.
    let call = |function: Function, [a, b, c]: [usize; 3]| unsafe {
        if operator.has(NOTHROW) { runtime().catching(function, [a, b, c]) } else { Some(function(a, b, c)) }
    };
    let allocator = match replacements::route(operator) {
        Route::Operator(callee, function) => {
            return call(function, callee.arguments(size, 0, alignment)).unwrap_or(0) as Answer;
        }
        Route::Allocator(function) => Some(function),
        Route::Direct => None,
    };
    while alignment.is_power_of_two() {
        let block = attempt(size.max(1), alignment, operator, allocator, frame);
        if !block.is_null() {
            return block;
        }
        if runtime().new_handler().and_then(|handler| call(handler, [0; 3])).is_none() {
            break;
        }
    }
    if operator.has(NOTHROW) { core::ptr::null_mut() } else { runtime().throw_bad_alloc(size) }
}

/// Asks the program's `allocator` for a block, or else the heap.
#[inline(always)]
fn attempt(size: usize, alignment: usize, operator: Operator, allocator: Option<Function>, frame: Frame) -> Answer {
    let Some(function) = allocator else {
        return recorded::allocate_for(size, Allocator::of(operator), alignment, frame);
    };
    let arguments = match operator.has(ALIGNED) {
        true => size.checked_next_multiple_of(alignment).map(|size| [alignment, size]),
        false => Some([size, 0]),
    };
    // SAFETY: these are the arguments of `aligned_alloc`, or of `malloc`.
    arguments.map_or(0, |[a, b]| unsafe { function(a, b, 0) }) as Answer
}

#[inline(always)]
pub fn delete(address: Address, size: usize, alignment: usize, operator: Operator) {
    #[inline(never)]
    extern "C" fn slowly(address: Address, operator: Operator) {
        if record::is_idle() { free::slowly(address) } else { recorded::release(address, Family::of(operator)) }
    }
    if !replacements::is_direct(operator) {
        core::hint::cold_path();
        return forward_delete(address, size, alignment, operator);
    }
    free::quickly_or(address, || slowly(address, operator))
}

#[inline(never)]
extern "C" fn forward_delete(address: Address, size: usize, alignment: usize, operator: Operator) {
    let (function, [a, b, c]) = match replacements::route(operator) {
        Route::Operator(callee, function) => (function, callee.arguments(address.get(), size, alignment)),
        Route::Allocator(function) => (function, [address.get(), 0, 0]),
        Route::Direct => return recorded::release(address, Family::of(operator)),
    };
    // SAFETY: these are the arguments of the operator, or of `free`.
    unsafe { function(a, b, c) };
}
