//! How another thread learns which hunks of a cache will stay free while it gives their memory back.
//!
//! It holds the lock of the cache's lists, so the owner cannot switch pages. But the owner's fast path takes no lock, and
//! may be anywhere. There are two proofs:
//!
//! - The trimmer [raises](raise) a flag, which the owner tests *after* it has taken a hunk. If the owner is off its
//!   processor at some moment after that, then each taking either shows in the bitmap, or sees the flag and waits.
//! - For a page that is not current, the [count](counted_free) can show that none of its hunks is on the owner's stack.
//!
//! `tests/models.rs` runs this file under loom.

use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{AtomicBool, AtomicU64, fence};

/// Runs `trim` with the `flag` up, and tells it whether every free hunk will stay unwritten meanwhile.
/// `is_off_processor` must act as a full barrier in the owner when it returns true.
pub fn raise<T>(flag: &AtomicBool, is_off_processor: impl FnOnce() -> bool, trim: impl FnOnce(bool) -> T) -> T {
    flag.store(true, Relaxed);
    fence(SeqCst);
    let is_proven = is_off_processor();
    fence(SeqCst);
    flag.store(is_proven, Relaxed);
    let result = trim(is_proven);
    flag.store(false, Release);
    result
}

/// Copies the free bitmap of a filed page that has `hunks`. Returns whether the page has counted all of those as free.
///
/// A hunk's bit is set before it is counted, and one on the stack is not counted. So with the count read first, the copy
/// has every counted hunk, and if it has no more then none is on the stack.
pub fn counted_free<'a>(
    hunks: usize,
    used: impl FnOnce() -> usize,
    words: impl Iterator<Item = &'a AtomicU64>,
    copy: &mut [u64],
) -> bool {
    let mut total = used();
    for (place, word) in copy.iter_mut().zip(words) {
        *place = word.load(Acquire);
        total += place.count_ones() as usize;
    }
    total == hunks
}
