//! Keeping collections of the process heap off, without starving them.
//!
//! One count has the inhibitions of all threads, since any thread may end one. Threads that take turns could keep it above
//! zero for ever. So a thread that wants a pause makes a [`Request`], which holds up new inhibitions while it waits for
//! those under way. Every wait is bounded, since the two threads may be waiting for each other.

use super::heaps::AnyHeap;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::time::Duration;

use crate::base::relaxed::Relaxed;
use crate::heap::process::{self, HEAP};
use crate::os::kernel::signal::Blocked;
use crate::os::kernel::{futex, time};
use crate::os::output::say_once;
use crate::runtime::thread::{Busy, local};

/// How long an allocation waits for other threads' inhibitions, and how long a new inhibition gives way to a request. It
/// has to outlast the time slices of a few threads, since one may have lost its processor in the middle of its update.
pub const BRIEFLY: Duration = Duration::from_millis(100);
/// How long a leak check or an audit waits for them.
pub const PATIENTLY: Duration = Duration::from_secs(2);
/// The program is told once it has missed collections in this many separate inhibitions, and has this much garbage.
const MISSES_TO_TELL: u32 = 8;
const BYTES_TO_TELL: usize = 32 << 20;

/// In `REQUESTS`: one that waits, and one that has been granted.
const WAITING: u32 = 1;
const GRANTED: u32 = 1 << 16;

/// The `hunkgc` command reads this from outside, before a live check.
pub static INHIBITIONS: AtomicU32 = AtomicU32::new(0);
static INTERNAL: AtomicU32 = AtomicU32::new(0);
static REQUESTS: AtomicU32 = AtomicU32::new(0);
/// A request has waited in vain, and the inhibitions have not all ended since.
static HAS_REFUSED: AtomicBool = AtomicBool::new(false);
/// The inhibitions since the last collection in which an allocation found one due.
static MISSES: AtomicU32 = AtomicU32::new(0);

