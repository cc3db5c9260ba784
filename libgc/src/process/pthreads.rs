//! The calls that `gc.h` redirects, and `fork`.
//!
//! A thread's descriptor is a root until the thread is joined, and a collection reads the list of loaded objects with
//! no lock. So most of these only pass the call on.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicU32, Ordering};

use hunkgc::embed::{Address, Fork, add_fork_handlers, fork, futex, garbage};
use libc::{pthread_attr_t, pthread_t, sigset_t};

use super::{registry, roots, suspension, threads};
use crate::attached::{finalizers, leaks, links, toggles};
use crate::base::lock;
use crate::base::settings::{SUSPEND_SIGNAL, Text};

/// What a new thread needs. It is on its creator's stack, which keeps the argument until the thread has it.
struct Start {
    body: extern "C" fn(Address) -> *mut c_void,
    argument: Address,
    is_joinable: bool,
    is_taken: AtomicU32,
}

extern "C" fn begin(start: *mut c_void) -> *mut c_void {
    let start = start.cast::<Start>();
    // SAFETY: the creator is waiting.
    threads::register(Address::of(&start), unsafe { (*start).is_joinable });
    // SAFETY: the creator waits for the store. A wake at an address that it has left by then is harmless.
    let (body, argument) = unsafe {
        let taken = ((&raw const (*start).body).read_volatile(), (&raw const (*start).argument).read_volatile());
        (*start).is_taken.store(1, Ordering::Release);
        futex::wake(&(*start).is_taken, 1);
        taken
    };
    body(argument)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    body: extern "C" fn(Address) -> *mut c_void,
    argument: Address,
) -> c_int {
    threads::GC_allow_register_threads();
    threads::in_heap(|| {
        unsafe extern "C" {
            fn pthread_attr_getdetachstate(attributes: *const pthread_attr_t, state: &mut c_int) -> c_int;
        }
        let mut state = libc::PTHREAD_CREATE_JOINABLE;
        // SAFETY: the attributes are null or initialised.
        (!attributes.is_null()).then(|| unsafe { pthread_attr_getdetachstate(attributes, &mut state) });
        let start =
            Start { body, argument, is_joinable: state == libc::PTHREAD_CREATE_JOINABLE, is_taken: AtomicU32::new(0) };
        // SAFETY: the client's arguments are those of `pthread_create`, and `start` outlives its use.
        let error = unsafe { libc::pthread_create(thread, attributes, begin, &raw const start as *mut c_void) };
        while error == 0 && start.is_taken.load(Ordering::Acquire) == 0 {
            futex::wait(&start.is_taken, 0, None);
        }
        error
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_pthread_join(thread: pthread_t, result: *mut *mut c_void) -> c_int {
    // SAFETY: the client's arguments are those of `pthread_join`.
    let error = unsafe { libc::pthread_join(thread, result) };
    if error == 0 {
        registry::note_joined(registry::thread_of(Address::new(thread as usize)));
    }
    error
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GC_pthread_detach(thread: pthread_t) -> c_int {
    // Afterwards the handle may be another thread's.
    registry::note_detached(registry::thread_of(Address::new(thread as usize)));
    // SAFETY: the client's argument is that of `pthread_detach`.
    unsafe { libc::pthread_detach(thread) }
}

/// Exports functions that call the C library's with the same arguments.
macro_rules! pass_on {
    ($($name:ident = $real:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            unsafe extern "C" {
                fn $real($($argument: $type),*) -> $result;
            }
            // SAFETY: the client meets the conditions of the function that it named.
            unsafe { $real($($argument),*) }
        }
    )*};
}

pass_on! {
    GC_pthread_cancel = pthread_cancel(thread: pthread_t) -> c_int;
    GC_pthread_exit = pthread_exit(result: *mut c_void) -> ();
    GC_dlopen = dlopen(path: Text, mode: c_int) -> *mut c_void;
}

/// Never blocks the signal that the client was told stops threads.
#[unsafe(no_mangle)]
unsafe extern "C" fn GC_pthread_sigmask(how: c_int, set: Option<&sigset_t>, old: *mut sigset_t) -> c_int {
    let mut set = set.copied();
    // SAFETY: the copy is a set, and the client's other arguments are those of `pthread_sigmask`.
    unsafe {
        if let Some(set) = set.as_mut().filter(|_| how != libc::SIG_UNBLOCK) {
            libc::sigdelset(set, SUSPEND_SIGNAL.get());
        }
        libc::pthread_sigmask(how, set.as_ref().map_or(core::ptr::null(), |set| set), old)
    }
}

/// Takes this layer's locks before a `fork`, outermost first, and gives them up afterwards.
fn at_fork(step: Fork) {
    fork::run(
        step,
        &[
            lock::at_fork,
            threads::at_fork,
            suspension::at_fork,
            registry::at_fork,
            finalizers::at_fork,
            links::at_fork,
            toggles::at_fork,
            leaks::at_fork,
            roots::at_fork,
            garbage::at_fork,
        ],
    );
}

// It runs after the heap's own constructor, so its handlers enclose the heap's.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = handle_forks;

extern "C" fn handle_forks() {
    extern "C" fn before() {
        at_fork(Fork::Before)
    }
    extern "C" fn in_parent() {
        at_fork(Fork::InParent)
    }
    extern "C" fn in_child() {
        at_fork(Fork::InChild)
    }
    add_fork_handlers(before, in_parent, in_child);
}

/// A `fork` is always handled, so there is nothing to choose, and nothing for the client to do around one.
#[unsafe(no_mangle)]
extern "C" fn GC_set_handle_fork(_: c_int) {}

#[unsafe(no_mangle)]
extern "C" fn GC_atfork_prepare() {}

#[unsafe(no_mangle)]
extern "C" fn GC_atfork_parent() {}

#[unsafe(no_mangle)]
extern "C" fn GC_atfork_child() {}
