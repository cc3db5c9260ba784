//! Finding a function's callers, with or without frame pointers.
//!
//! [`rule`] reduces a call site's `.eh_frame` entry to a few offsets, [`walk`] follows such rules up a stack, and
//! [`caller`] recovers all of one frame's registers. The processor's file has the register numbers and the assembly:
//! a macro there whose name ends in `_text` is the assembly for a macro here.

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
pub(crate) mod native;

use crate::base::address::Address;

/// The body of a naked function with at most three arguments, which calls `$function` with a fourth: the address of its
/// caller's frame pointer and return address. Copies of the result in scratch registers would hide a leak, and are cleared.
macro_rules! call_with_frame {
    ($function:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $crate::os::unwind::native::call_with_frame_text!($crate::os::unwind::native::clear_scratch_text!()),
            ".cfi_endproc",
            function = sym $function,
        )
    };
}
pub(crate) use call_with_frame;

/// The body of a naked function that calls its fourth argument with the first three. It returns two words: the result and
/// 0, or else the exception that `$personality` has stopped, second.
///
/// Its C++ exception table sends any exception from between the processor's labels 3 and 4 to the label 4.
#[cfg(feature = "c-library")]
macro_rules! call_and_catch {
    ($personality:path) => {
        core::arch::naked_asm!(
            "2: .cfi_startproc",
            ".cfi_personality 0x1b, {personality}",
            ".cfi_lsda 0x1b, .Lhunkgc_catch_all",
            $crate::os::unwind::native::call_and_catch_text!(),
            ".cfi_endproc",
            r#".pushsection .gcc_except_table.hunkgc, "a", %progbits
            .balign 4
            .Lhunkgc_catch_all:
            .byte 0xff, 0x9b, 13       // no base for landing pads; the encoding of types, and the distance to their end
            .byte 1, 4                 // the encoding and the size of the call sites
            .uleb128 3b - 2b, 4b - 3b, 4b - 2b, 1
            .byte 1, 0, 0              // the one action, which is to try the first type; padding
            .long 0                    // the type that matches anything
            .popsection"#,
            personality = sym $personality,
        )
    };
}
#[cfg(feature = "c-library")]
pub(crate) use call_and_catch;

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
