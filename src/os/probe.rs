//! Asking what can be read, and reading what other parts of the program own.

use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering};

use once_cell::race::OnceBool;

use super::Span;
use super::local::local;
use super::memory::{LEAST_SYSTEM_PAGE, system_page};
use super::own::{self, Zeroable};
use super::relaxed::Relaxed;
use super::sys::{Errno, call};

/// Pages that were found readable, each in a place that its number picks.
struct KnownPages([AtomicUsize; 1024]);

// SAFETY: numbers only.
unsafe impl Zeroable for KnownPages {}

/// Runs `work`, during which no mapping may change, and asks the kernel only once about a page that it can read.
pub fn remembering<T>(work: impl FnOnce() -> T) -> T {
    let known = own::try_zeroed::<KnownPages>();
    let earlier = local()
        .known_pages
        .swap(known.as_deref().map_or(0, |known| core::ptr::from_ref(known) as usize), Ordering::SeqCst);
    let result = work();
    local().known_pages.store(earlier, Ordering::SeqCst);
    result
}

/// Whether the system page that holds `address` can be read.
pub fn page_is_readable(address: usize) -> bool {
    let page = address & !(system_page() - 1);
    // SAFETY: the word is 0, or `remembering` is running and has the table.
    let Some(KnownPages(known)) = (unsafe { (local().known_pages.get() as *const KnownPages).as_ref() }) else {
        return ask_kernel(page);
    };
    // Stacks lie a power of two and a page apart, which an odd factor spreads over the table.
    let place = &known[(page / LEAST_SYSTEM_PAGE).wrapping_mul(5) % known.len()];
    let is_readable = page != 0 && (place.get() == page || ask_kernel(page));
    if is_readable {
        place.set(page);
    }
    is_readable
}

fn ask_kernel(page: usize) -> bool {
    // The kernel reads the new mask before it rejects the operation, so the error tells which of them failed.
    // SAFETY: the operation is invalid, so nothing changes.
    page != 0 && unsafe { call(libc::SYS_rt_sigprocmask, [usize::MAX, page, 0, 8]) } != Err(Errno(libc::EFAULT))
}

/// Whether `MADV_POPULATE_READ` really reads. Emulators accept any advice and do nothing.
fn populate_checks() -> bool {
    static CHECKS: OnceBool = OnceBool::new();
    // SAFETY: the advice only reads, and the first page is never mapped.
    CHECKS.get_or_init(
        || unsafe { call(libc::SYS_madvise, [0, 1, libc::MADV_POPULATE_READ as _]) } == Err(Errno::NO_MEMORY),
    )
}

/// Whether one system call shows that all of a long `span` can be read. Kernels before 5.14 never say so.
fn populates(span: &Span) -> bool {
    let start = span.start & !(system_page() - 1);
    // SAFETY: the advice only reads.
    let populate = || unsafe { call(libc::SYS_madvise, [start, span.end - start, libc::MADV_POPULATE_READ as _]) };
    span.len() > 2 * system_page() && populate_checks() && populate().is_ok()
}

fn pages_of(span: &Span) -> impl Iterator<Item = usize> + use<> {
    (span.start & !(system_page() - 1)..span.end).step_by(system_page())
}

/// Whether all of `span` can be read.
pub fn is_readable(span: Span) -> bool {
    span.is_empty() || populates(&span) || pages_of(&span).all(page_is_readable)
}

/// Calls `part` with each readable part of `span`.
pub fn for_each_readable(span: Span, mut part: impl FnMut(Span)) {
    if populates(&span) {
        return part(span);
    }
    for page in pages_of(&span).filter(|&page| page_is_readable(page)) {
        part(page.max(span.start)..page.saturating_add(system_page()).min(span.end));
    }
}

/// Where the readable start of `span` ends.
pub(super) fn readable_end(span: Span) -> usize {
    let unreadable = (!populates(&span)).then(|| pages_of(&span).find(|&page| !page_is_readable(page)));
    unreadable.flatten().map_or(span.end, |page| page.max(span.start))
}

/// The place of a value that another part of the program owns, if that is aligned and readable.
pub(super) fn try_view<T>(address: usize) -> Option<NonNull<T>> {
    let is_valid =
        address.is_multiple_of(align_of::<T>()) && is_readable(address..address.checked_add(size_of::<T>())?);
    NonNull::new(address as *mut T).filter(|_| is_valid)
}

/// Reads a value that another part of the program owns and may have unmapped.
pub fn try_read<T: Copy>(address: usize) -> Option<T> {
    // SAFETY: the address is aligned and readable; callers read only integers and structures of them.
    try_view(address).map(|place| unsafe { place.read_volatile() })
}

/// Reads a word that another part of the program owns.
///
/// # Safety
/// It must be aligned and readable.
#[inline(always)]
pub(super) unsafe fn read_word(address: usize) -> usize {
    // SAFETY: the caller vouches for the address.
    unsafe { (address as *const usize).read_volatile() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::memory::{map, map_at};

    #[test]
    fn readable_parts_leave_out_a_guard_page() {
        let (page, start) = (system_page(), map(8 * system_page()).unwrap());
        assert!(is_readable(start..start + 8 * page));
        // SAFETY: the mapping is this test's.
        assert_eq!(unsafe { libc::mprotect((start + 3 * page) as _, page, libc::PROT_NONE) }, 0);
        assert!(!is_readable(start..start + 8 * page));
        let mut bytes = 0;
        for_each_readable(start + 8..start + 8 * page - 8, |part| {
            assert!(!part.contains(&(start + 3 * page)));
            bytes += part.len();
        });
        assert_eq!(bytes, 7 * page - 16);
        assert_eq!(map_at(start..start + page), Err(Errno(libc::EEXIST)));
    }

    #[test]
    fn only_readable_pages_are_remembered_and_not_for_long() {
        let (page, start) = (system_page(), map(2048 * system_page()).unwrap());
        // SAFETY: the mapping is this test's.
        let guard = |at: usize| assert_eq!(unsafe { libc::mprotect(at as _, page, libc::PROT_NONE) }, 0);
        let guarded = [start + page, start + 1500 * page];
        guarded.into_iter().for_each(guard);
        remembering(|| {
            let twice = pages_of(&(start..start + 2048 * page)).flat_map(|at| [at, at + 8]);
            twice.for_each(|at| assert_eq!(page_is_readable(at), !guarded.contains(&(at & !8))));
            assert!(page_is_readable(start) && !page_is_readable(0));
        });
        guard(start);
        assert!(!page_is_readable(start) && !remembering(|| page_is_readable(start)));
    }
}
