//! What differs between processors. Each file offers the same names.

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
