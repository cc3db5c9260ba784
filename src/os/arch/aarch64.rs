//! aarch64.

use core::arch::{asm, naked_asm};
use core::sync::atomic::{AtomicU64, Ordering};

use crate::base::address::{Address, Span};

/// Bytes below the stack pointer that a function may use.
pub const RED_ZONE: usize = 0;
/// Whether static thread-local storage lies below the thread pointer, and the thread's descriptor above it.
pub const LOCALS_BELOW_POINTER: bool = false;
/// The distance from the thread pointer to the address of the table of thread-local storage.
pub const LOCALS_TABLE_AT: usize = 0;

/// The registers that a call preserves: x19 to x29, and the low halves of v8 to v15, where compilers also keep integers.
pub type SavedRegisters = [usize; 19];

/// Makes a system call.
///
/// # Safety
/// The arguments must be valid for the call.
#[inline]
pub unsafe fn syscall(number: libc::c_long, args: [usize; 6]) -> isize {
    let result;
    // SAFETY: the caller vouches for the call; the kernel changes only x0, and x8 when it resumes a timed wait.
    unsafe {
        asm!("svc 0", inlateout("x8") number => _, inlateout("x0") args[0] as isize => result, in("x1") args[1],
            in("x2") args[2], in("x3") args[3], in("x4") args[4], in("x5") args[5], options(nostack));
    }
    result
}

/// The calling thread's thread pointer.
#[inline(always)]
pub fn thread_pointer() -> Address {
    let pointer;
    // SAFETY: reads a register that is fixed for the thread's life.
    unsafe { asm!("mrs {0}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags)) };
    Address::new(pointer)
}

/// The distance from the thread pointer to `hunkgc_local`.
#[inline(always)]
pub fn local_offset() -> usize {
    let offset;
    // SAFETY: reads a word that the loader filled in and that never changes.
    unsafe {
        asm!("adrp {0}, :gottprel:hunkgc_local", "ldr {0}, [{0}, :gottprel_lo12:hunkgc_local]", out(reg) offset,
            options(nostack, pure, nomem, preserves_flags));
    }
    offset
}

/// The first word of `hunkgc_local`.
#[inline(always)]
pub fn first_local() -> Address {
    let word;
    // SAFETY: reads this thread's own storage.
    unsafe {
        asm!("ldr {0}, [{1}, {2}]", lateout(reg) word, in(reg) thread_pointer().get(), in(reg) local_offset(),
            options(nostack, pure, readonly, preserves_flags));
    }
    Address::new(word)
}

/// Its second word, which has a name of its own because a load cannot add both a register and a constant.
#[inline(always)]
pub fn second_local() -> Address {
    let word;
    // SAFETY: reads a word that the loader filled in, and then this thread's own storage.
    unsafe {
        asm!("adrp {0}, :gottprel:hunkgc_second_local", "ldr {0}, [{0}, :gottprel_lo12:hunkgc_second_local]",
            "ldr {0}, [{1}, {0}]", out(reg) word, in(reg) thread_pointer().get(),
            options(nostack, pure, readonly, preserves_flags));
    }
    Address::new(word)
}

/// Stores the preserved registers, and returns the stack pointer.
#[inline(always)]
pub fn save_registers(saved: &mut SavedRegisters) -> Address {
    let stack_pointer;
    // SAFETY: writes the nineteen words of `saved`.
    unsafe {
        asm!("stp x19, x20, [x0]", "stp x21, x22, [x0, 16]", "stp x23, x24, [x0, 32]", "stp x25, x26, [x0, 48]",
            "stp x27, x28, [x0, 64]", "stp d8, d9, [x0, 80]", "stp d10, d11, [x0, 96]", "stp d12, d13, [x0, 112]",
            "stp d14, d15, [x0, 128]", "str x29, [x0, 144]", "mov x0, sp",
            inout("x0") saved.as_mut_ptr() as usize => stack_pointer, options(nostack, preserves_flags));
    }
    Address::new(stack_pointer)
}

/// The stack pointer that a signal interrupted.
pub fn interrupted_stack_pointer(context: &libc::ucontext_t) -> Address {
    Address::new(context.uc_mcontext.sp as usize)
}

fn first_record(context: &libc::ucontext_t) -> usize {
    ((&raw const context.uc_mcontext.pstate) as usize + size_of::<u64>()).next_multiple_of(16)
}

/// Whether `context` is laid out as the kernel lays out a signal's, on a stack that ends at `end`.
pub fn is_signal_context(context: &libc::ucontext_t, end: Address) -> bool {
    const VECTORS_TAG: u32 = 0x4650_8001;
    // SAFETY: the room for records is part of the context.
    first_record(context) < end.get() && unsafe { *(first_record(context) as *const u32) } == VECTORS_TAG
}

/// Where the kernel saved the interrupted general and vector registers.
///
/// Records of a tag and a size follow the general registers. When long vectors do not fit there, an *extra* record
/// names an area with more of them, just after the last.
pub fn interrupted_registers(context: &libc::ucontext_t) -> [Span; 2] {
    const EXTRA_TAG: u32 = 0x4558_5401;

    let first = first_record(context);
    let mut end = first;
    // SAFETY: the kernel wrote the records, and ends them with one of size 0. An extra record holds an address and a size.
    unsafe {
        while let [tag, size @ (1..)] = *(end as *const [u32; 2]) {
            if tag == EXTRA_TAG {
                end = *((end + 8) as *const usize) + *((end + 16) as *const u32) as usize;
                break;
            }
            end += size as usize;
        }
    }
    [Span::of(&context.uc_mcontext.regs), Span::new(Address::new(first), Address::new(end))]
}

/// The return address that `makecontext` gave the function in `context`.
///
/// # Safety
/// `makecontext` must have filled the context in.
pub unsafe fn coroutine_return_address(context: &libc::ucontext_t) -> usize {
    context.uc_mcontext.regs[30] as usize
}

/// Where a signal handler returns to. Unwinders know it by these exact instructions.
#[unsafe(naked)]
pub extern "C" fn return_from_signal() {
    naked_asm!("mov x8, {number}", "svc 0", number = const libc::SYS_rt_sigreturn)
}

/// The word that holds the bit at an address that counts bits.
///
/// # Safety
/// The word must be mapped.
#[inline(always)]
unsafe fn word_of(bit: usize) -> &'static AtomicU64 {
    // SAFETY: the caller vouches for the word.
    unsafe { &*core::ptr::with_exposed_provenance(bit / 64 * 8) }
}

/// Sets the bit at an address that counts bits, with a release store. Returns whether it was clear.
///
/// # Safety
/// The word must be mapped, and no other thread may write it.
#[inline(always)]
pub unsafe fn set_bit(bit: usize) -> bool {
    // SAFETY: the caller vouches for the word.
    let word = unsafe { word_of(bit) };
    let (old, mask) = (word.load(Ordering::Relaxed), 1 << (bit % 64));
    word.store(old | mask, Ordering::Release);
    old & mask == 0
}

/// Clears the bit at an address that counts bits, with a release store.
///
/// # Safety
/// As for [`set_bit`].
#[inline(always)]
pub unsafe fn clear_bit(bit: usize) {
    // SAFETY: the caller vouches for the word.
    let word = unsafe { word_of(bit) };
    word.store(word.load(Ordering::Relaxed) & !(1 << (bit % 64)), Ordering::Release);
}

/// Clears the bits outside `mask` with a release store, in the word at `base + OFFSET + distance`.
///
/// # Safety
/// The word must be mapped, and no other thread may write it.
#[inline(always)]
pub unsafe fn keep_bits<const OFFSET: usize>(base: Address, distance: usize, mask: u64) {
    // SAFETY: the caller vouches for the word.
    let word = unsafe { &*((base + OFFSET).get().wrapping_add(distance) as *const core::sync::atomic::AtomicU64) };
    word.store(word.load(Ordering::Relaxed) & mask, Ordering::Release);
}

/// Reads a flag that is seldom set, after every earlier store as far as the compiler is concerned.
///
/// # Safety
/// There must be an `AtomicBool` at this offset from `base`.
#[inline(always)]
pub unsafe fn is_raised<const OFFSET: usize>(base: Address) -> bool {
    core::sync::atomic::compiler_fence(Ordering::SeqCst);
    // SAFETY: the caller vouches for the flag.
    unsafe { &*(base + OFFSET).as_ptr::<core::sync::atomic::AtomicBool>() }.load(Ordering::Acquire)
}

/// Starts to fetch the line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: Address) {
    // SAFETY: a prefetch never faults.
    unsafe { asm!("prfm pldl1keep, [{0}]", in(reg) address.get(), options(nostack, readonly, preserves_flags)) }
}

