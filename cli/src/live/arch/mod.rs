//! All that live checks know about the processor. Each processor's file offers the same names.
//!
//! | Name | Job |
//! |---|---|
//! | `SYSTEM_CALL`, `CODE_ALIGNMENT` | The instruction, and where one may start |
//! | `AUDIT_ARCH` | What a seccomp filter is told of the processor |
//! | `user_end` | The end of the addresses that a process gets unless it asks for higher ones |
//! | `Registers` | A stopped thread's general registers, and how calls use them |
//! | `Wait` | Has the kernel restart a wait that a stop has broken |
//! | `Loan` | Keeps what `Registers` do not hold, while a thread makes the command's system calls |
//!
//! A restarted wait with a timeout starts that anew. The kernel resumes some waits itself, by having the thread call
//! `restart_syscall`. A seccomp filter may kill it for that, so unless it is known to be allowed, the thread repeats its
//! own call instead.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("hunkgc needs x86-64 or aarch64");

pub use native::*;

const INTERRUPTED: i64 = -libc::EINTR as i64;
/// The kernel's own result for "restart, unless a signal handler runs".
const RESTART_UNLESS_HANDLED: i64 = -514;
/// The same, but by `restart_syscall`.
const RESTART_BY_BLOCK: i64 = -516;

/// The waits that fail with `EINTR` after a mere stop (see signal(7)), and that have then done nothing.
const BROKEN_BY_A_STOP: &[i64] = {
    use libc::*;
    &[
        #[cfg(target_arch = "x86_64")]
        SYS_epoll_wait,
        SYS_epoll_pwait,
        SYS_epoll_pwait2,
        SYS_rt_sigtimedwait,
        SYS_semop,
        SYS_semtimedop,
        SYS_io_getevents,
        SYS_io_uring_enter,
        SYS_accept,
        SYS_accept4,
        SYS_connect,
        SYS_read,
        SYS_readv,
        SYS_recvfrom,
        SYS_recvmsg,
        SYS_recvmmsg,
        SYS_write,
        SYS_writev,
        SYS_sendto,
        SYS_sendmsg,
        SYS_sendmmsg,
    ]
};

/// Whether a call that a stop has ended with this `result` needs [`RESTART_UNLESS_HANDLED`] in its place.
fn is_broken(number: i64, result: i64, may_resume: impl FnOnce() -> bool) -> bool {
    match result {
        INTERRUPTED => BROKEN_BY_A_STOP.contains(&number),
        RESTART_BY_BLOCK => number >= 0 && !may_resume(),
        _ => false,
    }
}
