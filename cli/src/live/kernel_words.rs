//! The words that a process has given to the kernel to hold, which may be the only pointers to its connections or timers.

use super::ptrace::Tid;
use hunkgc_report_format::held;
use std::fs;
use std::os::unix::ffi::OsStrExt;

/// The process's descriptors that hold such words. This looks at every descriptor, so it is not for the pause.
pub fn holders(tid: Tid) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{tid}/fd")).into_iter().flatten().flatten();
    let holds =
        |entry: &fs::DirEntry| entry.path().read_link().is_ok_and(|to| held::has_words(to.as_os_str().as_bytes()));
    entries.filter(holds).filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The words of these descriptors. One that has been closed holds nothing.
pub fn of_holders<'a>(tid: Tid, holders: impl Iterator<Item = &'a u32>) -> Vec<u64> {
    holders.flat_map(|number| words_in(&format!("/proc/{tid}/fdinfo/{number}"))).collect()
}

/// The values that the signals of its POSIX timers will carry. Not every kernel lists them.
pub fn of_timers(tid: Tid) -> Vec<u64> {
    words_in(&format!("/proc/{tid}/timers"))
}

fn words_in(path: &str) -> Vec<u64> {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).lines().filter_map(held::word_in).collect()
}
