//! Calls that go straight to the C library, past any wrapper that a program or a preloaded library has for them.
//!
//! A wrapper may allocate, lock or lie, and these calls are made inside the allocator. The shared libraries are linked so
//! that each name in `link/direct.txt` means the stub of that name here, also in code that the compiler generates. Other
//! builds never reach the stubs.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicPtr, Ordering};

use super::{internals, neighbours};
use crate::os::output::fatal;

/// Defines a stub for each function, which jumps to where its slot points. Every argument and result fits in a word.
/// Until the slots are filled, a function has the stand-in that is named, or else one that fills them first.
macro_rules! stubs {
    ($($(#[$only:meta])? $name:ident($($argument:ident),*) $(= $stand_in:ident)?;)*) => {
        $($(#[$only])? mod $name {
            use super::*;

            type Function = unsafe extern "C" fn($($argument: usize),*) -> usize;
            pub static SLOT: AtomicPtr<()> = AtomicPtr::new([$(early::$stand_in as Function,)? first as Function][0] as _);

            #[cfg_attr(feature = "embed", unsafe(export_name = concat!("hunkgc_direct_", stringify!($name))))]
            unsafe extern "C" fn stub($($argument: usize),*) -> usize {
                // SAFETY: the slot holds a function with this signature, for whose arguments the caller vouches.
                unsafe { core::mem::transmute::<*mut (), Function>(SLOT.load(Ordering::Relaxed))($($argument),*) }
            }

            unsafe extern "C" fn first($($argument: usize),*) -> usize {
                fill_slots();
                // SAFETY: the arguments are the stub's own.
                unsafe { stub($($argument),*) }
            }
        })*

        static SLOTS: &[(&str, &AtomicPtr<()>)] = &[$($(#[$only])? (stringify!($name), &$name::SLOT)),*];
    };
}

stubs! {
    // First, since choosing among the versions of another function needs it.
    getauxval(key);
    bcmp(one, other, size) = compare;
    memcmp(one, other, size) = compare;
    memcpy(target, source, size) = copy;
    memmove(target, source, size) = copy;
    memset(target, byte, size) = fill;
    strlen(text) = length;
    strnlen(text, most);
    secure_getenv(name);
    #[cfg(target_env = "gnu")]
    makecontext(context, function, count);
    pthread_key_create(key, destructor);
    pthread_key_delete(key);
    pthread_setspecific(key, value);
    clone(function, stack, flags, argument, parent_id, locals, child_id);
    syscall(number, a, b, c, d, e, f);
}

/// `memset` as linked, and then the C library's once the stubs have found that.
static SET_BYTES: AtomicPtr<()> = AtomicPtr::new(libc::memset as *mut ());

/// `memset` for a fast path, without the jump through its stub.
///
/// # Safety
/// The range must be the caller's.
#[inline(always)]
pub unsafe fn set_bytes(start: *mut c_void, byte: c_int, size: usize) -> *mut c_void {
    type Function = unsafe extern "C" fn(*mut c_void, c_int, usize) -> *mut c_void;
    // SAFETY: the slot holds a `memset`, and the caller owns the range.
    unsafe { core::mem::transmute::<*mut (), Function>(SET_BYTES.load(Ordering::Relaxed))(start, byte, size) }
}

/// Threads may do this at once: they store the same values.
#[cold]
fn fill_slots() {
    // SAFETY: the library's constructor calls `getauxval`, so this runs no later than that.
    let mut parts = unsafe { neighbours::all() }.filter(internals::is_libc);
    let parts: [_; 3] = core::array::from_fn(|_| parts.next());
    for (name, slot) in SLOTS {
        let Some(found) = parts.iter().flatten().find_map(|part| part.find(name)) else {
            fatal!("the C library has no {name}")
        };
        slot.store(found.resolved().as_ptr(), Ordering::Relaxed);
    }
    SET_BYTES.store(memset::SLOT.load(Ordering::Relaxed), Ordering::Relaxed);
}

/// The functions that finding the C library's own may need. Accesses are volatile, or the loops would become calls of the stubs.
mod early {
    pub unsafe extern "C" fn compare(one: usize, other: usize, size: usize) -> usize {
        // SAFETY: the caller passes two ranges of this size.
        let byte = |at: usize| usize::from(unsafe { (at as *const u8).read_volatile() });
        (0..size)
            .map(|at| byte(one + at).wrapping_sub(byte(other + at)))
            .find(|&difference| difference != 0)
            .unwrap_or(0)
    }

    pub unsafe extern "C" fn copy(target: usize, source: usize, size: usize) -> usize {
        for step in 0..size {
            let at = if target < source { step } else { size - 1 - step };
            // SAFETY: the caller passes two ranges of this size.
            unsafe { ((target + at) as *mut u8).write_volatile(((source + at) as *const u8).read_volatile()) };
        }
        target
    }

    pub unsafe extern "C" fn fill(target: usize, byte: usize, size: usize) -> usize {
        // SAFETY: the caller passes a range of this size.
        (target..target + size).for_each(|at| unsafe { (at as *mut u8).write_volatile(byte as u8) });
        target
    }

    pub unsafe extern "C" fn length(text: usize) -> usize {
        // SAFETY: the caller passes a string.
        (text..).take_while(|&at| unsafe { (at as *const u8).read_volatile() } != 0).count()
    }
}

#[cfg(test)]
mod tests {
    use super::early;

    #[test]
    fn the_stand_ins_do_what_the_real_functions_do() {
        let mut text = *b"abcdef\0";
        let start = text.as_mut_ptr() as usize;
        // SAFETY: every range lies in the text.
        unsafe {
            early::copy(start + 1, start, 3);
            early::copy(start + 3, start + 4, 2);
            early::fill(start, b'z'.into(), 1);
            assert_eq!(early::length(start), 6);
            assert_eq!([0, 1].map(|size| (early::compare(start + 1, start, size) as i32).signum()), [0, -1]);
        }
        assert_eq!(&text, b"zabeff\0");
    }
}
