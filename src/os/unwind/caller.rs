//! The registers of a function's caller, recovered by the compiler's own unwinder.
//!
//! The frames of `exit` or of a check lie where the program's dead frames were, and their unused slots still hold its
//! pointers. Skipping them must not lose the registers that they saved for their caller.

use core::ffi::{c_int, c_void};

use super::native::PRESERVED;
use crate::base::address::{Address, Span};
use crate::os::arch::weak_symbol;
use crate::os::kernel::auxiliary;
use crate::os::libc::glibc::images;
use crate::os::libc::glibc::objects::Object;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        each: extern "C" fn(*mut c_void, &mut CallerSearch) -> c_int,
        search: &mut CallerSearch,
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

#[repr(C)]
struct CallerSearch {
    function: Address,
    is_next: bool,
    caller: Caller,
}

impl Caller {
    /// The caller of the innermost running call of `function`.
    pub fn of(function: Address) -> Option<Caller> {
        const GO_ON: c_int = 0;
        const STOP: c_int = 4;
        extern "C" fn each(frame: *mut c_void, search: &mut CallerSearch) -> c_int {
            // SAFETY: the unwinder passes a valid frame, and knows where each preserved register is.
            unsafe {
                if !search.is_next {
                    search.is_next = _Unwind_GetRegionStart(frame) == search.function;
                    return GO_ON;
                }
                let registers = PRESERVED.map(|register| _Unwind_GetGR(frame, register.into()));
                search.caller =
                    Caller { function: _Unwind_GetRegionStart(frame), stack_pointer: _Unwind_GetCFA(frame), registers };
            }
            STOP
        }
        // A static program that was linked without an index withdraws its tables at exit, and the unwinder then aborts.
        Object::program().filter(|program| !images::unwind_index(program).is_empty())?;
        let mut search = CallerSearch {
            function,
            is_next: false,
            caller: Caller { function: Address::NULL, stack_pointer: Address::NULL, registers: [0; _] },
        };
        // SAFETY: the callback only reads frames.
        unsafe { _Unwind_Backtrace(each, &mut search) };
        (!search.caller.stack_pointer.is_null()).then_some(search.caller)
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
