//! The lock-free protocols, run under loom through the interleavings and reorderings that it models.

use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use loom::sync::atomic::{self, AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use loom::sync::{Arc, Mutex};
use loom::thread;

#[path = "../src/runtime/stop/gate.rs"]
#[allow(dead_code)]
mod gate;
#[path = "../src/heap/cache/handshake.rs"]
mod handshake;
#[path = "../src/heap/page/remote.rs"]
mod remote;
#[path = "../src/trace/parallel/termination.rs"]
mod termination;
#[path = "../src/heap/cache/version.rs"]
mod version;

use remote::RemoteFree;

/// loom treats sequentially consistent accesses as merely acquire and release, but it models the fence.
fn order_after_update() {
    atomic::fence(SeqCst);
}

/// Stand in for the library's lock and for the kernel's sleep, on which the gate is built.
#[derive(Default)]
struct RawLock(AtomicBool);

impl RawLock {
    fn acquire(&self) {
        while self.0.compare_exchange(false, true, Acquire, Relaxed).is_err() {
            thread::yield_now();
        }
    }

    fn release(&self) {
        self.0.store(false, Release);
    }
}

mod futex {
    pub fn wait(_: &super::AtomicU32, _: u32, _: Option<core::time::Duration>) -> bool {
        loom::thread::yield_now();
        true
    }

    pub fn wake(_: &super::AtomicU32, _: u32) {}
}

/// Runs a model that is too large to exhaust, with a bound on how often threads are preempted.
fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}

/// A page of one bitmap word with every hunk live, and its owner's list of pending pages.
#[derive(Default)]
struct Page {
    owner: AtomicUsize,
    free: AtomicU64,
    remote: AtomicU64,
    times_listed: Mutex<usize>,
}

impl Page {
    /// Returns whether the free was accepted.
    fn free_remotely(&self, bit: u64) -> bool {
        let outcome = remote::free(&self.owner, &self.free, &self.remote, bit);
        if outcome == RemoteFree::TellOwner {
            let mut times_listed = self.times_listed.lock().unwrap();
            *times_listed += usize::from(remote::flag(&self.owner));
        }
        outcome != RemoteFree::DoubleFree
    }

    /// The owner's `free`: the fast path reads only the free bitmap, and only while no flag is set.
    fn free_locally(&self, bit: u64) -> bool {
        let is_fast = self.owner.load(Relaxed) & remote::PENDING == 0;
        let freed = if is_fast { self.free.load(Relaxed) } else { remote::freed(&self.free, &self.remote) };
        self.free.store(self.free.load(Relaxed) | (bit & !freed), Relaxed);
        freed & bit == 0
    }

    /// Merges, but only if the page is listed.
    fn merge(&self) -> Result<usize, usize> {
        let mut times_listed = self.times_listed.lock().unwrap();
        match core::mem::take(&mut *times_listed) {
            0 => Ok(0),
            1 => remote::merge(&self.owner, [[&self.free, &self.remote]].into_iter(), |_, _| {}),
            _ => panic!("a page was listed twice"),
        }
    }
}

fn spawn_on<T: 'static>(page: &Arc<Page>, work: fn(&Page) -> T) -> thread::JoinHandle<T> {
    let page = page.clone();
    thread::spawn(move || work(&page))
}

#[test]
fn no_remote_free_is_lost_or_counted_twice() {
    check(|| {
        let page = Arc::new(Page::default());
        assert!(page.free_remotely(1));
        let others = [spawn_on(&page, |page| page.free_remotely(2)), spawn_on(&page, |page| page.free_remotely(4))];
        let early = page.merge().unwrap();
        assert!(page.free_locally(8));
        assert!(others.into_iter().all(|other| other.join().unwrap()));
        assert_eq!(early + page.merge().unwrap(), 3);
        assert_eq!((page.free.load(Relaxed), page.remote.load(Relaxed)), (15, 0));
    });
}

#[test]
fn a_second_remote_free_is_caught_even_during_a_merge() {
    loom::model(|| {
        let page = Arc::new(Page::default());
        assert!(page.free_remotely(1));
        let second = spawn_on(&page, |page| page.free_remotely(1));
        assert_eq!(page.merge(), Ok(1));
        assert!(!second.join().unwrap());
    });
}

