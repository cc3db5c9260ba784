//! Mappings: making, moving and dropping them.

use core::sync::atomic::{AtomicUsize, Ordering};

use once_cell::race::OnceNonZeroUsize;

use super::{auxiliary, call, process};
use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::os::output::fatal;

const READ_WRITE: usize = (libc::PROT_READ | libc::PROT_WRITE) as usize;
const ANONYMOUS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
/// No system page is smaller.
pub const LEAST_SYSTEM_PAGE: usize = 4096;

/// The protection that [`map_pages_at`] gives.
static PAGE_PROTECTION: AtomicUsize = AtomicUsize::new(READ_WRITE);

/// Says whether code may run in what [`map_pages_at`] maps from now on.
pub fn set_pages_executable(is_executable: bool) {
    PAGE_PROTECTION.store(READ_WRITE | if is_executable { libc::PROT_EXEC as usize } else { 0 }, Ordering::Relaxed);
}

pub fn are_pages_executable() -> bool {
    PAGE_PROTECTION.load(Ordering::Relaxed) != READ_WRITE
}

/// The size of a system page.
pub fn system_page() -> usize {
    static SIZE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    SIZE.get_or_init(|| auxiliary::page_size().try_into().expect("a page size")).get()
}

/// The whole system pages inside `span`. If there is none, the empty answer still lies inside it.
pub fn whole_pages(span: Span) -> Span {
    span.aligned_inward(system_page())
}

/// `flags` never replace a mapping: a call that does may unmap the old one and then fail.
fn mmap(address: Address, size: usize, protection: usize, flags: i32) -> Result<Address, Errno> {
    debug_assert!(flags & libc::MAP_FIXED == 0);
    // SAFETY: nothing is replaced.
    unsafe { call(libc::SYS_mmap, [address.get(), size, protection, (ANONYMOUS | flags) as usize, usize::MAX, 0]) }
        .map(Address::new)
}

/// Maps zeroed memory wherever the kernel likes.
pub fn map(size: usize) -> Result<Address, Errno> {
    mmap(Address::NULL, size, READ_WRITE, 0)
}

/// Maps zeroed memory at `span`. `EEXIST` means that something else is there.
pub fn map_at(span: Span) -> Result<(), Errno> {
    map_protected_at(span, READ_WRITE)
}

/// Like [`map_at`], for memory that the program will get, and so may run code in.
pub fn map_pages_at(span: Span) -> Result<(), Errno> {
    map_protected_at(span, PAGE_PROTECTION.load(Ordering::Relaxed))
}

fn map_protected_at(span: Span, protection: usize) -> Result<(), Errno> {
    let address = mmap(span.start, span.len(), protection, libc::MAP_FIXED_NOREPLACE)?;
    if address == span.start {
        return Ok(());
    }
    // Old kernels and emulators take the address as a hint.
    // SAFETY: the mapping was just made, and nobody has seen it.
    unsafe { unmap(Span::sized(address, span.len())) };
    Err(Errno(libc::EEXIST))
}

/// Whether all the system pages of `span` are mapped, if the kernel says. This touches none, and grows no stack.
pub fn is_mapped(span: Span) -> Option<bool> {
    let start = span.start.align_down(system_page());
    // SAFETY: with these flags the call only checks that the range is mapped.
    match unsafe { call(libc::SYS_msync, [start.get(), span.end - start, libc::MS_ASYNC as usize]) } {
        Ok(_) => Some(true),
        Err(error) => (error == Errno::NO_MEMORY).then_some(false),
    }
}

/// The end of `span` that is mapped with no gap, if the kernel says.
pub fn mapped_tail(span: Span) -> Option<Span> {
    let tail =
        |pages: usize| Span::new(span.end.saturating_sub(pages * system_page()).align_down(system_page()), span.end);
    let (mut mapped, mut unmapped) = (0, 64);
    while tail(mapped).start > span.start && is_mapped(tail(unmapped))? {
        (mapped, unmapped) = (unmapped, unmapped * 4);
    }
    while tail(mapped).start > span.start && unmapped - mapped > 1 {
        let middle = mapped.midpoint(unmapped);
        *if is_mapped(tail(middle))? { &mut mapped } else { &mut unmapped } = middle;
    }
    Some(tail(mapped).within(span))
}

/// Maps the holes that a failed call has left in `span`: the kernel unmaps the old pages before it checks its limits.
#[cold]
fn mend(span: Span) {
    if is_mapped(span) != Some(false) {
        return;
    }
    match map_pages_at(span) {
        Ok(()) => {}
        Err(Errno(libc::EEXIST)) if span.len() > system_page() => {
            span.pieces(span.len().div_ceil(2).next_multiple_of(system_page())).for_each(mend)
        }
        Err(_) => fatal!("out of memory: the kernel took {span} from the heap, and does not give it back"),
    }
}

