//! The descriptors of threads that may be joined.
//!
//! musl forgets a thread as it ends, although its descriptor holds its result until it is joined. So the library wraps
//! `pthread_create`, and notes each descriptor here. Nothing tells of a join: an entry goes once its memory is seen to
//! hold no descriptor, and most are soon used again by a thread with the same address.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::base::WORD;
use crate::base::address::{Address, AtomicAddress, Span};
use crate::base::relaxed::Relaxed;
use crate::os::kernel::memory;
use crate::os::libc::linked_symbol;
use crate::os::libc::threads::Body;

/// An entry is the inverse of an address, so that it keeps no block that serves as a stack, or else 0.
type Entry = AtomicUsize;

const FIRST_SIZE: usize = 64;
/// Each table has so many times the entries of the one before.
const GROWTH: usize = 8;
/// How many places an address may have in a table. More fill it better, and slow the start of a thread.
const PLACES: usize = 8;

static FIRST: [Entry; FIRST_SIZE] = [const { Entry::new(0) }; _];
static LATER: [AtomicUsize; 7] = [const { AtomicUsize::new(0) }; _];
/// A descriptor was left out for lack of memory.
static IS_INCOMPLETE: AtomicBool = AtomicBool::new(false);

/// The tables that exist, or if it `grows` all that can be mapped, each only once it is asked for.
fn tables(grows: bool) -> impl Iterator<Item = &'static [Entry]> {
    let later = LATER.iter().zip(1..).map_while(move |(table, level)| {
        let size = FIRST_SIZE * GROWTH.pow(level);
        if grows && table.load(Ordering::Acquire) == 0 {
            let new = Span::sized(memory::map(size * WORD).ok()?, size * WORD);
            if table.compare_exchange(0, new.start.get(), Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: no other thread has seen the mapping.
                unsafe { memory::unmap(new) };
            }
        }
        let start = Address::new(table.load(Ordering::Acquire)).non_null()?;
        // SAFETY: the table has this size, starts out as zeros, and is never unmapped.
        Some(unsafe { core::slice::from_raw_parts(start.as_ptr(), size) })
    });
    core::iter::once(&FIRST[..]).chain(later)
}

/// Adds a descriptor. The calling thread must not be stopped meanwhile.
pub fn note(descriptor: Address) {
    let (value, hash) = (!descriptor.get(), descriptor.get().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32);
    let mut places = tables(true).flat_map(|table| (0..PLACES).map(move |step| &table[(hash + step) % table.len()]));
    let takes = |entry: &Entry| {
        entry
            .compare_exchange(0, value, Ordering::Relaxed, Ordering::Relaxed)
            .map_or_else(|held| held == value, |_| true)
    };
    if !places.any(takes) {
        IS_INCOMPLETE.set(true);
    }
}

/// Drops the descriptors that are not `wanted`. Fails if one has ever been left out. The world must be stopped.
pub fn retain(mut wanted: impl FnMut(Address) -> bool) -> Option<()> {
    for entry in tables(false).flatten().filter(|entry| entry.get() != 0) {
        if !wanted(Address::new(!entry.get())) {
            entry.set(0);
        }
    }
    (!IS_INCOMPLETE.get()).then_some(())
}

/// The attributes, with a stack on which the library can allocate and stop the thread. musl allows one of 2 KiB.
fn with_least_stack(attributes: &libc::pthread_attr_t) -> libc::pthread_attr_t {
    /// The least that glibc allows, which the library is tested with.
    const LEAST: usize = 16 << 10;
    let (mut copy, mut start, mut size) = (*attributes, core::ptr::null_mut(), 0);
    // SAFETY: musl's attributes own nothing, so a copy is as good. Asking for the stack fails unless the program gave one.
    unsafe {
        if libc::pthread_attr_getstack(&copy, &mut start, &mut size) != 0
            && libc::pthread_attr_getstacksize(&copy, &mut size) == 0
            && size < LEAST
        {
            libc::pthread_attr_setstacksize(&mut copy, LEAST);
        }
    }
    copy
}

/// Calls musl's `pthread_create`, and notes the thread if it can be joined. `hold` gives a value during whose life the
/// calling thread cannot be stopped: the new one may have ended before it is noted.
///
/// # Safety
/// The arguments must be valid for `pthread_create`.
pub unsafe fn create<Hold>(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    (body, argument): (Body, *mut c_void),
    hold: impl FnOnce() -> Hold,
) -> c_int {
    type Create = unsafe extern "C" fn(*mut libc::pthread_t, *const libc::pthread_attr_t, Body, *mut c_void) -> c_int;
    unsafe extern "C" {
        fn pthread_attr_getdetachstate(attributes: *const libc::pthread_attr_t, state: &mut c_int) -> c_int;
    }
    static FOUND: AtomicAddress = AtomicAddress::null();
    // This function lies in the same member of musl's archive, which a weak name would not bring into a static link.
    core::hint::black_box(libc::pthread_exit as *const ());
    let real = super::unwrapped(&FOUND, c"pthread_create", linked_symbol!("__pthread_create"));
    let (mut state, mut new) = (libc::PTHREAD_CREATE_JOINABLE, core::ptr::null_mut());
    // SAFETY: this is the function's type, and the caller vouches for the arguments.
    unsafe {
        let real = core::mem::transmute::<Address, Create>(real);
        let widened = attributes.as_ref().map(with_least_stack);
        let attributes = widened.as_ref().map_or(attributes, core::ptr::from_ref);
        if !attributes.is_null() {
            pthread_attr_getdetachstate(attributes, &mut state);
        }
        if state != libc::PTHREAD_CREATE_JOINABLE {
            return real(thread, attributes, body, argument);
        }
        let _hold = hold();
        let error = real(&mut new, attributes, body, argument);
        if error == 0 {
            thread.write(new);
            note(Address::of(new));
        }
        error
    }
}