#[test]
fn a_local_free_after_a_remote_one_is_caught() {
    loom::model(|| {
        let page = Arc::new(Page::default());
        assert!(page.free_remotely(2));
        let first = spawn_on(&page, |page| page.free_remotely(1));
        page.merge().unwrap();
        assert!(first.join().unwrap());
        assert!(!page.free_locally(1));
    });
}

#[test]
fn two_frees_at_the_same_instant_are_caught_by_the_next_merge() {
    loom::model(|| {
        let page = Arc::new(Page::default());
        let other = spawn_on(&page, |page| page.free_remotely(1));
        let both_accepted = page.free_locally(1) & other.join().unwrap();
        assert!(!both_accepted || page.merge() == Err(0));
    });
}

/// A page is released by a third thread only once its owner, which is still freeing, has made its last access to it.
#[test]
fn a_page_is_reclaimed_only_after_its_owner_has_finished_with_it() {
    check(|| {
        let (page, used) = (Arc::new(Page::default()), Arc::new(AtomicUsize::new(3)));
        assert!(page.free_remotely(1));
        let other = spawn_on(&page, |page| page.free_remotely(2));
        let owner = thread::spawn({
            let (page, used) = (page.clone(), used.clone());
            move || {
                assert!(page.free_locally(4));
                used.store(2, Release);
            }
        });
        if remote::are_all([&page.remote].into_iter(), || used.load(Acquire)) {
            assert_eq!(remote::freed(&page.free, &page.remote), 7);
        }
        assert!(other.join().unwrap());
        owner.join().unwrap();
        assert!(remote::are_all([&page.remote].into_iter(), || used.load(Acquire)));
    });
}

#[test]
fn a_reader_never_trusts_a_claim_that_is_half_changed_or_was_never_made() {
    check(|| {
        let bin = Arc::new((AtomicU32::new(0), AtomicUsize::new(0), AtomicUsize::new(0)));
        let look = |bin: &(AtomicU32, AtomicUsize, AtomicUsize)| {
            version::read(&bin.0, || (bin.1.load(Relaxed), bin.2.load(Relaxed)))
        };
        // loom tries no other order if the reader goes first, since the writer's own load hides the reader's from it.
        let reader = thread::spawn({
            let bin = bin.clone();
            move || look(&bin)
        });
        for cursor in [10, 20] {
            version::write(&bin.0, || {
                bin.1.store(cursor, Relaxed);
                bin.2.store(cursor + 5, Relaxed);
            });
        }
        assert!(matches!(reader.join().unwrap(), None | Some((10, 15) | (20, 25))));
        assert_eq!(look(&bin), Some((20, 25)));
    });
}

/// Work that markers share: an item of depth n leads to one of depth n - 1.
struct Trace {
    termination: termination::Termination,
    shared: Mutex<Vec<u32>>,
    has_shared: AtomicBool,
    done: AtomicUsize,
}

struct Marker<'a> {
    trace: &'a Trace,
    held: Option<u32>,
}

impl termination::WorkSource for Marker<'_> {
    fn take(&mut self) -> bool {
        let mut shared = self.trace.shared.lock().unwrap();
        self.held = shared.pop();
        self.trace.has_shared.store(!shared.is_empty(), SeqCst);
        self.held.is_some()
    }

    fn looks_promising(&self) -> bool {
        self.trace.has_shared.load(SeqCst)
    }

    fn pause(&self, _: u32) {
        thread::yield_now();
    }
}

impl Marker<'_> {
    fn work_until_over(&mut self) {
        loop {
            if let Some(depth @ 1..) = self.held.take() {
                let mut shared = self.trace.shared.lock().unwrap();
                shared.push(depth - 1);
                self.trace.has_shared.store(true, SeqCst);
            }
            self.trace.done.fetch_add(1, Relaxed);
            if !self.trace.termination.refill(self) {
                return;
            }
        }
    }
}

