//! What differs between processors. Each file offers the same names. A macro there whose name ends in `_text` is the
//! assembly for a macro here.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;

pub use native::*;

use crate::base::address::Address;

/// Forces `address` into a register at this point, before any later store.
///
/// A thread can be stopped anywhere. Once a store has made a block live, a scan must find its address.
#[inline(always)]
pub fn materialize(address: Address) -> Address {
    let mut value = address.get();
    // SAFETY: the template is only a comment.
    unsafe { core::arch::asm!("/* {0} */", inout(reg) value, options(nostack, preserves_flags)) };
    Address::new(value)
}

/// Runs `work` while the thread holds `address`, which may be all that keeps its block alive and in place.
///
/// What a look-up makes of an address, a page and an index, keeps nothing. Any address that `work` derives has to be in
/// its result.
#[inline(always)]
pub fn holding<T>(address: Address, work: impl FnOnce() -> T) -> T {
    let result = core::hint::black_box(work());
    materialize(address);
    result
}

/// Makes the calling function start a cache line, so that its speed does not hang on the code before it.
#[inline(always)]
pub fn align_function() {
    // SAFETY: this only pads the end of the function's section, which raises the section's alignment.
    unsafe {
        core::arch::asm!(".subsection 1", ".p2align 6", ".subsection 0", options(nomem, nostack, preserves_flags))
    };
}

/// The address of a symbol, or 0 if no loaded object defines it. Unlike `dlsym`, this takes no lock.
macro_rules! weak_symbol {
    ($name:expr) => {{
        let address: usize;
        #[allow(unused_unsafe)]
        // SAFETY: reads a word that the loader filled in.
        unsafe {
            core::arch::asm!(concat!(".weak ", $name), $crate::os::arch::load_entry_text!($name), out(reg) address,
                options(nostack, pure, nomem, preserves_flags));
        }
        $crate::base::address::Address::new(address)
    }};
}
pub(crate) use weak_symbol;

/// The body of a naked function that takes a pointer and then any number of words. It calls `$function` with the pointer
/// and the address of an array of those words, which it makes by putting the registers below the ones on the stack.
#[cfg(feature = "c-library")]
macro_rules! call_with_list {
    ($function:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $crate::os::arch::call_with_list_text!(),
            ".cfi_endproc",
            function = sym $function,
        )
    };
}
#[cfg(feature = "c-library")]
pub(crate) use call_with_list;
