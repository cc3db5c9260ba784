//! aarch64.

use core::arch::naked_asm;
use core::mem::offset_of;

use super::rule::{Base, Place, Rule};
use crate::base::WORD;
use crate::base::address::Address;
use crate::os::kernel::probe;

/// DWARF's numbers for registers.
pub const STACK_POINTER: u16 = 31;
pub const FRAME_POINTER: u16 = 29;
pub const RETURN_ADDRESS: u16 = 30;
pub const PRESERVED: [u16; 19] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 72, 73, 74, 75, 76, 77, 78, 79];

/// A return address without its signature, which has all the bits that the kernel does not use for addresses.
#[inline(always)]
pub fn unsigned(mut address: usize) -> usize {
    // SAFETY: this is `xpaclri`, which changes only x30, and does nothing on a processor that cannot sign.
    unsafe { core::arch::asm!("hint 7", inout("lr") address, options(nostack, pure, nomem, preserves_flags)) };
    address
}

/// The rule for code that no table describes: the kernel's return from a signal handler, which starts after `address`.
pub fn undescribed_rule(address: Address) -> Option<Rule> {
    /// `mov x8, SYS_rt_sigreturn` and `svc 0`.
    const RETURN_FROM_SIGNAL: [u32; 2] = [0xd280_1168, 0xd400_0001];
    const REGISTERS_AT: usize = size_of::<libc::siginfo_t>() + offset_of!(libc::ucontext_t, uc_mcontext);
    let saved = |offset: usize| Place(Base::StackPointer, (REGISTERS_AT + offset) as i32);
    (probe::try_read(address + 1) == Some(RETURN_FROM_SIGNAL)).then(|| Rule {
        caller: saved(offset_of!(libc::mcontext_t, sp)),
        is_indirect: true,
        return_address: saved(offset_of!(libc::mcontext_t, pc)),
        frame_pointer: Some(saved(offset_of!(libc::mcontext_t, regs) + usize::from(FRAME_POINTER) * WORD)),
        is_guess: false,
    })
}

/// Whether `address` is readable code that comes straight after a call.
pub fn follows_call(address: Address) -> bool {
    let is_call = |code: u32| code >> 26 == 0b10_0101 || code & 0xfeff_f000 == 0xd63f_0000;
    probe::try_read(address.saturating_sub(size_of::<u32>())).is_some_and(is_call)
}

macro_rules! clear_scratch_text {
    () => {
        ".irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17
        mov x\\n, 0
        .endr"
    };
}
pub(crate) use clear_scratch_text;

macro_rules! call_with_frame_text {
    ($after_call:expr) => {
        concat!(
            "stp x29, x30, [sp, -16]!
            .cfi_def_cfa_offset 16
            .cfi_offset x30, -8
            mov x3, sp
            bl {function}\n",
            $after_call,
            "\nldp x29, x30, [sp], 16
            .cfi_def_cfa_offset 0
            .cfi_restore x30
            ret"
        )
    };
}
pub(crate) use call_with_frame_text;

#[cfg(feature = "c-library")]
macro_rules! call_and_catch_text {
    () => {
        "stp x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        3: blr x3
        mov x1, 0
        b 6f
        4: mov x1, x0
        6: ldp x29, x30, [sp], 16
        .cfi_def_cfa_offset 0
        .cfi_restore x29
        .cfi_restore x30
        ret"
    };
}
#[cfg(feature = "c-library")]
pub(crate) use call_and_catch_text;

/// Calls `function(argument)` with the stack pointer at `top`.
#[unsafe(naked)]
pub unsafe extern "C" fn switch_stack(argument: usize, function: extern "C" fn(usize), top: usize) {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "mov sp, x2",
        "blr x1",
        clear_scratch_text!(),
        "mov sp, x29",
        "ldp x29, x30, [sp], 16",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}
