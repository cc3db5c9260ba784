//! The registers of a function's caller, recovered by the compiler's own unwinder.
//!
//! The frames of `exit` or of a check lie where the program's dead frames were, and their unused slots still hold its
//! pointers. Skipping them must not lose the registers that they saved for their caller.

use core::ffi::{c_int, c_void};

use super::epilogue;
use super::native::PRESERVED;
use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::os::arch::weak_symbol;
use crate::os::kernel::auxiliary;
use crate::os::libc::internals::HAS_UNWIND_TABLES;
use crate::os::libc::{exit, images};

// The unwinder only passes its argument on.
#[allow(improper_ctypes)]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        each: extern "C" fn(*mut c_void, &mut &mut dyn FnMut(Frame) -> bool) -> c_int,
        argument: &mut &mut dyn FnMut(Frame) -> bool,
    ) -> c_int;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> Address;
    fn _Unwind_GetCFA(frame: *mut c_void) -> Address;
    fn _Unwind_GetGR(frame: *mut c_void, register: c_int) -> usize;
}

/// A function at the moment of its call.
#[repr(C)]
pub struct Caller {
    function: Address,
    pub stack_pointer: Address,
    registers: [usize; PRESERVED.len()],
}

/// A frame, while the unwinder is at it.
#[derive(Clone, Copy)]
struct Frame(*mut c_void);

impl Frame {
    fn function(self) -> Address {
        // SAFETY: the unwinder is at this frame.
        unsafe { _Unwind_GetRegionStart(self.0) }
    }

    fn stack_pointer(self) -> Address {
        // SAFETY: as above.
        unsafe { _Unwind_GetCFA(self.0) }
    }
}

/// Calls `goes_on` with the calling thread's frames, innermost first, for as long as it says and they can be followed.
fn for_each_frame(mut goes_on: &mut dyn FnMut(Frame) -> bool) {
    const GO_ON: c_int = 0;
    const STOP: c_int = 4;
    #[allow(improper_ctypes_definitions)]
    extern "C" fn each(frame: *mut c_void, goes_on: &mut &mut dyn FnMut(Frame) -> bool) -> c_int {
        if goes_on(Frame(frame)) { GO_ON } else { STOP }
    }
    // A static program that was linked without an index withdraws its tables at exit, and the unwinder then aborts.
    let own = images::object_at(Address::of(for_each_frame as *const ()));
    if own.is_some_and(|(_, own, _)| !images::unwind_index(&own).is_empty()) {
        // SAFETY: the callback only reads frames.
        unsafe { _Unwind_Backtrace(each, &mut goes_on) };
    }
}

/// The function among the calling thread's callers whose frame holds `address`, if they can be followed that far.
pub fn function_holding(address: Address) -> Option<Address> {
    let (mut below, mut holder) = (None, None);
    for_each_frame(&mut |frame| {
        let is_above = frame.stack_pointer() > address;
        holder = core::mem::replace(&mut below, (!is_above).then(|| frame.function())).filter(|_| is_above);
        holder.is_none()
    });
    holder
}

impl Caller {
    /// The caller of the innermost running call of `function`.
    pub fn of(function: Address) -> Option<Caller> {
        let (mut is_next, mut caller) = (false, None);
        for_each_frame(&mut |frame| {
            if core::mem::replace(&mut is_next, frame.function() == function) {
                // SAFETY: the unwinder is at this frame, and knows where each preserved register is.
                let registers = PRESERVED.map(|register| unsafe { _Unwind_GetGR(frame.0, register.into()) });
                caller = Some(Caller { function: frame.function(), stack_pointer: frame.stack_pointer(), registers });
            }
            caller.is_none()
        });
        caller.map(|caller| if function == exit::function() { caller.without_locals_of_libc() } else { caller })
    }

    /// With musl, the search ends at the function that runs the destructors. Its local variables hold no block.
    fn without_locals_of_libc(self) -> Caller {
        // SAFETY: the call that is running has left its return address just below its caller's frame.
        let locals = || epilogue::locals_from(unsafe { (self.stack_pointer - WORD).read() });
        Caller { stack_pointer: self.stack_pointer + (!HAS_UNWIND_TABLES).then(locals).flatten().unwrap_or(0), ..self }
    }

    /// Skips glibc's start-up frames too, if `main` has returned into them. They lie where constructors have run.
    pub fn beyond_start_up(self) -> Caller {
        const NEARBY: usize = 1024;
        let start = weak_symbol!("__libc_start_main");
        // In a static program, anything could be nearby.
        let is_start_up = start.offset_from(self.function) < NEARBY && auxiliary::has_loader();
        is_start_up.then(|| Caller::of(start)).flatten().unwrap_or(self)
    }

    pub fn registers(&self) -> Span {
        Span::of(&self.registers)
    }
}