#[test]
fn a_trace_ends_for_every_marker_and_only_when_all_work_is_done() {
    const DEPTH: u32 = 2;
    check(|| {
        let (shared, has_shared, done) = Default::default();
        let trace = Arc::new(Trace { termination: termination::Termination::new(), shared, has_shared, done });
        let helper = thread::spawn({
            let trace = trace.clone();
            move || {
                let mut marker = Marker { trace: &trace, held: None };
                if trace.termination.join(&mut marker) {
                    marker.work_until_over();
                }
            }
        });
        Marker { trace: &trace, held: Some(DEPTH) }.work_until_over();
        assert_eq!(trace.done.load(Relaxed), DEPTH as usize + 1);
        helper.join().unwrap();
    });
}

/// A thread at the gate, which has a counter that it bumps each time it has run on.
type Stopped = Arc<(gate::Gate<u32, 1>, AtomicUsize)>;

fn pass_once(stopped: &Stopped) -> thread::JoinHandle<()> {
    let stopped = stopped.clone();
    thread::spawn(move || {
        stopped.0.pass(7, 70);
        stopped.1.fetch_add(1, SeqCst);
    })
}

/// Between two stops the thread may leave or not. If the second finds it on the list, it must not be running.
#[test]
fn a_thread_that_a_stop_finds_at_the_gate_stays_there() {
    check(|| {
        let stopped = Stopped::default();
        let (gate, runs) = &*stopped;
        gate.close();
        let other = pass_once(&stopped);
        assert!(gate.await_count(1, core::time::Duration::MAX));
        // SAFETY: nothing found is kept across an opening.
        unsafe {
            gate.open();
            gate.close();
            if gate.count() == 1 {
                thread::yield_now();
                assert_eq!((gate.find(7), runs.load(SeqCst)), (Some(&70), 0));
            }
            gate.open();
        }
        other.join().unwrap();
        assert_eq!(gate.count(), 0);
    });
}

/// The straggler comes just as the gate opens for the others.
#[test]
fn a_straggler_is_held_and_reported_whenever_it_comes() {
    check(|| {
        let stopped = Stopped::default();
        let (gate, runs) = &*stopped;
        gate.close();
        let other = pass_once(&stopped);
        // SAFETY: nothing found is kept across an opening.
        unsafe {
            gate.hold_only(7);
            while gate.straggler().is_some() {
                gate.await_straggler(core::time::Duration::MAX);
            }
            gate.close();
            assert_eq!((gate.find(7), runs.load(SeqCst)), (Some(&70), 0));
            gate.open();
        }
        other.join().unwrap();
    });
}

/// The owner takes a hunk and writes to it, while another thread gives back the memory of the hunks that it sees free.
///
/// loom cannot take a thread off its processor. The barrier that this gives lies between any two of its instructions, so
/// the owner has one where it matters, between its store and its look at the flag.
#[test]
fn a_sleepers_new_block_is_never_given_back() {
    check(|| {
        let cache = Arc::new((AtomicBool::new(false), AtomicU64::new(1), AtomicUsize::new(0)));
        let owner = thread::spawn({
            let cache = cache.clone();
            move || {
                let (flag, free, contents) = &*cache;
                free.store(0, Release);
                atomic::fence(SeqCst);
                while flag.load(Acquire) {
                    thread::yield_now();
                }
                contents.swap(7, Relaxed);
            }
        });
        let (flag, free, contents) = &*cache;
        handshake::raise(
            flag,
            || true,
            |is_still| (is_still && free.load(Acquire) == 1).then(|| contents.swap(0, Relaxed)),
        );
        owner.join().unwrap();
        assert_eq!(contents.load(Relaxed), 7);
    });
}

/// Hunk 0 is on the owner's stack, and so may be taken at any time. The owner frees hunk 1 meanwhile, and counts that.
#[test]
fn a_count_never_vouches_for_a_hunk_on_the_stack() {
    check(|| {
        let page = Arc::new((AtomicU64::new(0b001), AtomicUsize::new(3)));
        let owner = thread::spawn({
            let page = page.clone();
            move || {
                page.0.store(0b011, Release);
                page.1.store(2, Release);
                page.0.store(0b010, Release);
            }
        });
        let mut copy = [0];
        let is_counted = handshake::counted_free(3, || page.1.load(Acquire), [&page.0].into_iter(), &mut copy);
        assert!(!is_counted || copy[0] & 1 == 0);
        owner.join().unwrap();
        assert!(handshake::counted_free(3, || page.1.load(Acquire), [&page.0].into_iter(), &mut copy));
    });
}
