//! Starting threads, hearing of their ends, and hearing of forks.

use core::ffi::c_void;
use core::sync::atomic::{AtomicU32, Ordering};

use super::descriptors::KEYS_PER_TABLE;
use super::internals;
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;

pub type Body = extern "C" fn(*mut c_void) -> *mut c_void;

/// Starts a detached thread. Its stack has the usual size, unless `stack_size` is given and its thread-local storage fits.
/// This calls `malloc`, and leaves `errno` as it was.
///
/// # Safety
/// `body` must be sound to call with `argument` on another thread.
pub unsafe fn spawn(body: Body, argument: *mut c_void, stack_size: Option<usize>) -> bool {
    // SAFETY: the attributes are initialised before use, and the caller vouches for the body.
    let create = |stack_size: Option<usize>| unsafe {
        let (mut attributes, mut thread) = core::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        stack_size.map(|size| libc::pthread_attr_setstacksize(&mut attributes, size));
        let error = libc::pthread_create(&mut thread, &attributes, body, argument);
        libc::pthread_attr_destroy(&mut attributes);
        error
    };
    let (errno, error) = (Errno::current(), create(stack_size));
    let has_started = error == 0 || (error == libc::EINVAL && create(None) == 0);
    errno.set();
    has_started
}

/// The stack that the calling thread was started on. This may call `malloc`.
pub fn own_stack() -> Option<Span> {
    // SAFETY: the attributes are read only if they were filled in.
    unsafe {
        let (mut attributes, mut low, mut size) = core::mem::zeroed();
        (libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0).then_some(())?;
        libc::pthread_attr_getstack(&attributes, &mut low, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
        Some(Span::sized(Address::of(low), size))
    }
}

/// A function that threads run as they end, if they have asked to.
pub struct EndHook {
    /// The thread-specific key plus one, once it exists.
    key: AtomicU32,
    function: extern "C" fn(*mut c_void),
}

impl EndHook {
    pub const fn new(function: extern "C" fn(*mut c_void)) -> EndHook {
        EndHook { key: AtomicU32::new(0), function }
    }

    /// The hook's key, which the first call makes.
    pub fn key(&self) -> Option<libc::pthread_key_t> {
        if self.key.load(Ordering::Acquire) == 0 {
            let mut key = 0;
            // SAFETY: `key` is writable, and a key that lost the race was never used.
            unsafe {
                if libc::pthread_key_create(&mut key, Some(self.function)) == 0
                    && self.key.compare_exchange(0, key + 1, Ordering::AcqRel, Ordering::Acquire).is_err()
                {
                    libc::pthread_key_delete(key);
                }
            }
        }
        self.key.load(Ordering::Acquire).checked_sub(1)
    }

    /// Has the calling thread run the hook. This may call `malloc`.
    pub fn arm(&self) -> bool {
        // SAFETY: the key is valid, and its value is only a flag.
        self.key().is_some_and(|key| unsafe { libc::pthread_setspecific(key, core::ptr::dangling()) } == 0)
    }

    /// Like [`EndHook::arm`], if that needs no call of `malloc`. glibc allocates tables for all but the first keys.
    pub fn arm_without_allocating(&self) -> bool {
        self.key().is_some_and(|key| (key as usize) < KEYS_PER_TABLE) && self.arm()
    }
}

pub type ForkHandler = Option<unsafe extern "C" fn()>;

/// The three moments at which a fork handler runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fork {
    Before,
    InParent,
    InChild,
}

/// Registers handlers that run before a `fork`, after it in the parent, and after it in the child.
pub fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the library stays loaded for good.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Whether the calling thread's next small `malloc` will succeed. The process aborts if it cannot allocate the record of a
/// thread's destructor. `work` runs while one block keeps a page, in which a second was just freed.
pub fn with_room_for_destructor(work: impl FnOnce() -> bool) -> bool {
    // SAFETY: both blocks are freed once, and not used.
    unsafe {
        let [kept, spare] = core::hint::black_box([(); 2].map(|()| libc::calloc(1, internals::DESTRUCTOR_RECORD)));
        libc::free(spare);
        let outcome = !kept.is_null() && !spare.is_null() && internals::has_key_for_destructors() && work();
        libc::free(kept);
        outcome
    }
}
