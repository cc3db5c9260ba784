//! AddressSanitizer, in a program that was built with it. Without it, every function here does nothing.

use super::arch::weak_symbol;
use super::{Span, memory};

/// Whether the program has the sanitizer.
#[inline(always)]
pub fn is_present() -> bool {
    weak_symbol!("__asan_poison_memory_region") != 0
}

fn tell(function: usize, span: Span) {
    // SAFETY: the function, if present, takes an address and a size. It neither locks nor allocates.
    if let Some(function) = unsafe { core::mem::transmute::<usize, Option<extern "C" fn(usize, usize)>>(function) } {
        function(span.start, span.len());
    }
}

/// Has any access to `span` reported. That includes the library's own `memset` and `memcpy`.
pub fn poison(span: Span) {
    tell(weak_symbol!("__asan_poison_memory_region"), span)
}

/// Undoes [`poison`].
pub fn unpoison(span: Span) {
    tell(weak_symbol!("__asan_unpoison_memory_region"), span)
}

/// Unpoisons addresses that are about to be unmapped, and gives back the memory in which the sanitizer described them.
pub fn forget(span: Span) {
    type Ask = extern "C" fn(&mut usize, &mut usize);
    let ask = weak_symbol!("__asan_get_shadow_mapping");
    // SAFETY: the function, if present, has this signature.
    let Some(ask) = (unsafe { core::mem::transmute::<usize, Option<Ask>>(ask) }) else { return };
    let (mut scale, mut offset) = (0, 0);
    ask(&mut scale, &mut offset);
    unpoison(span.clone());
    // SAFETY: these bytes describe only `span`, and are zero now.
    unsafe { memory::discard(memory::whole_pages((span.start >> scale) + offset..(span.end >> scale) + offset)) };
}
