//! Operators that an object keeps to itself, so that some calls of `new` or `delete` never reach this library.

use core::sync::atomic::AtomicBool;

use super::replacements::{self, defines_operators, is_allocator, is_runtime};
use crate::base::relaxed::Relaxed;
use crate::os::kernel::probe;
use crate::os::libc::neighbours;
use crate::os::libc::objects::{self, Object};

/// Whether every `new` and `delete` in the process seems to come here. If not, a block from `malloc` may rightly reach
/// `delete`, and so on. This reads much, so it is for the moment before a complaint.
pub fn are_all_ours() -> bool {
    static HAS_SEEN_ANY: AtomicBool = AtomicBool::new(false);
    let mut has_own = HAS_SEEN_ANY.get() || replacements::are_in_force();
    objects::for_each_object(|object| has_own = has_own || has_private_operators(object));
    HAS_SEEN_ANY.set(has_own);
    !has_own
}

/// Whether an object may call operators of its own. It may hide them, as one with a static C++ runtime does: then it
/// knows of `bad_alloc`, and yet does not ask for `new`.
fn has_private_operators(object: &Object) -> bool {
    let contains = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).any(|it| it[0] == part[0] && it == part);
    let Some(symbols) = object.symbols() else { return false };
    if neighbours::is_own(&symbols) || is_runtime(&symbols) || is_allocator(&symbols) {
        return false;
    }
    let mut knows_bad_alloc = false;
    if !contains(symbols.all_names(), b"_Znwm") && !contains(symbols.all_names(), b"_Znam") {
        for span in object.constants().filter(|&span| probe::is_readable(span)) {
            // SAFETY: the segment is never written, and stays readable unless its object is unloaded: see `Object`.
            let bytes = unsafe { core::slice::from_raw_parts(span.start.as_ptr(), span.len()) };
            knows_bad_alloc |= contains(bytes, b"St9bad_alloc");
        }
    }
    knows_bad_alloc || defines_operators(&symbols)
}
