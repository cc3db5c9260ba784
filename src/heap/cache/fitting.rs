//! Finding the common sizes that their classes waste memory on, such as a page with a header.
//!
//! A request that needs a new page votes for its size, so votes go by bytes and cost the fast path nothing. A class in
//! which one size stays well ahead of all others together gets a smaller, fitted class for it.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use super::bin::Bins;
use crate::base::relaxed::Relaxed;
use crate::heap::page::class::{ALIGNMENT, Class, MANUAL_CLASSES};

/// The lead that wins. A smaller one spends the few fitted classes on sizes that are only passing.
const WINNING_LEAD: u32 = 8;
/// A size is worth a class if it wastes more than this share now.
const WASTED_SHARE: usize = 16;

/// For each class, the size that leads, and by how many votes. A vote that is lost to a race does no harm.
static BALLOTS: [[AtomicU32; 2]; MANUAL_CLASSES] = [const { [const { AtomicU32::new(0) }; 2] }; _];
static IS_FITTING: AtomicBool = AtomicBool::new(false);

pub fn vote(class: Class, size: usize) {
    let ([leader, lead], size) = (&BALLOTS[class.index()], size.next_multiple_of(ALIGNMENT));
    if lead.get() == 0 {
        leader.set(size as u32);
    }
    let is_leader = leader.get() == size as u32;
    lead.set(if is_leader { WINNING_LEAD.min(lead.get() + 1) } else { lead.get().saturating_sub(1) });
    let is_worthwhile = size > 0 && class.size() - size > size / WASTED_SHARE;
    if is_leader && lead.get() == WINNING_LEAD && is_worthwhile && !IS_FITTING.swap(true, Ordering::Acquire) {
        // Another thread may just have done it.
        if let Some(fitted) = (Class::of_manual(size) == Some(class)).then(|| class.fit(size)).flatten() {
            Bins::redirect(class, fitted);
        }
        lead.set(0);
        IS_FITTING.store(false, Ordering::Release);
    }
}
