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

/// The body of a naked function with at most three arguments, which calls `$function` with a fourth: the address of its
/// caller's frame pointer and return address. Copies of the result in scratch registers would hide a leak, and are cleared.
macro_rules! call_with_frame {
    ($function:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "push rbp",
            ".cfi_def_cfa_offset 16",
            "mov rcx, rsp",
            "call {function}",
            "xor ecx, ecx; xor edx, edx; xor esi, esi; xor edi, edi",
            "xor r8d, r8d; xor r9d, r9d; xor r10d, r10d; xor r11d, r11d",
            "pop rbp",
            ".cfi_def_cfa_offset 8",
            "ret",
            ".cfi_endproc",
            function = sym $function,
        )
    };
}

pub(crate) use call_with_frame;

/// The body of a naked function that calls its fourth argument with the first three. It returns two words: the result and
/// 0, or else the exception that `$personality` has stopped, second.
#[cfg(feature = "c-library")]
macro_rules! call_and_catch {
    ($personality:path) => {
        core::arch::naked_asm!(
            "2: .cfi_startproc",
            ".cfi_personality 0x1b, {personality}",
            ".cfi_lsda 0x1b, .Lhunkgc_catch_all",
            "push rax",
            ".cfi_def_cfa_offset 16",
            "3: call rcx",
            "xor edx, edx",
            "jmp 6f",
            "4: mov rdx, rax",
            "6: pop rcx",
            ".cfi_def_cfa_offset 8",
            "ret",
            ".cfi_endproc",
            $crate::os::unwind::catch_all_table!(),
            personality = sym $personality,
        )
    };
}

#[cfg(feature = "c-library")]
pub(crate) use call_and_catch;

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
        "xor ecx, ecx; xor edx, edx; xor esi, esi; xor edi, edi",
        "xor r8d, r8d; xor r9d, r9d; xor r10d, r10d; xor r11d, r11d",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