fn count_down(count: &AtomicU32) {
    let _ = count.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

/// Sleeps while `word` holds `seen`, but not past `end_ns`. Returns false if that time has come.
fn wait_until(word: &AtomicU32, seen: u32, end_ns: u64) -> bool {
    end_ns
        .checked_sub(time::now_ns())
        .inspect(|&left| _ = futex::wait(word, seen, Some(Duration::from_nanos(left))))
        .is_some()
}

fn after(time: Duration) -> u64 {
    time::now_ns() + time.as_nanos() as u64
}

/// The calling thread's inhibitions. Another thread may have ended some.
fn own() -> u32 {
    local().inhibitions.get().min(INHIBITIONS.load(SeqCst))
}

pub fn is_own() -> bool {
    own() > 0
}

/// Whether some inhibition is under way. While a request is granted, the program's are only about to begin.
pub fn is_on(is_granted: bool) -> bool {
    INTERNAL.load(SeqCst) > 0 || (!is_granted && INHIBITIONS.load(SeqCst) > 0)
}

pub fn begin() {
    let (depth, has_others) = (local().inhibitions.get(), INHIBITIONS.fetch_add(1, SeqCst) > 0);
    let depth = if has_others { depth } else { 0 };
    if REQUESTS.load(SeqCst) != 0 && depth == 0 {
        give_way();
    }
    local().inhibitions.set(depth + 1);
}

/// Takes a new inhibition back until the requests are over, or until those that wait have had their time.
#[cold]
fn give_way() {
    let end_ns = after(BRIEFLY);
    // A pause would wait for a signal handler that has interrupted the allocator, and for a callback.
    while let requests @ 1.. = REQUESTS.load(SeqCst)
        && !Busy::now()
        && !HEAP.is_tracing()
        && (requests >= GRANTED || time::now_ns() < end_ns)
    {
        withdraw();
        wait_until(&REQUESTS, requests, if requests >= GRANTED { after(BRIEFLY) } else { end_ns });
        INHIBITIONS.fetch_add(1, SeqCst);
    }
}

fn withdraw() {
    count_down(&INHIBITIONS);
    if REQUESTS.load(SeqCst) != 0 {
        futex::wake(&INHIBITIONS, u32::MAX);
    }
}

pub fn end() {
    let local = local();
    local.inhibitions.set(local.inhibitions.get().saturating_sub(1));
    withdraw();
    if HAS_REFUSED.get() && INHIBITIONS.load(SeqCst) == 0 {
        HAS_REFUSED.set(false);
        AnyHeap::Process.collector().pacer.resume();
    }
    if local.has_missed_collection.get() && local.inhibitions.get() == 0 {
        local.has_missed_collection.set(false);
        // Only an allocation that refills a bin asks whether to collect. In a loop that may always be an inhibited one.
        process::existing_cache().inspect(|cache| cache.retire_collectable(&HEAP));
    }
}

/// Notes that an allocation has found the heap `overdue` by this many bytes, in an inhibition of its own thread.
pub fn note_missed_collection(overdue: usize) {
    let is_new = !local().has_missed_collection.swap(true, SeqCst);
    if MISSES.fetch_add(is_new.into(), SeqCst) >= MISSES_TO_TELL && overdue >= BYTES_TO_TELL {
        say_once!(
            "nothing is collected, because every allocation lies between gc_inhibit and gc_allow; allocate outside them, or call gc_heap_safepoint(NULL) now and then"
        );
    }
}

pub fn note_collection() {
    MISSES.set(0);
}

/// A wish to pause while no other thread is in an inhibition. Once it is granted, none begins until it is dropped.
pub struct Request {
    pub is_granted: bool,
    /// A handler that began an inhibition would wait for its own thread.
    _blocked: Blocked,
}

impl Request {
    /// Waits for at most `limit`.
    pub fn make(limit: Duration) -> Request {
        let (_blocked, end_ns, own) = (Blocked::program_signals(), after(limit), own());
        REQUESTS.fetch_add(WAITING, SeqCst);
        let is_granted = loop {
            let count = INHIBITIONS.load(SeqCst);
            if count <= own {
                // A thread that counts itself after the second look sees the grant, and gives way for as long as it lasts.
                REQUESTS.fetch_add(GRANTED, SeqCst);
                if INHIBITIONS.load(SeqCst) <= own {
                    break true;
                }
                REQUESTS.fetch_sub(GRANTED, SeqCst);
            } else if !wait_until(&INHIBITIONS, count, end_ns) {
                HAS_REFUSED.set(true);
                break false;
            }
        };
        end_requests(WAITING);
        Request { is_granted, _blocked }
    }
}

fn end_requests(amount: u32) {
    if REQUESTS.fetch_sub(amount, SeqCst) == amount {
        futex::wake(&REQUESTS, u32::MAX);
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if self.is_granted {
            end_requests(GRANTED);
        }
    }
}

/// While one exists, the process heap is not collected. Unlike the program's inhibitions, it holds up no request.
pub struct InternalInhibition(());

impl InternalInhibition {
    pub fn begin() -> InternalInhibition {
        INTERNAL.fetch_add(1, SeqCst);
        local().internal_inhibitions.fetch_add(1, SeqCst);
        InternalInhibition(())
    }
}

impl Drop for InternalInhibition {
    fn drop(&mut self) {
        count_down(&local().internal_inhibitions);
        count_down(&INTERNAL);
    }
}

/// The child of a `fork` keeps only the inhibitions of its one thread.
pub fn in_child() {
    let internal = local().internal_inhibitions.get().min(INTERNAL.get());
    for (count, kept) in [(&INHIBITIONS, own()), (&INTERNAL, internal), (&REQUESTS, 0)] {
        // Not writing spares most children the copy of a page.
        if count.get() != kept {
            count.set(kept);
        }
    }
}
