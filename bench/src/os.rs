//! The system calls that `std` lacks: pinning, resource usage, and files in memory.

use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

/// A contestant that hangs gets `SIGALRM` after this long.
pub const TIME_LIMIT_SECONDS: u32 = 600;

/// What a process and the children that it waited for used.
pub struct Usage {
    pub status: ExitStatus,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn no_cores() -> libc::cpu_set_t {
    // SAFETY: the set is an array of integers, and all zeros is the empty one.
    unsafe { std::mem::zeroed() }
}

pub fn usable_cores() -> io::Result<Vec<usize>> {
    let mut set = no_cores();
    // SAFETY: the size is that of the set.
    checked(unsafe { libc::sched_getaffinity(0, size_of_val(&set), &mut set) })?;
    // SAFETY: every index is below the set's size.
    Ok((0..libc::CPU_SETSIZE as usize).filter(|&core| unsafe { libc::CPU_ISSET(core, &set) }).collect())
}

/// Gives the command a time limit and, optionally, a single core.
///
/// This also makes `std` use `fork`. A child that shared this process's memory until `exec`, as under `posix_spawn`,
/// would report the harness's peak as its own.
pub fn confine(command: &mut Command, core: Option<usize>) {
    let cores = core.map(|core| {
        let mut set = no_cores();
        // SAFETY: the index is checked against the set's size.
        unsafe { libc::CPU_SET(core, &mut set) };
        set
    });
    // SAFETY: the closure makes only system calls, which are safe after `fork`; the size is that of the set.
    unsafe {
        command.pre_exec(move || {
            libc::alarm(TIME_LIMIT_SECONDS);
            cores.map_or(Ok(()), |set| checked(libc::sched_setaffinity(0, size_of_val(&set), &set)).map(drop))
        });
    }
}

pub fn wait(child: Child) -> io::Result<Usage> {
    let mut status = 0;
    // SAFETY: the structure holds only integers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals, and owning the child means that nothing else waits for it.
    checked(unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) })?;
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(Usage {
        status: ExitStatus::from_raw(status),
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_mib: usage.ru_maxrss as f64 / 1024.0,
    })
}

/// Takes a child's output. Unlike a pipe it never fills, so nothing has to run beside the child to drain it.
pub fn memory_file() -> io::Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = checked(unsafe { libc::memfd_create(c"output".as_ptr(), libc::MFD_CLOEXEC) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor) })
}
