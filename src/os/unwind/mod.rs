//! Finding a function's callers without frame pointers.
//!
//! [`rule`] reduces a call site's `.eh_frame` entry to a few offsets, [`walk`] follows such rules up a stack, and
//! [`caller`] recovers all of one frame's registers. The processor's file has the register numbers and the assembly.

pub mod caller;
mod lookup;
pub mod rule;
pub mod walk;

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;

pub(crate) use native::call_with_frame;

use crate::base::address::Address;

/// Runs `work` on the stack that ends at `top`, so that it neither needs room on the thread's own nor litters it.
///
/// # Safety
/// Nothing else may use the memory below `top`, and it must be enough for `work`.
pub unsafe fn on_stack(top: Address, mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: usize) {
        // SAFETY: the argument is the address of `work`, which outlives the call.
        unsafe { (*(work as *mut &mut dyn FnMut()))() }
    }
    // SAFETY: the caller vouches for the stack.
    unsafe { native::switch_stack(&raw mut work as usize, run, top.align_down(16).get()) }
}
