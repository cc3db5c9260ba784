//! A sequence lock: one thread changes some atomics with no waiting, and readers learn whether they saw a change half done.
//!
//! The version is odd while the data are whole. So it starts out even, and nothing is read before the first change.
//!
//! `tests/models.rs` runs this file under loom.

use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::atomic::{AtomicU32, fence};

/// Runs `change`, on the one thread that writes.
#[inline(always)]
pub fn write(version: &AtomicU32, change: impl FnOnce()) {
    let changing = version.load(Relaxed).wrapping_add(1) & !1;
    version.store(changing, Relaxed);
    fence(Release);
    change();
    version.store(changing + 1, Release);
}

/// Runs `look` if the data are whole, and returns its result if they stayed so.
#[inline(always)]
pub fn read<T>(version: &AtomicU32, look: impl FnOnce() -> T) -> Option<T> {
    let before = version.load(Acquire);
    let seen = (before & 1 == 1).then(look)?;
    fence(Acquire);
    (version.load(Relaxed) == before).then_some(seen)
}
