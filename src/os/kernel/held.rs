//! Words that the kernel holds for this process, and will hand back or use. What it does not show is left out.

use core::ffi::CStr;

use hunkgc_report_format::held;

use super::call;
use super::file::{self, File};
use super::process::ThreadId;
use crate::base::address::Address;
use crate::base::fallible;
use crate::base::text::Text;

/// Adds what epoll, io_uring and POSIX timers hold to `words`, unless memory is short.
pub fn add_listed(words: &mut Vec<Address>) -> Option<()> {
    let path = |folder, descriptor| Text::<48>::of(format_args!("/proc/thread-self/{folder}/{descriptor}"));
    // The folder is closed before any file is opened, so one free descriptor is enough.
    let mut holders = Some(Vec::new());
    let _ = file::for_each_number_in(c"/proc/thread-self/fd", |descriptor| {
        if file::read_link(path("fd", descriptor).as_c_str(), &mut [0; 32]).is_ok_and(held::has_words) {
            holders.take_if(|holders| fallible::try_push(holders, descriptor).is_none());
        }
    });
    holders?.into_iter().try_for_each(|descriptor| add_from(path("fdinfo", descriptor).as_c_str(), words))?;
    add_from(c"/proc/self/timers", words)
}

fn add_from(path: &CStr, words: &mut Vec<Address>) -> Option<()> {
    let mut outcome = Some(());
    let add = |line: &[u8]| {
        if let Some(word) = str::from_utf8(line).ok().and_then(held::word_in) {
            outcome = outcome.and_then(|()| fallible::try_push(words, Address::new(word as usize)));
        }
    };
    let _ = File::open(path).and_then(|file| file.for_each_line(add));
    outcome
}

/// The head of a thread's list of robust locks, or null.
pub fn robust_list(thread: ThreadId) -> Address {
    let (mut head, mut size) = (Address::NULL, 0usize);
    // SAFETY: both words are writable.
    let _ =
        unsafe { call(libc::SYS_get_robust_list, [thread.0 as usize, &raw mut head as usize, &raw mut size as usize]) };
    head
}
