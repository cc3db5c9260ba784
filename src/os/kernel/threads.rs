//! What `/proc` says of this process's threads.

use core::ffi::CStr;

use super::file::{self, File};
use super::proc::fields;
use super::process::ThreadId;
use crate::base::errno::Errno;
use crate::base::text::Text;

const THREADS: &CStr = c"/proc/self/task";

/// Calls `each` with the threads. While some end, any other may be left out.
pub fn for_each(mut each: impl FnMut(ThreadId)) -> Result<(), Errno> {
    file::for_each_number_in(THREADS, |number| each(ThreadId(number)))
}

/// How many threads there are, at one instant.
pub fn count() -> Result<u32, Errno> {
    // The folder has a link for each thread, and two more.
    Ok(u32::try_from(file::link_count(THREADS)?.wrapping_sub(2)).unwrap_or(0))
}

fn path(thread: ThreadId, name: &str) -> Text<48> {
    Text::of(format_args!("/proc/self/task/{}/{name}", thread.0))
}

/// Whether `/proc` knows the calling thread by its number, `own`. This takes no descriptor.
pub fn is_in_proc(own: ThreadId) -> bool {
    let (mut target, ending) = ([0; 32], Text::<24>::of(format_args!("/task/{}", own.0)));
    file::read_link(c"/proc/thread-self", &mut target).is_ok_and(|target| target.ends_with(ending.as_bytes()))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// It has a processor, or waits for one.
    Runnable,
    Asleep,
    /// It will never run the program's code: it has ended, or it is a worker of the kernel's.
    Inert,
}

pub fn activity(thread: ThreadId) -> Option<Activity> {
    const KERNEL_WORKER: u64 = 0x10;
    let mut line = [0; 256];
    let count = File::open(path(thread, "stat").as_c_str()).and_then(|file| file.read_at(0, &mut line)).ok()?;
    let mut fields = fields(line[..count].rsplit(|&byte| byte == b')').next()?);
    let (state, flags) = (fields.next()?, fields.nth(5)?.parse::<u64>().ok()?);
    Some(match state {
        _ if flags & KERNEL_WORKER != 0 => Activity::Inert,
        "Z" | "X" => Activity::Inert,
        "R" => Activity::Runnable,
        _ => Activity::Asleep,
    })
}

pub fn blocked_signals(thread: ThreadId) -> Option<u64> {
    let mut blocked = None;
    let note = |line: &[u8]| {
        if let Some(mask) = line.strip_prefix(b"SigBlk:") {
            blocked = fields(mask).next().and_then(|mask| u64::from_str_radix(mask, 16).ok());
        }
    };
    File::open(path(thread, "status").as_c_str()).and_then(|file| file.for_each_line(note)).ok().and(blocked)
}

/// Whether a seccomp filter may apply to the calling thread.
pub fn may_be_filtered() -> bool {
    let mut is_free = false;
    let status = File::open(c"/proc/thread-self/status");
    let _ = status.and_then(|file| file.for_each_line(|line| is_free |= fields(line).eq(["Seccomp:", "0"])));
    !is_free
}
