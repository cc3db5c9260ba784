//! x86-64.

use core::arch::{asm, naked_asm};

use crate::base::address::{Address, Span};

/// Bytes below the stack pointer that a function may use.
pub const RED_ZONE: usize = 128;
/// Whether static thread-local storage lies below the thread pointer, and the thread's descriptor above it.
pub const LOCALS_BELOW_POINTER: bool = true;
/// The distance from the thread pointer to the address of the table of thread-local storage.
pub const LOCALS_TABLE_AT: usize = 8;

/// The registers that a call preserves.
pub type SavedRegisters = [usize; 6];

/// Makes a system call.
///
/// # Safety
/// The arguments must be valid for the call.
#[inline]
pub unsafe fn syscall(number: libc::c_long, args: [usize; 6]) -> isize {
    let result;
    // SAFETY: the caller vouches for the call; the kernel changes only the registers named here.
    unsafe {
        asm!("syscall", inlateout("rax") number as isize => result, in("rdi") args[0], in("rsi") args[1],
            in("rdx") args[2], in("r10") args[3], in("r8") args[4], in("r9") args[5], lateout("rcx") _,
            lateout("r11") _, options(nostack));
    }
    result
}

/// The calling thread's thread pointer.
#[inline(always)]
pub fn thread_pointer() -> Address {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer in the first word of the thread's descriptor.
    unsafe { asm!("mov {0}, fs:0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags)) };
    Address::new(pointer)
}

/// The distance from the thread pointer to `hunkgc_local`.
#[inline(always)]
pub fn local_offset() -> usize {
    let offset;
    // SAFETY: reads a word that the loader filled in and that never changes.
    unsafe {
        asm!("mov {0}, qword ptr [rip + hunkgc_local@GOTTPOFF]", out(reg) offset,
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
        asm!("mov {0}, qword ptr fs:[{0}]", inout(reg) local_offset() => word,
            options(nostack, pure, readonly, preserves_flags));
    }
    Address::new(word)
}

/// Its second word.
#[inline(always)]
pub fn second_local() -> Address {
    let word;
    // SAFETY: reads this thread's own storage.
    unsafe {
        asm!("mov {0}, qword ptr fs:[{0} + 8]", inout(reg) local_offset() => word,
            options(nostack, pure, readonly, preserves_flags));
    }
    Address::new(word)
}

/// Stores the preserved registers, and returns the stack pointer.
#[inline(always)]
pub fn save_registers(saved: &mut SavedRegisters) -> Address {
    let stack_pointer;
    // SAFETY: writes the six words of `saved`.
    unsafe {
        asm!("mov [rax], rbx", "mov [rax + 8], rbp", "mov [rax + 16], r12", "mov [rax + 24], r13",
            "mov [rax + 32], r14", "mov [rax + 40], r15", "mov rax, rsp",
            inout("rax") saved.as_mut_ptr() as usize => stack_pointer, options(nostack, preserves_flags));
    }
    Address::new(stack_pointer)
}

/// The stack pointer that a signal interrupted.
pub fn interrupted_stack_pointer(context: &libc::ucontext_t) -> Address {
    Address::new(context.uc_mcontext.gregs[libc::REG_RSP as usize] as usize)
}

/// The address of a context's vector registers. It follows the general ones, in a field that has no name for musl.
fn saved_vectors(context: &libc::ucontext_t) -> usize {
    // SAFETY: the word lies within the machine's context.
    unsafe { (&raw const context.uc_mcontext).cast::<usize>().add(context.uc_mcontext.gregs.len()).read() }
}

/// Whether `context` is laid out as the kernel lays out a signal's, on a stack that ends at `end`.
pub fn is_signal_context(context: &libc::ucontext_t, end: Address) -> bool {
    let vectors = saved_vectors(context);
    vectors.is_multiple_of(16) && (core::ptr::from_ref(context) as usize..end.get()).contains(&vectors)
}

/// Where the kernel saved the interrupted general and vector registers.
pub fn interrupted_registers(context: &libc::ucontext_t) -> [Span; 2] {
    const LEGACY_SIZE: usize = 512;
    const EXTENSION_NOTE: usize = 464;
    const EXTENSION_MAGIC: u32 = 0x4650_5853;
    const AVX_END: usize = 832;
    /// In the header's set of states in use: x87, SSE, AVX, and the protection keys, which hold no pointer.
    const UP_TO_AVX: u64 = 0b111 | 1 << 9;

    let vectors = saved_vectors(context);
    // SAFETY: the kernel always writes the legacy area, and the header after it if the note says so.
    let size = unsafe {
        match (vectors != 0).then(|| *((vectors + EXTENSION_NOTE) as *const [u32; 2])) {
            None => 0,
            // With no later state in use, the rest is up to 10 KiB of whatever was on the stack.
            Some([EXTENSION_MAGIC, size]) if *((vectors + LEGACY_SIZE) as *const u64) & !UP_TO_AVX == 0 => {
                AVX_END.min(size as usize)
            }
            Some([EXTENSION_MAGIC, size]) => size as usize,
            Some(_) => LEGACY_SIZE,
        }
    };
    [Span::of(&context.uc_mcontext.gregs), Span::sized(Address::new(vectors), size)]
}

/// The return address that `makecontext` gave the function in `context`.
///
/// # Safety
/// `makecontext` must have filled the context in, and its stack must still exist.
pub unsafe fn coroutine_return_address(context: &libc::ucontext_t) -> usize {
    // SAFETY: `makecontext` left the stack pointer at the return address.
    unsafe { interrupted_stack_pointer(context).read() }
}

/// Where a signal handler returns to. Unwinders know it by these exact instructions.
#[unsafe(naked)]
pub extern "C" fn return_from_signal() {
    naked_asm!(".byte 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0", "syscall")
}

/// Sets the bit at an address that counts bits, with a release store. Returns whether it was clear.
///
/// # Safety
/// The word must be mapped, and no other thread may write it.
#[inline(always)]
pub unsafe fn set_bit(bit: usize) -> bool {
    // SAFETY: the caller vouches for the word. The compiler would not take the old bit from the carry flag.
    unsafe {
        asm!("mov rax, {bit}", "shr rax, 6", "mov r8, [8 * rax]", "bts r8, {bit}", "mov [8 * rax], r8", "jc {was_set}",
            bit = in(reg) bit, out("rax") _, out("r8") _, was_set = label { return false }, options(nostack));
    }
    true
}

/// Clears the bit at an address that counts bits, with a release store.
///
/// # Safety
/// As for [`set_bit`].
#[inline(always)]
pub unsafe fn clear_bit(bit: usize) {
    // SAFETY: the caller vouches for the word.
    unsafe {
        asm!("rol {mask}, cl", "shr rcx, 6", "and [8 * rcx], {mask}", mask = inout(reg) !1usize => _,
            inout("rcx") bit => _, options(nostack));
    }
}

/// Clears the bits outside `mask` with a release store, in the word at `base + OFFSET + distance`.
///
/// # Safety
/// The word must be mapped, and no other thread may write it.
#[inline(always)]
pub unsafe fn keep_bits<const OFFSET: usize>(base: Address, distance: usize, mask: u64) {
    // SAFETY: the caller vouches for the word. The compiler would need a second register.
    unsafe {
        asm!("and [{base} + {distance} + {offset}], {mask}", base = in(reg) base.get(), distance = in(reg) distance,
            offset = const OFFSET, mask = in(reg) mask, options(nostack));
    }
}

/// Reads a flag that is seldom set, after every earlier store as far as the compiler is concerned.
///
/// # Safety
/// There must be an `AtomicBool` at this offset from `base`.
#[inline(always)]
pub unsafe fn is_raised<const OFFSET: usize>(base: Address) -> bool {
    // SAFETY: the caller vouches for the flag. The compiler would not fold an atomic load into the test.
    unsafe {
        asm!("cmp byte ptr [{base} + {offset}], 0", "jne {raised}", base = in(reg) base.get(), offset = const OFFSET,
            raised = label { core::hint::cold_path(); return true }, options(nostack));
    }
    false
}

/// A relaxed load of an entry of a table. The compiler would widen an atomic load with a second instruction.
#[inline(always)]
pub fn entry_of(table: &[core::sync::atomic::AtomicU16], index: usize) -> usize {
    let entry;
    assert!(index < table.len());
    // SAFETY: the entry lies in the table, and an aligned load is atomic.
    unsafe {
        asm!("movzx {entry:e}, word ptr [{table} + 2 * {index}]", entry = lateout(reg) entry, table = in(reg) table.as_ptr(),
            index = in(reg) index, options(nostack, pure, readonly, preserves_flags));
    }
    entry
}

/// Starts to fetch the line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: Address) {
    // SAFETY: a prefetch never faults.
    unsafe { core::arch::x86_64::_mm_prefetch(address.as_ptr(), core::arch::x86_64::_MM_HINT_T0) }
}

/// Like [`prefetch`], for the line `OFFSET` bytes on, and only as far as the second-level cache.
#[inline(always)]
pub fn prefetch_early<const OFFSET: usize>(address: Address) {
    // SAFETY: a prefetch never faults.
    unsafe {
        asm!("prefetcht1 [{0} + {1}]", in(reg) address.get(), const OFFSET, options(nostack, readonly, preserves_flags))
    }
}

/// Like [`prefetch`], for a line that is about to be written.
#[inline(always)]
pub fn prefetch_to_write(address: Address) {
    // SAFETY: a prefetch never faults.
    unsafe { asm!("prefetchw [{0}]", in(reg) address.get(), options(nostack, readonly, preserves_flags)) }
}

/// Assembly that loads a symbol's entry in the global offset table into the first operand.
macro_rules! load_entry_text {
    ($name:expr) => {
        concat!("mov {0}, qword ptr [rip + ", $name, "@GOTPCREL]")
    };
}
pub(crate) use load_entry_text;

#[cfg(feature = "c-library")]
macro_rules! call_with_list_text {
    () => {
        "pop r11
        .cfi_def_cfa_offset 0
        .cfi_register rip, r11
        sub rsp, 48
        .cfi_def_cfa_offset 48
        mov [rsp], r11
        .cfi_offset rip, -48
        mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9
        lea rsi, [rsp + 8]
        call {function}
        mov r11, [rsp]
        mov [rsp + 40], r11
        .cfi_offset rip, -8
        add rsp, 40
        .cfi_def_cfa_offset 8
        ret"
    };
}
#[cfg(feature = "c-library")]
pub(crate) use call_with_list_text;
