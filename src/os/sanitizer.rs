//! AddressSanitizer, in a program that was built with it. Without it, every function here does nothing.

use super::arch::weak_symbol;
use super::kernel::memory;
use crate::base::address::{Address, Span};

/// Whether the program has the sanitizer.
#[inline(always)]
pub fn is_present() -> bool {
    !weak_symbol!("__asan_poison_memory_region").is_null()
}

/// # Safety
/// `function` must be null, or one of the sanitizer's that takes an address and a size.
unsafe fn tell(function: Address, span: Span) {
    // SAFETY: the caller vouches for the function. It neither locks nor allocates.
    if let Some(function) = unsafe { core::mem::transmute::<Address, Option<extern "C" fn(Address, usize)>>(function) }
    {
        function(span.start, span.len());
    }
}

/// Has any access to `span` reported. In a static link that includes the library's own `memset` and `memcpy`.
pub fn poison(span: Span) {
    // SAFETY: this is such a function.
    unsafe { tell(weak_symbol!("__asan_poison_memory_region"), span) }
}

/// Undoes [`poison`].
pub fn unpoison(span: Span) {
    // SAFETY: this is such a function.
    unsafe { tell(weak_symbol!("__asan_unpoison_memory_region"), span) }
}

/// Unpoisons addresses that are about to be unmapped, and gives back the memory in which the sanitizer described them.
pub fn forget(span: Span) {
    type Ask = extern "C" fn(&mut usize, &mut usize);
    let ask = weak_symbol!("__asan_get_shadow_mapping");
    // SAFETY: the function, if present, has this signature.
    let Some(ask) = (unsafe { core::mem::transmute::<Address, Option<Ask>>(ask) }) else { return };
    let (mut scale, mut offset) = (0, 0);
    ask(&mut scale, &mut offset);
    unpoison(span);
    let shadow = |address: Address| Address::new((address.get() >> scale) + offset);
    // SAFETY: these bytes describe only `span`, and are zero now.
    unsafe { memory::discard(memory::whole_pages(Span::new(shadow(span.start), shadow(span.end)))) };
}
