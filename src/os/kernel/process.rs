//! The calling process and its threads: their numbers, names and limits.

use core::ffi::CStr;

use super::call;
use crate::base::errno::Errno;

/// The kernel's number for a thread or a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId(pub u32);

impl ThreadId {
    fn ask(number: libc::c_long) -> ThreadId {
        // SAFETY: the three calls that come here take no arguments.
        ThreadId(unsafe { call(number, []) }.unwrap_or(0) as u32)
    }

    /// The calling thread.
    pub fn current() -> ThreadId {
        ThreadId::ask(libc::SYS_gettid)
    }

    /// The process's first thread, whose number is the process's.
    pub fn first() -> ThreadId {
        ThreadId::ask(libc::SYS_getpid)
    }

    /// The process's parent.
    pub fn parent() -> ThreadId {
        ThreadId::ask(libc::SYS_getppid)
    }

    /// Whether this thread of the process was on no processor at some moment during the call. It has then passed through
    /// the scheduler, which is a full memory barrier: its earlier stores can be seen, and its later loads see the caller's.
    pub fn is_off_processor(self) -> bool {
        let stands_still = |thread: ThreadId| {
            // The clock of a thread's processor time.
            let clock = (!thread.0 << 3 | 6) as i32;
            let read = || {
                let mut time = [0i64; 2];
                // SAFETY: `time` is a writable `timespec`.
                unsafe { call(libc::SYS_clock_gettime, [clock as usize, time.as_mut_ptr() as usize]) }
                    .ok()
                    .map(|_| time)
            };
            read().zip(read()).map(|(before, after)| before == after)
        };
        // The caller's own clock shows that the clocks are fine enough to prove anything.
        stands_still(self) == Some(true) && stands_still(ThreadId(0)) == Some(false)
    }

    /// Whether `process` certainly has no such thread any more.
    pub fn has_left(self, process: ThreadId) -> bool {
        // SAFETY: signal 0 only checks.
        unsafe { call(libc::SYS_tgkill, [process.0 as usize, self.0 as usize, 0]) == Err(Errno(libc::ESRCH)) }
    }
}

/// Ends the process at once.
pub fn exit(status: u8) -> ! {
    loop {
        // SAFETY: ends the process.
        let _ = unsafe { call(libc::SYS_exit_group, [status.into()]) };
    }
}

/// The word that the kernel will clear when the calling thread ends, if the kernel was built to say.
#[cfg(target_env = "musl")]
pub fn word_cleared_at_end() -> Option<crate::base::address::Address> {
    let mut word = crate::base::address::Address::NULL;
    // SAFETY: the kernel writes one address.
    unsafe { call(libc::SYS_prctl, [libc::PR_GET_TID_ADDRESS as usize, &raw mut word as usize]) }.ok()?;
    word.non_null()
}

pub fn name_thread(name: &CStr) {
    // SAFETY: the name ends in NUL.
    let _ = unsafe { call(libc::SYS_prctl, [libc::PR_SET_NAME as usize, name.as_ptr() as usize]) };
}

/// Whether no seccomp filter applies to the calling thread. This needs no descriptor, but a filter may punish it as it
/// would [`name_thread`].
pub fn is_unfiltered() -> bool {
    // SAFETY: the call only answers.
    unsafe { call(libc::SYS_prctl, [libc::PR_GET_SECCOMP as usize]) == Ok(0) }
}

/// Returns the soft and the hard limit on a resource, and sets them if `new` is given.
fn exchange_limits(resource: usize, new: Option<&[usize; 2]>) -> Option<[usize; 2]> {
    let (mut old, new) = ([0; 2], new.map_or(0, |limits| limits.as_ptr() as usize));
    // SAFETY: each is a soft and a hard limit.
    unsafe { call(libc::SYS_prlimit64, [0, resource, new, old.as_mut_ptr() as usize]) }.ok().map(|_| old)
}

/// The most bytes that the process may put in a file.
pub fn largest_file() -> usize {
    exchange_limits(libc::RLIMIT_FSIZE as usize, None).map_or(usize::MAX, |[soft, _]| soft)
}

/// While it exists, the process may open as many files as its hard limit allows.
pub struct DescriptorLimit([usize; 2]);

impl DescriptorLimit {
    const RESOURCE: usize = libc::RLIMIT_NOFILE as usize;

    pub fn raise() -> Option<DescriptorLimit> {
        let [_, hard] = exchange_limits(Self::RESOURCE, None)?;
        exchange_limits(Self::RESOURCE, Some(&[hard, hard])).map(DescriptorLimit)
    }
}

impl Drop for DescriptorLimit {
    fn drop(&mut self) {
        exchange_limits(Self::RESOURCE, Some(&self.0));
    }
}
