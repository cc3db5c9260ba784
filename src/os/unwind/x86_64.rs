//! x86-64.

use core::arch::naked_asm;

use super::rule::Rule;
use crate::base::address::Address;
use crate::os::kernel::probe;

/// DWARF's numbers for registers.
pub const STACK_POINTER: u16 = 7;
pub const FRAME_POINTER: u16 = 6;
pub const RETURN_ADDRESS: u16 = 16;
pub const PRESERVED: [u16; 6] = [3, 6, 12, 13, 14, 15];

/// A return address without its signature, of which there is none here.
#[inline(always)]
pub fn unsigned(address: usize) -> usize {
    address
}

/// The rule for code that no table describes. Here glibc describes even the return from a signal handler.
pub fn undescribed_rule(_: Address) -> Option<Rule> {
    None
}

/// Whether `address` is readable code that comes straight after a call.
pub fn follows_call(address: Address) -> bool {
    const LONGEST: usize = 7;
    let Some(code) = probe::try_read::<[u8; LONGEST]>(address.saturating_sub(LONGEST)) else { return false };
    let is_indirect = |length: usize| code[LONGEST - length] == 0xff && code[LONGEST - length + 1] >> 3 & 7 == 2;
    code[LONGEST - 5] == 0xe8 || [2, 3, 4, 6, 7].into_iter().any(is_indirect)
}

macro_rules! clear_scratch_text {
    () => {
        "xor ecx, ecx; xor edx, edx; xor esi, esi; xor edi, edi
        xor r8d, r8d; xor r9d, r9d; xor r10d, r10d; xor r11d, r11d"
    };
}
pub(crate) use clear_scratch_text;

macro_rules! call_with_frame_text {
    ($after_call:expr) => {
        concat!(
            "push rbp
            .cfi_def_cfa_offset 16
            mov rcx, rsp
            call {function}\n",
            $after_call,
            "\npop rbp
            .cfi_def_cfa_offset 8
            ret"
        )
    };
}
pub(crate) use call_with_frame_text;

#[cfg(feature = "c-library")]
macro_rules! call_and_catch_text {
    () => {
        "push rax
        .cfi_def_cfa_offset 16
        3: call rcx
        xor edx, edx
        jmp 6f
        4: mov rdx, rax
        6: pop rcx
        .cfi_def_cfa_offset 8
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
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        clear_scratch_text!(),
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