/// Like [`prefetch`], for the line `OFFSET` bytes on, and only as far as the second-level cache.
#[inline(always)]
pub fn prefetch_early<const OFFSET: usize>(address: Address) {
    // SAFETY: a prefetch never faults.
    unsafe {
        asm!("prfm pstl2keep, [{0}, #{1}]", in(reg) address.get(), const OFFSET, options(nostack, readonly, preserves_flags))
    }
}

/// Like [`prefetch`], for a line that is about to be written.
#[inline(always)]
pub fn prefetch_to_write(address: Address) {
    // SAFETY: a prefetch never faults.
    unsafe { asm!("prfm pstl1keep, [{0}]", in(reg) address.get(), options(nostack, readonly, preserves_flags)) }
}

/// Assembly that loads a symbol's entry in the global offset table into the first operand.
macro_rules! load_entry_text {
    ($name:expr) => {
        concat!("adrp {0}, :got:", $name, "\nldr {0}, [{0}, :got_lo12:", $name, "]")
    };
}
pub(crate) use load_entry_text;

#[cfg(feature = "c-library")]
macro_rules! call_with_list_text {
    () => {
        "stp x30, x1, [sp, -64]!
        .cfi_def_cfa_offset 64
        .cfi_offset x30, -64
        stp x2, x3, [sp, 16]
        stp x4, x5, [sp, 32]
        stp x6, x7, [sp, 48]
        add x1, sp, 8
        bl {function}
        ldr x30, [sp], 64
        .cfi_def_cfa_offset 0
        .cfi_restore x30
        ret"
    };
}
#[cfg(feature = "c-library")]
pub(crate) use call_with_list_text;

/// A relaxed load of an entry of a table.
#[inline(always)]
pub fn entry_of(table: &[core::sync::atomic::AtomicU16], index: usize) -> usize {
    table[index].load(core::sync::atomic::Ordering::Relaxed).into()
}
