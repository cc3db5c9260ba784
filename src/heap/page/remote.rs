//! Frees by threads other than a page's owner.
//!
//! Only the owner writes the free bitmap, so its own frees need no atomic operation. Any other thread sets a bit in the
//! remote bitmap, and the first to do so flags the page as pending and tells the owner, which merges the two later.
//! The flag also turns the owner's `free` away from the fast path, to one that reads both bitmaps.
//!
//! `tests/models.rs` runs this file under loom.

use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{self, AtomicU64, AtomicUsize};

/// Set in an owner word while the page is on its owner's list of pages to merge.
pub const PENDING: usize = 1 << 63;

/// The hunks that somebody has freed. A merge sets `free` before it clears `remote`, so this order misses none.
#[inline(always)]
pub fn freed(free: &AtomicU64, remote: &AtomicU64) -> u64 {
    remote.load(Acquire) | free.load(Acquire)
}

#[derive(Debug, PartialEq, Eq)]
pub enum RemoteFree {
    Done,
    /// The caller must take the owner's lock, and list the page if [`flag`] says so.
    TellOwner,
    DoubleFree,
}

/// Frees a hunk, unless somebody has.
#[inline(always)]
pub fn free(owner: &AtomicUsize, free: &AtomicU64, remote: &AtomicU64, bit: u64) -> RemoteFree {
    if freed(free, remote) & bit != 0 || remote.fetch_or(bit, SeqCst) & bit != 0 {
        return RemoteFree::DoubleFree;
    }
    super::order_after_update();
    if owner.load(SeqCst) & PENDING == 0 { RemoteFree::TellOwner } else { RemoteFree::Done }
}

/// Flags a page, under its owner's lock. Returns whether it was not flagged yet.
pub fn flag(owner: &AtomicUsize) -> bool {
    owner.fetch_or(PENDING, SeqCst) & PENDING == 0
}

/// Merges a page's remote frees, under its owner's lock. Returns their number, or the index of a hunk freed twice.
/// `merged` sees the bits of each word.
pub fn merge<'a>(
    owner: &AtomicUsize,
    words: impl Iterator<Item = [&'a AtomicU64; 2]>,
    mut merged: impl FnMut(usize, u64),
) -> Result<usize, usize> {
    // A free that comes after this either is seen below, or sees no flag and tells the owner again.
    owner.fetch_and(!PENDING, SeqCst);
    atomic::fence(SeqCst);
    let mut count = 0;
    for (word, [free, remote]) in words.enumerate() {
        let bits = remote.load(Acquire);
        if bits != 0 {
            let already = free.load(Relaxed);
            if already & bits != 0 {
                return Err(word * 64 + (already & bits).trailing_zeros() as usize);
            }
            free.store(already | bits, Release);
            remote.fetch_and(!bits, Release);
            count += bits.count_ones() as usize;
            merged(word, bits);
        }
    }
    Ok(count)
}

/// Whether other threads have freed all hunks that a filed page counts as `used`. The owner may be running, and freeing.
///
/// The bits are read first. Until a merge, which takes the lock that the caller has, they only grow and the count only
/// falls. So if the two are equal the owner has finished its last free of the page, and has nothing left to free.
pub fn are_all<'a>(words: impl Iterator<Item = &'a AtomicU64>, used: impl FnOnce() -> usize) -> bool {
    words.map(|word| word.load(Acquire).count_ones() as usize).sum::<usize>() == used()
}
