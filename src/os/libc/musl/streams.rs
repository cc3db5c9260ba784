//! musl's list of open streams, whose lock only `fflush(NULL)` lets other code run under.

use core::cell::UnsafeCell;
use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;
use core::time::Duration;

use libc::FILE;

use crate::base::WORD;
use crate::base::address::{Address, AtomicAddress};
use crate::os::kernel::time;

/// Where a stream has the address of the next.
const NEXT_AT: usize = 14 * WORD;

/// `cookie_io_functions_t`.
#[repr(C)]
struct Functions {
    read: usize,
    write: unsafe extern "C" fn(*mut c_void, *const c_char, usize) -> isize,
    seek_and_close: [usize; 2],
}

unsafe extern "C" {
    static stdin: *mut FILE;
    static stdout: *mut FILE;
    static stderr: *mut FILE;
    fn fopencookie(cookie: *mut c_void, mode: *const c_char, functions: Functions) -> *mut FILE;
    fn fflush_unlocked(stream: *mut FILE) -> c_int;
    fn ftrylockfile(stream: *mut FILE) -> c_int;
    fn funlockfile(stream: *mut FILE);
}

struct Gate(UnsafeCell<libc::pthread_rwlock_t>);

// SAFETY: a lock is for sharing.
unsafe impl Sync for Gate {}

/// Flushes of all streams share it, and a `fork` has it alone.
static GATE: Gate = Gate(UnsafeCell::new(libc::PTHREAD_RWLOCK_INITIALIZER));

pub(super) fn close_gate() {
    // SAFETY: the lock is static.
    unsafe { libc::pthread_rwlock_wrlock(GATE.0.get()) };
}

pub(super) fn open_gate() {
    // SAFETY: the calling thread has locked it, or did so before it forked. In musl such a lock records no owner.
    unsafe { libc::pthread_rwlock_unlock(GATE.0.get()) };
}

/// Calls musl's `fflush`, but for all streams not while a `fork` holds the library's locks.
///
/// `fork` takes the list's lock after those. Its holder may be waiting for the stream of a thread that allocates.
///
/// # Safety
/// The stream must be open, or null.
pub unsafe fn flush(stream: *mut FILE) -> c_int {
    static FOUND: AtomicAddress = AtomicAddress::null();
    // The two names are one function in musl.
    let real = super::unwrapped(&FOUND, c"fflush", Address::of(fflush_unlocked as *const ()));
    // SAFETY: this is the function's type, and the caller vouches for the stream. The standard ones outlive `fclose`.
    unsafe {
        let real = core::mem::transmute::<Address, unsafe extern "C" fn(*mut FILE) -> c_int>(real);
        if !stream.is_null() || super::is_last_thread() {
            return real(stream);
        }
        // musl waits for these two before it takes the list's lock, so that wait must not hold up a `fork`.
        let standard = real(stdout) | real(stderr);
        libc::pthread_rwlock_rdlock(GATE.0.get());
        let result = real(stream);
        open_gate();
        result | standard
    }
}

/// A visit of the list, from within the flush of a stream that was opened for that.
struct Visit<'a> {
    first: *mut FILE,
    each: &'a mut dyn FnMut(*mut FILE),
}

/// Visits the streams after the visit's own, and then cuts them off, so that `fflush` does not wait for their locks.
unsafe extern "C" fn visit_rest(visit: *mut c_void, _: *const c_char, size: usize) -> isize {
    // SAFETY: the cookie is a visit that is still going on, and `fflush` holds the list's lock.
    unsafe {
        let visit = &mut *visit.cast::<Visit>();
        let next = |stream: *mut FILE| (Address::of(stream) + NEXT_AT).as_ptr::<*mut FILE>();
        let mut stream = next(visit.first).replace(null_mut());
        while !stream.is_null() {
            (visit.each)(stream);
            stream = *next(stream);
        }
    }
    size as isize
}

/// Calls `each` with every open stream, which all stay open meanwhile. This is for a process that is about to end, since it
/// empties the list. If memory is short, or a thread keeps the lock of a standard output, it gets to the standard ones only.
pub fn for_each(mut each: impl FnMut(*mut FILE)) {
    /// Trades the output in other streams against the delay by a thread that keeps such a lock for good.
    const MOST_MILLISECONDS: u32 = 200;
    // SAFETY: the standard streams outlive `fclose`. The visit's stream has no more output after its one byte, so nothing
    // uses its cookie later.
    unsafe {
        [stdin, stdout, stderr].into_iter().for_each(&mut each);
        let lock = |stream| {
            let pause = |&round: &u32| _ = (round > 0).then(|| time::sleep(Duration::from_millis(1)));
            (0..MOST_MILLISECONDS).inspect(pause).any(|_| ftrylockfile(stream) == 0)
        };
        // `fflush` would wait for these two first.
        let locked = [stdout, stderr].map(|stream| lock(stream).then_some(stream));
        if locked.iter().all(Option::is_some) {
            let mut visit = Visit { first: null_mut(), each: &mut each };
            let visit = &raw mut visit;
            let functions = Functions { read: 0, write: visit_rest, seek_and_close: [0; _] };
            (*visit).first = fopencookie(visit.cast(), c"w".as_ptr(), functions);
            if !(*visit).first.is_null() {
                libc::fputc(0, (*visit).first);
                fflush_unlocked(null_mut());
            }
        }
        locked.into_iter().flatten().for_each(|stream| funlockfile(stream));
    }
}
