//! Wrappers for the functions that end a process at once, start a program, or enter a sandbox.
//!
//! Only the build that `hunkgc run --children` preloads exports them, without their prefix: see `link/wrapped.txt`. Each
//! may be called in a signal handler or after `vfork`.

use core::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use core::hint::black_box;

use crate::base::address::Address;
use crate::leaks::report::ending;
use crate::leaks::report::notices::{self, Program};
use crate::os::arch::call_with_list;
use crate::os::libc::environment::{self, Strings};
use crate::os::libc::wrapped::Wrapped;

type Text = *const c_char;

/// The string at `pointer`. The function that it is meant for will refuse a null one.
unsafe fn text<'a>(pointer: Text) -> &'a CStr {
    // SAFETY: the program passes a string.
    if pointer.is_null() { c"" } else { unsafe { CStr::from_ptr(pointer) } }
}

/// It is also `_Exit`.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn hunkgc__exit(status: c_int) {
    let status = ending::leave_at_once(Address::of(hunkgc__exit as *const ())).unwrap_or(status);
    // SAFETY: this is the function's type.
    unsafe { Wrapped::Exit.next::<extern "C" fn(c_int)>()(status) };
    // The frame has to stay, so that the check can find it.
    black_box(());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_execve(path: Text, arguments: Strings, variables: Strings) -> c_int {
    // SAFETY: this is the function's type, and the arguments are passed on as they came.
    unsafe {
        let next: extern "C" fn(Text, Strings, Strings) -> c_int = Wrapped::Execve.next();
        notices::executing(Program::At(libc::AT_FDCWD, text(path)), variables, || next(path, arguments, variables))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_execvpe(name: Text, arguments: Strings, variables: Strings) -> c_int {
    // SAFETY: as in `execve`.
    unsafe {
        let next: extern "C" fn(Text, Strings, Strings) -> c_int = Wrapped::Execvpe.next();
        notices::executing(Program::searched(text(name)), variables, || next(name, arguments, variables))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_fexecve(file: c_int, arguments: Strings, variables: Strings) -> c_int {
    // SAFETY: as in `execve`.
    unsafe {
        let next: extern "C" fn(c_int, Strings, Strings) -> c_int = Wrapped::Fexecve.next();
        notices::executing(Program::At(file, c""), variables, || next(file, arguments, variables))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_execveat(
    folder: c_int,
    path: Text,
    arguments: Strings,
    variables: Strings,
    flags: c_int,
) -> c_int {
    // SAFETY: as in `execve`.
    unsafe {
        let next: extern "C" fn(c_int, Text, Strings, Strings, c_int) -> c_int = Wrapped::Execveat.next();
        notices::executing(Program::At(folder, text(path)), variables, || {
            next(folder, path, arguments, variables, flags)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_execv(path: Text, arguments: Strings) -> c_int {
    // SAFETY: the arguments are the program's.
    unsafe { hunkgc_execve(path, arguments, environment::all()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_execvp(name: Text, arguments: Strings) -> c_int {
    // SAFETY: the arguments are the program's.
    unsafe { hunkgc_execvpe(name, arguments, environment::all()) }
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn hunkgc_execl() {
    call_with_list!(hunkgc_execv)
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn hunkgc_execlp() {
    call_with_list!(hunkgc_execvp)
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn hunkgc_execle() {
    unsafe extern "C" fn with_list(path: Text, arguments: Strings) -> c_int {
        // SAFETY: the environment follows the null pointer that ends the arguments.
        unsafe { hunkgc_execve(path, arguments, *arguments.0.add(arguments.iter().count() + 1).cast()) }
    }
    call_with_list!(with_list)
}

/// Defines a wrapper for one of the two forms of `posix_spawn`.
macro_rules! spawner {
    ($name:ident, $wrapped:expr, $program:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            pid: *mut libc::pid_t,
            path: Text,
            actions: *const c_void,
            attributes: *const c_void,
            arguments: Strings,
            variables: Strings,
        ) -> c_int {
            type Spawn = extern "C" fn(*mut libc::pid_t, Text, *const c_void, *const c_void, Strings, Strings) -> c_int;
            let mut own = 0;
            let pid = if pid.is_null() { &raw mut own } else { pid };
            // SAFETY: as in `execve`. A call that succeeds has stored the process's id.
            unsafe {
                let error = $wrapped.next::<Spawn>()(pid, path, actions, attributes, arguments, variables);
                if error == 0 {
                    notices::spawned($program(text(path)), variables, *pid as u32);
                }
                error
            }
        }
    };
}

spawner!(hunkgc_posix_spawn, Wrapped::Spawn, |path| Program::At(libc::AT_FDCWD, path));
spawner!(hunkgc_posix_spawnp, Wrapped::SpawnFromPath, Program::searched);

#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_system(command: Text) -> c_int {
    // SAFETY: as in `execve`.
    unsafe {
        notices::starting_shell(text(command));
        Wrapped::System.next::<extern "C" fn(Text) -> c_int>()(command)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_popen(command: Text, mode: Text) -> *mut libc::FILE {
    // SAFETY: as in `execve`.
    unsafe {
        notices::starting_shell(text(command));
        Wrapped::Popen.next::<extern "C" fn(Text, Text) -> *mut libc::FILE>()(command, mode)
    }
}

/// Both processors pass these five in the same registers, whether or not a function is variadic.
#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_prctl(option: c_int, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong) -> c_int {
    // A filter needs the first of these, unless the process is privileged. A null filter only tests for support.
    let is_test = a == libc::SECCOMP_MODE_FILTER.into() && b == 0;
    if option == libc::PR_SET_NO_NEW_PRIVS || option == libc::PR_SET_SECCOMP && !is_test {
        notices::entering_sandbox();
    }
    // SAFETY: as in `execve`.
    unsafe { Wrapped::Prctl.next::<unsafe extern "C" fn(c_int, ...) -> c_int>()(option, a, b, c, d) }
}
