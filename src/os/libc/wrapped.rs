//! The C library's functions that the build for `hunkgc run --children` wraps, as a program would get them without it.

use core::ffi::{CStr, c_int};

use crate::base::address::{Address, AtomicAddress};
use crate::base::relaxed::Relaxed;

#[derive(Clone, Copy)]
pub enum Wrapped {
    Exit,
    Execve,
    Execveat,
    Execvpe,
    Fexecve,
    Spawn,
    SpawnFromPath,
    System,
    Popen,
    Prctl,
}

/// In the order of [`Wrapped`].
const NAMES: [&CStr; 10] = [
    c"_exit",
    c"execve",
    c"execveat",
    c"execvpe",
    c"fexecve",
    c"posix_spawn",
    c"posix_spawnp",
    c"system",
    c"popen",
    c"prctl",
];

fn look_up(index: usize) -> Address {
    static FOUND: [AtomicAddress; NAMES.len()] = [const { AtomicAddress::null() }; _];
    if FOUND[index].get().is_null() {
        // SAFETY: the name is a string.
        FOUND[index].set(Address::of(unsafe { libc::dlsym(libc::RTLD_NEXT, NAMES[index].as_ptr()) }));
    }
    FOUND[index].get()
}

/// Asks the loader now, since a wrapper may be called in a signal handler or after `vfork`.
pub fn look_up_all() {
    (0..NAMES.len()).for_each(|index| _ = look_up(index));
}

impl Wrapped {
    /// The next definition after this library's.
    ///
    /// # Safety
    /// `F` must be the function's type, and the library must come before the C library, as a preloaded one does.
    pub unsafe fn next<F: Copy>(self) -> F {
        let function = look_up(self as usize).non_null().unwrap_or(Address::of(execveat as *const ()));
        // SAFETY: the C library has all of them, except that it may lack `execveat`.
        unsafe { core::mem::transmute_copy(&function) }
    }
}

/// For musl, and for glibc before 2.34.
unsafe extern "C" fn execveat(
    folder: c_int,
    path: Address,
    arguments: Address,
    variables: Address,
    flags: c_int,
) -> c_int {
    // SAFETY: the arguments are the program's, for a function that only makes this call.
    unsafe { libc::syscall(libc::SYS_execveat, folder, path.get(), arguments.get(), variables.get(), flags) as c_int }
}
