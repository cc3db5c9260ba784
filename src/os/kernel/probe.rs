//! Asking what can be read, and reading what other parts of the program own.

use core::mem::MaybeUninit;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;

use once_cell::race::OnceBool;

use super::call;
use super::memory::{LEAST_SYSTEM_PAGE, system_page};
use super::process::ThreadId;
use crate::base::address::{Address, AtomicAddress, Span};
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::os::arch;

/// The pages that were found readable, each in a place that its number picks. An entry has the page's number, and
/// above that the round in which it was found, so that a new round needs no clearing and no entry is an address.
static KNOWN_PAGES: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];
static ROUND: AtomicU64 = AtomicU64::new(0);
const ROUND_SHIFT: u32 = 44;
/// The thread pointer of the thread that has the table, or null.
static REMEMBERER: AtomicAddress = AtomicAddress::null();

/// Runs `work`, and meanwhile asks the kernel only once about a page that the calling thread can read.
///
/// # Safety
/// No page may become unreadable meanwhile, and no other thread may be in this function.
pub unsafe fn remembering<T>(work: impl FnOnce() -> T) -> T {
    ROUND.set(ROUND.get().wrapping_add(1 << ROUND_SHIFT));
    if ROUND.get() == 0 {
        KNOWN_PAGES.iter().for_each(|entry| entry.set(0));
    }
    REMEMBERER.set(arch::thread_pointer());
    let result = work();
    REMEMBERER.set(Address::NULL);
    result
}

/// Whether the system page that holds `address` can be read.
pub fn page_is_readable(address: Address) -> bool {
    let page = address.align_down(system_page());
    let number = page.get() / LEAST_SYSTEM_PAGE;
    if REMEMBERER.get() != arch::thread_pointer() || number == 0 || number >> ROUND_SHIFT != 0 {
        return ask_kernel(page);
    }
    // Stacks lie a power of two and a page apart, which an odd factor spreads over the table.
    let (place, entry) = (&KNOWN_PAGES[number * 5 % KNOWN_PAGES.len()], ROUND.get() | number as u64);
    let is_readable = place.get() == entry || ask_kernel(page);
    if is_readable {
        place.set(entry);
    }
    is_readable
}

fn ask_kernel(page: Address) -> bool {
    // The kernel reads the new mask before it rejects the operation, so the error tells which of them failed.
    // SAFETY: the operation is invalid, so nothing changes.
    !page.is_null()
        && unsafe { call(libc::SYS_rt_sigprocmask, [usize::MAX, page.get(), 0, 8]) } != Err(Errno(libc::EFAULT))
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
pub fn populates(span: Span) -> bool {
    let start = span.start.align_down(system_page());
    // SAFETY: the advice only reads.
    let populate =
        || unsafe { call(libc::SYS_madvise, [start.get(), span.end - start, libc::MADV_POPULATE_READ as _]) };
    span.len() > 2 * system_page() && populate_checks() && populate().is_ok()
}

fn pages_of(span: Span) -> impl Iterator<Item = Address> {
    Span::new(span.start.align_down(system_page()), span.end).step_by(system_page())
}

/// Whether all of `span` can be read.
pub fn is_readable(span: Span) -> bool {
    span.is_empty() || populates(span) || pages_of(span).all(page_is_readable)
}

/// Calls `part` with each of the longest readable parts of `span`.
pub fn for_each_readable(mut span: Span, mut part: impl FnMut(Span)) {
    if populates(span) {
        return part(span);
    }
    while !span.is_empty() {
        let unreadable = pages_of(span).find(|&page| !page_is_readable(page)).unwrap_or(span.end);
        if span.start < unreadable {
            part(Span::new(span.start, unreadable));
        }
        span.start = unreadable.saturating_add(system_page());
    }
}

/// Where the readable start of `span` ends.
pub fn readable_end(span: Span) -> Address {
    let unreadable = (!populates(span)).then(|| pages_of(span).find(|&page| !page_is_readable(page)));
    unreadable.flatten().map_or(span.end, |page| page.max(span.start))
}

/// The place of a value that another part of the program owns, if that is aligned and readable.
pub fn try_view<T>(address: Address) -> Option<NonNull<T>> {
    let is_valid =
        address.is_aligned(align_of::<T>()) && is_readable(Span::new(address, address.checked_add(size_of::<T>())?));
    NonNull::new(address.as_ptr::<T>()).filter(|_| is_valid)
}

/// Reads a value that another part of the program owns and may have unmapped.
pub fn try_read<T: Copy>(address: Address) -> Option<T> {
    // SAFETY: the address is aligned and readable; callers read only integers and structures of them.
    try_view(address).map(|place| unsafe { place.read_volatile() })
}

/// Fills `copy` from `source`, which another thread may protect or unmap at any moment. Returns whether all was readable.
pub fn try_copy<T>(source: Address, copy: &mut [MaybeUninit<T>]) -> bool {
    let len = size_of_val(copy);
    let (to, from, thread) = ([copy.as_mut_ptr() as usize, len], [source.get(), len], ThreadId::current().0 as usize);
    // SAFETY: the call writes only to the copy.
    unsafe {
        call(libc::SYS_process_vm_readv, [thread, to.as_ptr() as usize, 1, from.as_ptr() as usize, 1, 0]) == Ok(len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::kernel::memory::{map, map_at};

    #[test]
    fn readable_parts_leave_out_a_guard_page() {
        let (page, start) = (system_page(), map(8 * system_page()).unwrap());
        assert!(is_readable(Span::sized(start, 8 * page)));
        // SAFETY: the mapping is this test's.
        assert_eq!(unsafe { libc::mprotect((start + 3 * page).as_ptr(), page, libc::PROT_NONE) }, 0);
        assert!(!is_readable(Span::sized(start, 8 * page)));
        let mut bytes = 0;
        for_each_readable(Span::new(start + 8, start + 8 * page - 8), |part| {
            assert!(!part.contains(start + 3 * page));
            bytes += part.len();
        });
        assert_eq!(bytes, 7 * page - 16);
        assert_eq!(map_at(Span::sized(start, page)), Err(Errno(libc::EEXIST)));
    }

    #[test]
    fn only_readable_pages_are_remembered_and_not_for_long() {
        let (page, start) = (system_page(), map(2048 * system_page()).unwrap());
        // SAFETY: the mapping is this test's.
        let guard = |at: Address| assert_eq!(unsafe { libc::mprotect(at.as_ptr(), page, libc::PROT_NONE) }, 0);
        let guarded = [start + page, start + 1500 * page];
        guarded.into_iter().for_each(guard);
        let ask_twice = || {
            let twice = pages_of(Span::sized(start, 2048 * page)).flat_map(|at| [at, at + 8]);
            twice.for_each(|at| assert_eq!(page_is_readable(at), !guarded.contains(&at.align_down(page))));
            assert!(page_is_readable(start) && !page_is_readable(Address::NULL));
        };
        // SAFETY: no other test remembers, and this thread asks only about its own mapping.
        unsafe { remembering(ask_twice) };
        guard(start);
        // SAFETY: as above.
        assert!(!page_is_readable(start) && !unsafe { remembering(|| page_is_readable(start)) });
    }
}
