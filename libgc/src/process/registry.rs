//! The threads that the client has registered, by their thread pointers.
//!
//! Collections stop and scan the others too. But only these can be suspended, and the client hears only of these. A
//! thread that can be joined is remembered until it has been, since the client cannot know whether it has ended.

use core::ffi::c_void;
use core::sync::atomic::{AtomicU32, Ordering};

use hunkgc::embed::{Address, AddressMap, EndHook, Fork, Lock, Relaxed, address_map, futex, thread_pointer};

use crate::base::lock::{self, Held};
use crate::base::messages::fail;
use crate::base::settings::Variable;

struct Entry {
    /// The address of the variable that has its stack's bottom.
    bottom: Address,
    /// Changed only under the allocation lock.
    is_suspended: bool,
    /// `GC_pthread_create` has started it, and it is not detached.
    is_joinable: bool,
    /// Then another thread may have its pointer, if the client has joined it by other means.
    has_ended: bool,
}

static REGISTERED: Lock<AddressMap<Entry>> = Lock::new(address_map());
/// Counts the ends of suspensions, for the threads that wait for theirs.
static RESUMPTIONS: AtomicU32 = AtomicU32::new(0);

/// How far a thread's `pthread_t` is from its thread pointer. It is the same for all.
fn handle_offset() -> isize {
    // SAFETY: the call has no conditions.
    (unsafe { libc::pthread_self() } as usize).wrapping_sub(thread_pointer().get()) as isize
}

/// The `pthread_t` of a thread.
pub fn handle_of(thread: Address) -> Address {
    thread.wrapping_offset(handle_offset())
}

/// The thread pointer for a `pthread_t`.
pub fn thread_of(handle: Address) -> Address {
    handle.wrapping_offset(-handle_offset())
}

/// Registers the calling thread until it ends. The variable must last as long.
pub fn add_own(bottom: *const Variable<Address>, is_joinable: bool) {
    extern "C" fn at_exit(_: *mut c_void) {
        remove_own();
    }
    // Another thread may get the same pointer.
    static ENDING: EndHook = EndHook::new(at_exit);
    let entry = Entry { bottom: Address::of(bottom), is_suspended: false, is_joinable, has_ended: false };
    let add = |registered: &mut AddressMap<Entry>| {
        registered.try_reserve(1).map(|()| registered.insert(thread_pointer(), entry)).is_ok()
    };
    if !ENDING.arm() || !add(&mut REGISTERED.lock()) {
        fail(format_args!("no memory to register a thread"));
    }
}

pub fn remove_own() {
    change(thread_pointer(), |entry| entry.has_ended = true);
}

/// Notes that nobody is going to join a thread any more.
pub fn note_detached(thread: Address) {
    change(thread, |entry| entry.is_joinable = false);
}

/// Notes that a thread has been joined. A new one may have its pointer already.
pub fn note_joined(thread: Address) {
    change(thread, |entry| entry.is_joinable &= !entry.has_ended);
}

/// Changes a thread's entry if it has one, and removes it if it is then of no use.
fn change(thread: Address, work: impl FnOnce(&mut Entry)) {
    let mut registered = REGISTERED.lock();
    let Some(entry) = registered.get_mut(&thread) else { return };
    work(entry);
    if entry.has_ended && !entry.is_joinable {
        registered.remove(&thread);
    }
}

/// Whether a thread is registered, and has not ended.
pub fn has(thread: Address) -> bool {
    REGISTERED.lock().get(&thread).is_some_and(|entry| !entry.has_ended)
}

/// Where the client has said that the stack of a registered thread ends.
pub fn stack_bottom(thread: Address) -> Option<Address> {
    let registered = REGISTERED.lock();
    // SAFETY: the variable lasts until its thread ends.
    registered
        .get(&thread)
        .filter(|entry| !entry.has_ended)
        .map(|entry| unsafe { &*entry.bottom.as_ptr::<Variable<Address>>() }.get())
}

pub fn is_suspended(thread: Address) -> bool {
    REGISTERED.lock().get(&thread).is_some_and(|entry| entry.is_suspended)
}

/// Notes whether a thread is suspended, if it is registered.
pub fn set_suspended(_: &Held, thread: Address, is_suspended: bool) {
    change(thread, |entry| entry.is_suspended = is_suspended);
    if !is_suspended {
        RESUMPTIONS.fetch_add(1, Ordering::Relaxed);
        futex::wake(&RESUMPTIONS, u32::MAX);
    }
}

/// Takes the allocation lock, once the calling thread is not suspended.
pub fn hold_when_resumed() -> Held {
    loop {
        let (held, seen) = (lock::hold(), RESUMPTIONS.get());
        if !is_suspended(thread_pointer()) || !has(thread_pointer()) {
            return held;
        }
        drop(held);
        futex::wait(&RESUMPTIONS, seen, None);
    }
}

pub fn at_fork(step: Fork) {
    REGISTERED.at_fork(step);
    if step == Fork::InChild {
        REGISTERED.lock().retain(|&thread, entry| {
            entry.is_suspended = false;
            thread == thread_pointer()
        });
    }
}
