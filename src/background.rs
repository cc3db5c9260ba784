//! The thread that `background=1` adds. It looks at the clock for a program that sleeps, as any slow path would.
//!
//! Near the memory limit of its control group it gives back all that it can, without waiting.

use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, Ordering};
use core::time::Duration;

use crate::base::relaxed::Relaxed;
use crate::collect::heaps::slots;
use crate::heap::giveback;
use crate::heap::process::HEAP;
use crate::os::kernel::{cgroup, process, time};
use crate::os::libc::internals;
use crate::os::output::say;
use crate::runtime::options::BACKGROUND;
use crate::runtime::own_threads;
use crate::runtime::sharing::Inside;
use crate::runtime::thread::Busy;

/// The longest sleep, which is also how long the thread can outlast the program's last one.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);
/// Memory is short when less than this share of the limit is left.
const SHORT_SHARE: usize = 8;
/// While that lasts, a full trim takes at most this share of the time.
const BUSY_SHARE: u64 = 20;

static IS_RUNNING: AtomicBool = AtomicBool::new(false);

/// Starts the thread if the option asks for it. The caller must hold no lock, since this calls `malloc`.
pub fn apply_options() {
    if BACKGROUND.get() && !IS_RUNNING.swap(true, Ordering::SeqCst) {
        // It gets the usual stack, since it runs the program's exit handlers if it is the last to end.
        // SAFETY: the body takes no argument.
        if !unsafe { own_threads::start(run, core::ptr::null_mut(), None) } {
            // Otherwise a change of any other option would try, and complain, again.
            BACKGROUND.set(false);
            IS_RUNNING.store(false, Ordering::SeqCst);
            say!(
                "cannot start the thread for background=1; memory goes back only while the program allocates or frees"
            );
        }
    }
}

/// Runs in the child of a `fork`. One from a signal handler that has interrupted the allocator gets no thread.
pub fn in_child() {
    if IS_RUNNING.get() {
        IS_RUNNING.set(false);
        (!Busy::now()).then(apply_options);
    }
}

extern "C" fn run(_: *mut c_void) -> *mut c_void {
    let _inside = Inside::enter();
    process::name_thread(c"hunkgc-trimmer");
    let mut next_trim_ns = 0;
    // A process ends with its last thread, so this one must not be the last for long.
    while !internals::is_last_thread() && is_still_wanted() {
        time::sleep(Duration::from_nanos(giveback::round_ns()).min(LONGEST_SLEEP));
        let start_ns = time::now_ns();
        let is_short = start_ns >= next_trim_ns && cgroup::is_near_memory_limit(SHORT_SHARE);
        give_back(is_short);
        if is_short {
            next_trim_ns = start_ns + (time::now_ns() - start_ns) * BUSY_SHARE;
        }
        clear_stack();
    }
    core::ptr::null_mut()
}

/// Whether to go on. If not, a later change of the option starts another thread.
fn is_still_wanted() -> bool {
    BACKGROUND.get() || {
        IS_RUNNING.store(false, Ordering::SeqCst);
        BACKGROUND.load(Ordering::SeqCst) && !IS_RUNNING.swap(true, Ordering::SeqCst)
    }
}

#[inline(never)]
fn give_back(is_short: bool) {
    if is_short {
        HEAP.trim(None);
    }
    HEAP.catch_up();
    slots::for_each_locked(
        |private| if is_short { _ = private.heap.give_back_free_pages() } else { private.heap.catch_up() },
    );
}

/// Wipes the addresses of free memory that the work has left. Once blocks lay there, they would hide leaks.
#[inline(never)]
fn clear_stack() {
    core::hint::black_box(&mut [0u8; 8 << 10]);
}
