//! The threads that the client has registered, by their thread pointers.
//!
//! Collections stop and scan the others too. But only these can be suspended, and the client hears only of these.

use core::ffi::c_void;
use core::sync::atomic::{AtomicU32, Ordering};

use hunkgc::embed::{Address, AddressMap, EndHook, Fork, Lock, Relaxed, address_map, futex, thread_pointer};

use crate::lock::{self, Held};
use crate::messages::fail;
use crate::settings::Variable;

struct Entry {
    /// The address of the variable that has its stack's bottom.
    bottom: Address,
    /// Changed only under the allocation lock.
    is_suspended: bool,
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
pub fn add_own(bottom: *const Variable<Address>) {
    extern "C" fn at_exit(_: *mut c_void) {
        remove_own();
    }
    // Another thread may get the same pointer.
    static ENDING: EndHook = EndHook::new(at_exit);
    let entry = Entry { bottom: Address::of(bottom), is_suspended: false };
    let add = |registered: &mut AddressMap<Entry>| {
        registered.try_reserve(1).map(|()| registered.insert(thread_pointer(), entry)).is_ok()
    };
    if !ENDING.arm() || !add(&mut REGISTERED.lock()) {
        fail(format_args!("no memory to register a thread"));
    }
}

pub fn remove_own() {
    REGISTERED.lock().remove(&thread_pointer());
}

pub fn has(thread: Address) -> bool {
    REGISTERED.lock().contains_key(&thread)
}

/// Where the client has said that the stack of a registered thread ends.
pub fn stack_bottom(thread: Address) -> Option<Address> {
    // SAFETY: the variable lasts as long as the entry.
    REGISTERED.lock().get(&thread).map(|entry| unsafe { &*entry.bottom.as_ptr::<Variable<Address>>() }.get())
}

pub fn is_suspended(thread: Address) -> bool {
    REGISTERED.lock().get(&thread).is_some_and(|entry| entry.is_suspended)
}

/// Notes whether a thread is suspended, if it is registered.
pub fn set_suspended(_: &Held, thread: Address, is_suspended: bool) {
    REGISTERED.lock().get_mut(&thread).into_iter().for_each(|entry| entry.is_suspended = is_suspended);
    if !is_suspended {
        RESUMPTIONS.fetch_add(1, Ordering::Relaxed);
        futex::wake(&RESUMPTIONS, u32::MAX);
    }
}

/// Takes the allocation lock, once the calling thread is not suspended.
pub fn hold_when_resumed() -> Held {
    loop {
        let (held, seen) = (lock::hold(), RESUMPTIONS.get());
        if !is_suspended(thread_pointer()) {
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
