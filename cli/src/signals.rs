//! Holding signals back, and passing them on to a child.

use std::io;
use std::mem::ManuallyDrop;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

/// Job control must stop this process too, or the shell would wait for it for ever.
const JOB_CONTROL: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// Signals are blocked in this thread, and in threads that it starts, until this is dropped.
pub struct Blocked {
    set: libc::sigset_t,
    before: libc::sigset_t,
}

/// How a child ended.
pub struct Ended {
    pub status: ExitStatus,
    /// The signals that were meant for the two of us meanwhile.
    pub signals: Vec<i32>,
}

impl Blocked {
    pub fn all() -> Self {
        Self::except(&[])
    }

    /// These stay blocked for good, since one that comes after the child's end must not replace its status.
    pub fn for_passing_on() -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self::except(&JOB_CONTROL))
    }

    fn except(signals: &[i32]) -> Self {
        // SAFETY: zeros are a valid `sigset_t`, and each call is given valid sets.
        unsafe {
            let mut blocked = Self { set: std::mem::zeroed(), before: std::mem::zeroed() };
            libc::sigfillset(&mut blocked.set);
            for &signal in signals {
                libc::sigdelset(&mut blocked.set, signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked.set, &mut blocked.before);
            blocked
        }
    }

    /// Starts a child with the signals as they were given to us. `SIGKILL` cannot be passed on, so it dies with us.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let mask = self.before;
        // SAFETY: no handler is installed, and the closure makes only system calls, as a forked child must.
        unsafe {
            // With `SIGCHLD` ignored, the child's status would be lost.
            let disposition = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::signal(libc::SIGCHLD, disposition);
                libc::sigprocmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
                Ok(())
            });
        }
        command.spawn()
    }

    /// Waits for the child, and sends it the signals that it has not had itself.
    pub fn pass_on(&self, child: &mut Child) -> io::Result<Ended> {
        let mut signals = Vec::new();
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(Ended { status, signals });
            }
            // SAFETY: zeros are a valid `siginfo_t`. The child has not been reaped, so its id is still its own.
            unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                let signal = libc::sigwaitinfo(&self.set, &mut info);
                if signal < 0 || signal == libc::SIGCHLD {
                    continue;
                }
                // A terminal signals the whole group, except that it tells only the session's leader of a hang-up.
                if info.si_code <= 0 || signal == libc::SIGHUP && libc::getsid(0) == libc::getpid() {
                    libc::kill(child.id() as i32, signal);
                }
                if !signals.contains(&signal) {
                    signals.push(signal);
                }
            }
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the set is valid.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, std::ptr::null_mut()) };
    }
}

/// Sleeps until a child or a traced thread has news, or for `limit`. `SIGCHLD` must be blocked.
pub fn await_child(limit: Duration) {
    let limit = libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() };
    // SAFETY: zeros are a valid, empty `sigset_t`, and no details are asked for.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, libc::SIGCHLD);
        libc::sigtimedwait(&set, std::ptr::null_mut(), &limit);
    }
}

/// Whether a `SIGTERM` is being held back.
pub fn is_asked_to_end() -> bool {
    // SAFETY: zeros are a valid `sigset_t`, which the first call fills.
    unsafe {
        let mut pending = std::mem::zeroed();
        libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, libc::SIGTERM) == 1
    }
}

/// Carries on in a child with a session of its own, for which this process waits. Whatever ends this one, `SIGKILL` to
/// its whole group included, reaches the child as a `SIGTERM`, which it can hold back while it has work to undo.
///
/// # Safety
///
/// The process must have only one thread.
pub unsafe fn continue_in_shelter() -> io::Result<()> {
    let mut status = 0;
    // SAFETY: with one thread, the child may do anything. No handler is installed.
    unsafe {
        let parent = libc::getpid();
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let child = libc::fork();
        if child == 0 {
            libc::setsid();
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            return if libc::getppid() == parent { Ok(()) } else { die_by(libc::SIGTERM) };
        }
        if child < 0 || libc::waitpid(child, &mut status, 0) < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    if libc::WIFSIGNALED(status) {
        die_by(libc::WTERMSIG(status))
    } else {
        std::process::exit(libc::WEXITSTATUS(status))
    }
}

/// Ends this process by a signal, without a core dump, so that its parent sees what the child's end was.
pub fn die_by(signal: i32) -> ! {
    // SAFETY: zeros are a valid, empty `sigset_t`, and no handler is installed.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}

/// `signal 11 (Segmentation fault)`.
pub fn describe(signal: i32) -> String {
    // SAFETY: `strsignal` gives a string for any number, which stays valid until this thread calls it again.
    let name = unsafe { std::ffi::CStr::from_ptr(libc::strsignal(signal)) };
    format!("signal {signal} ({})", name.to_string_lossy())
}
