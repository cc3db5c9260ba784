//! Audits.

use core::ffi::c_void;

use super::blocks::gc_type;
use super::heaps::{any, gc_heap};
use super::number;
use crate::audit::findings::{self, Fault, Finding};
use crate::base::errno::Errno;
use crate::os::output::say;

/// What an audit has found.
#[repr(C)]
pub enum gc_finding_kind {
    /// Unreachable, and no other leak refers to it. A leaked cycle has one such block.
    GC_FINDING_LEAK,
    /// Reachable only from a leak.
    GC_FINDING_INDIRECT_LEAK,
    /// The stored count differs from the references found.
    GC_FINDING_WRONG_COUNT,
    /// A block of a unique type has several references.
    GC_FINDING_ALIAS,
    /// Only conservative words refer to a counted block.
    GC_FINDING_ONLY_BORROWED,
    /// `gc_visit` was given an address in free memory, which is in `block`.
    GC_FINDING_DANGLING,
}

/// One finding. A `malloc` block has type 0.
#[repr(C)]
pub struct gc_finding {
    pub kind: gc_finding_kind,
    pub r#type: gc_type,
    pub block: *mut c_void,
    pub size: usize,
    /// The block's reference count.
    pub stored: u64,
    /// The references that the audit counted.
    pub found: u64,
}

/// Receives a finding, after the heap has resumed.
pub type gc_finding_fn = Option<unsafe extern "C" fn(finding: *const gc_finding, context: *mut c_void)>;

/// Free the leaks, without their finalizers, and correct the counts. For private heaps only.
pub const GC_AUDIT_REPAIR: u32 = 1;

fn convert(finding: &Finding) -> gc_finding {
    use gc_finding_kind::*;
    let kind = match finding.fault {
        Fault::Leak => GC_FINDING_LEAK,
        Fault::IndirectLeak => GC_FINDING_INDIRECT_LEAK,
        Fault::WrongCount => GC_FINDING_WRONG_COUNT,
        Fault::Alias => GC_FINDING_ALIAS,
        Fault::OnlyBorrowed => GC_FINDING_ONLY_BORROWED,
        Fault::Dangling => GC_FINDING_DANGLING,
    };
    let Finding { type_id, address, size, stored, found, .. } = *finding;
    gc_finding { kind, r#type: type_id.0.into(), block: address.as_ptr(), size, stored, found }
}

/// Looks for leaks and bad references, and returns how many it found. Each goes to `found`, or if that is NULL is
/// printed. Each `gc_visit` and each word of `pointer_words` counts as one reference. `heap` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gc_heap_audit(
    heap: *mut gc_heap,
    flags: u32,
    found: gc_finding_fn,
    context: *mut c_void,
) -> usize {
    let allowed = if heap.is_null() { 0 } else { GC_AUDIT_REPAIR };
    let owner = if flags & !allowed == 0 { any(heap) } else { Err(Errno::INVALID) };
    // SAFETY: the program gave the function and its argument for this use.
    let report =
        |finding: &Finding| found.map_or_else(|| finding.print(), |found| unsafe { found(&convert(finding), context) });
    number(owner.and_then(|owner| {
        findings::audit(owner, flags & GC_AUDIT_REPAIR != 0, report).map_err(|failure| {
            say!("cannot finish the audit, because {failure}");
            failure.into()
        })
    }))
}
