//! Finding a function's callers, with or without frame pointers.
//!
//! [`rule`] reduces a call site's `.eh_frame` entry to a few offsets, [`walk`] follows such rules up a stack, and
//! [`caller`] recovers all of one frame's registers. The processor's file has the register numbers and the assembly.

pub mod caller;
#[cfg(target_arch = "x86_64")]
mod epilogue;
/// On aarch64 compilers keep frame pointers, so no code is read.
#[cfg(target_arch = "aarch64")]
mod epilogue {
    pub fn rule_from(_: super::Address) -> Option<super::rule::Rule> {
        None
    }

    pub fn locals_from(_: super::Address) -> Option<usize> {
        None
    }
}
#[cfg(feature = "embed")]
mod lookup;
pub mod rule;
pub mod walk;

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;

#[cfg(feature = "c-library")]
pub(crate) use native::call_and_catch;
pub(crate) use native::call_with_frame;

use crate::base::address::Address;

/// A C++ exception table, which sends any exception from between the labels 3 and 4 to the label 4. The
/// function starts at the label 2.
#[cfg(feature = "c-library")]
macro_rules! catch_all_table {
    () => {
        r#".pushsection .gcc_except_table.hunkgc, "a", %progbits
        .balign 4
        .Lhunkgc_catch_all:
        .byte 0xff, 0x9b, 13       // no base for landing pads; the encoding of types, and the distance to their end
        .byte 1, 4                 // the encoding and the size of the call sites
        .uleb128 3b - 2b, 4b - 3b, 4b - 2b, 1
        .byte 1, 0, 0              // the one action, which is to try the first type; padding
        .long 0                    // the type that matches anything
        .popsection"#
    };
}
#[cfg(feature = "c-library")]
pub(crate) use catch_all_table;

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
