//! Whether young collections pay.
//!
//! They are tried after each collection of the whole heap. Each earns the share of such a collection's time that its
//! reclaimed bytes have saved, and pays its own time and the faults that it causes. They stop once they have lost enough.

use crate::collect::pacer::Census;
use crate::heap::sweep::Swept;
use crate::os::kernel::memory;

/// They stop when they have lost this share of a whole collection's time, and can save up no more than that.
const LOSS_SHARE: i64 = 10;
/// A whole collection counts as at least this dear, however fast it marks. Waiting for it also doubles the heap, and that
/// memory has to be touched and swept. More would buy memory with time.
const LEAST_NS_PER_KIB: u64 = 700;
/// What the first write to a protected system page costs.
const FAULT_NS: u64 = 1500;
/// The bytes between two of them, as a share of what a whole collection traces. Each has to look for writes in the whole
/// heap, which the kernel does more slowly than a barrier. Fewer bytes stay in the processor's cache.
const SHARE_BY_KERNEL: usize = 32;
const SHARE_BY_BARRIER: usize = 128;
const LEAST_INTERVAL: usize = 256 << 10;
/// This share of what they reclaim still counts towards the next whole collection, so that old garbage goes in the end.
const AGING_SHARE: usize = 16;

/// In the small heaps of tests they seldom pay. So a build with assertions makes this many in any case.
const FREE_TRIES: u32 = if cfg!(debug_assertions) { 10 } else { 0 };

#[derive(Clone, Copy)]
pub struct Account {
    balance_ns: i64,
    free_tries: u32,
}

fn traced(last: Census) -> usize {
    (last.marking() + last.leaves).max(1)
}

fn whole_cost_ns(last: Census, marking_ns: u64) -> u64 {
    marking_ns.max(traced(last) as u64 / 1024 * LEAST_NS_PER_KIB)
}

/// The bytes to allocate between two young collections.
pub fn interval(last: Census, is_by_kernel: bool) -> usize {
    (traced(last) / if is_by_kernel { SHARE_BY_KERNEL } else { SHARE_BY_BARRIER }).max(LEAST_INTERVAL)
}

/// How far a young collection that has `swept` this puts off the next whole one. Retired room brings that nearer.
pub fn won_bytes(swept: Swept) -> isize {
    (swept.dead - swept.dead / AGING_SHARE) as isize - swept.retired as isize
}

/// The time of the faults in so many protected `bytes`.
pub fn fault_ns(bytes: usize) -> u64 {
    (bytes / memory::system_page()) as u64 * FAULT_NS
}

impl Account {
    pub const NEW: Account = Account { balance_ns: 0, free_tries: FREE_TRIES };

    /// Whether a young collection that has cost this much could still be worth ending, if all its `bytes` died.
    pub fn may_pay(self, bytes: usize, cost_ns: u64, last: Census, marking_ns: u64) -> bool {
        let whole_ns = whole_cost_ns(last, marking_ns);
        let (gain_ns, most) = (gain_ns(bytes as isize, cost_ns, last, whole_ns), whole_ns as i64 / LOSS_SHARE);
        self.balance_ns + gain_ns >= -most || self.free_tries > 0
    }

    /// Books a young collection, in a heap whose `last` whole one marked for so long. Returns whether to make another. After
    /// a run of gains, one loss is excused however great, since the machine may be to blame.
    pub fn book(&mut self, won_bytes: isize, cost_ns: u64, last: Census, marking_ns: u64) -> bool {
        let whole_ns = whole_cost_ns(last, marking_ns);
        let (gain_ns, most) = (gain_ns(won_bytes, cost_ns, last, whole_ns), whole_ns as i64 / LOSS_SHARE);
        self.balance_ns = (self.balance_ns + gain_ns.max(-2 * most)).min(most);
        self.free_tries = self.free_tries.saturating_sub(1);
        self.balance_ns >= -most || self.free_tries > 0
    }
}

fn gain_ns(won_bytes: isize, cost_ns: u64, last: Census, whole_ns: u64) -> i64 {
    (i128::from(whole_ns) * won_bytes as i128 / traced(last) as i128) as i64 - cost_ns as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_of_gains_does_not_excuse_a_long_run_of_losses() {
        let (mut account, last) = (Account::NEW, Census { scanned: 1000, ..Census::default() });
        assert!((0..100).all(|_| account.book(30, 10_000, last, 1_000_000)));
        assert_eq!((0..100).take_while(|_| account.book(0, 30_000, last, 1_000_000)).count(), 6);
    }

    #[test]
    fn fast_marking_does_not_turn_off_those_that_save_memory() {
        let (mut account, last) = (Account::NEW, Census { scanned: 1 << 30, ..Census::default() });
        assert!((0..100).all(|_| account.book(32 << 20, 10_000_000, last, 100_000_000)));
    }
}