/// # Safety
/// The range must be the caller's, and never used again.
pub unsafe fn unmap(span: Span) -> bool {
    // SAFETY: the caller owns the range.
    span.is_empty() || unsafe { call(libc::SYS_munmap, [span.start.get(), span.len()]) }.is_ok()
}

/// # Safety
/// If the advice changes contents or what a child inherits, the range must be the caller's.
#[inline]
pub(super) unsafe fn advise(span: Span, advice: i32) -> Result<(), Errno> {
    // SAFETY: the caller vouches for the range.
    unsafe { call(libc::SYS_madvise, [span.start.get(), span.len(), advice as usize]) }.map(drop)
}

/// Gives whole system pages back. They read as zero only if this returns true: it fails on locked memory.
///
/// # Safety
/// The range must be the caller's, and its contents unneeded.
pub unsafe fn discard(span: Span) -> bool {
    // SAFETY: the caller owns the range.
    span.is_empty() || unsafe { advise(span, libc::MADV_DONTNEED) }.is_ok()
}

/// Moves system pages from the start of `source` to `target` without copying, and leaves their old place mapped but empty.
/// Returns their bytes. None moves to a target that is locked, since that cannot be emptied.
///
/// # Safety
/// Both ranges must be the caller's, and the target's contents unneeded.
pub unsafe fn move_pages(source: Span, target: Address) -> usize {
    let (place, flags) =
        (Span::sized(target, source.len()), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP);
    let arguments = [source.start.get(), source.len(), source.len(), flags as usize, target.get()];
    // SAFETY: the caller owns both ranges.
    unsafe {
        if !discard(place) {
            return 0;
        }
        if call(libc::SYS_mremap, arguments).is_ok() {
            return source.len();
        }
        mend(place);
        // From Linux 6.17 on, the call may have moved some mappings first, and does not say how many. Those now read as
        // zero. A page that was zero anyway may count as moved too, since the target is zero.
        let first_left = source.step_by(WORD).find(|at| at.read::<usize>() != 0);
        first_left.map_or(source.len(), |at| at.align_down(system_page()) - source.start)
    }
}

/// Asks for huge pages in `span`, or for none.
pub fn advise_huge(span: Span, huge: bool) {
    let advice = if huge { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: the advice changes no contents.
    let _ = unsafe { advise(span, advice) };
}

/// Splits the huge page around `address`, if there is one. Otherwise the kernel keeps all of it when a part is given back,
/// until memory is short. This takes about half a millisecond.
pub fn split_huge(address: Address) {
    // SAFETY: the advice changes no contents.
    let _ = unsafe { advise(Span::sized(address, system_page()), libc::MADV_COLD) };
}

/// How many bytes of the whole system pages in `span` are resident, if the kernel may be asked.
///
/// systemd's usual filter for services kills a process that asks, and no filter says what it allows.
pub fn resident_bytes(span: Span) -> Option<usize> {
    process::is_unfiltered().then_some(())?;
    let mut flags = [0u8; 512];
    let (span, step) = (whole_pages(span), flags.len() * system_page());
    let count = |piece: Span| {
        // SAFETY: `flags` has a byte for each page asked about.
        unsafe { call(libc::SYS_mincore, [piece.start.get(), piece.len(), flags.as_mut_ptr() as usize]) }.ok()?;
        Some(flags[..piece.len() / system_page()].iter().filter(|&&flag| flag & 1 != 0).count() * system_page())
    };
    span.pieces(step).map(count).sum()
}

/// Like [`clear`]. The whole pages of a long span are given back instead, so those that were never touched cost nothing.
///
/// # Safety
/// The range must be the caller's.
#[inline(always)]
pub unsafe fn clear_sparingly(span: Span) {
    const LONG: usize = 16 << 10;
    #[inline(never)]
    unsafe fn clear_long(span: Span) {
        let pages = whole_pages(span);
        // SAFETY: the caller owns the span.
        unsafe {
            let rest = if discard(pages) { span.without(pages) } else { [span, Span::EMPTY] };
            rest.into_iter().for_each(|part| clear(part));
        }
    }
    // SAFETY: the caller owns the span.
    unsafe { if span.len() < LONG { clear(span) } else { clear_long(span) } }
}

/// Fills `span` with zero bytes.
///
/// # Safety
/// The range must be the caller's.
#[inline]
pub unsafe fn clear(span: Span) {
    // SAFETY: the caller owns the range.
    unsafe { libc::memset(span.start.as_ptr(), 0, span.end - span.start) };
}

/// Copies `source` to `target`.
///
/// # Safety
/// Both ranges must be the caller's, and apart.
#[inline]
pub unsafe fn copy(source: Span, target: Address) {
    // SAFETY: the caller owns both ranges.
    unsafe {
        core::ptr::copy_nonoverlapping(source.start.as_ptr::<u8>(), target.as_ptr::<u8>(), source.end - source.start)
    };
}
