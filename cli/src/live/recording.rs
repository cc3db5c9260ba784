//! Changes what a process records. The command only leaves a wish in its memory, but the recording itself makes
//! a few system calls that a plain allocator does not, so a seccomp filter must be known to bear those.

use super::objects::Note;
use super::ptrace::{SystemCall, Tid};
use super::rest::AtRest;
use super::seccomp::{Filters, Outcome};
use super::{Process, process};
use anyhow::{Result, ensure};
use hunkgc_report_format::StackMode;
use std::path::Path;

/// Stands for any size in the calls that a filter is asked about.
const SIZE: u64 = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Wish<'a> {
    Stacks(StackMode),
    /// To keep a profile in this file, or in none. The path fits in the library's room for it.
    Profile(Option<&'a Path>),
}

impl Wish<'_> {
    pub(super) fn records(self) -> bool {
        !matches!(self, Wish::Stacks(StackMode::Off) | Wish::Profile(None))
    }
}

/// Nothing if it has to be tried again. With `is_forced`, a filter that cannot be read is taken on trust.
pub fn attempt(process: &Process, wish: Wish, is_forced: bool) -> Result<Option<()>> {
    let Some(rest) = AtRest::reach(process, &Note::find(process)?)? else { return Ok(None) };
    ensure!(
        rest.library.beacon.owns_malloc != 0 || rest.has_caches,
        "process {} has loaded hunkgc, but another allocator serves its malloc; preload libhunkgc.so",
        process.pid
    );
    for &(tid, _) in rest.threads.iter().filter(|_| wish.records()) {
        ensure_bearable(process.pid, tid, wish, rest.library.beacon.entry, is_forced)?;
    }
    let thread_pointers = rest.threads.iter().map(|(_, registers)| registers.thread_pointer());
    Ok(Some(rest.library.wish(&rest.memory, wish, thread_pointers)?))
}

/// The calls that recording makes, each with the worst outcome that it can do with. `address` is any in the library.
fn calls(address: u64) -> [(&'static str, SystemCall, Outcome); 7] {
    let (writable, anonymous) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let advise = |advice: i32| (libc::SYS_madvise, [address, SIZE, advice as u64, 0, 0, 0]);
    [
        ("mmap", (libc::SYS_mmap, [0, SIZE, writable as u64, anonymous as u64, u64::MAX, 0]), Outcome::Fails),
        ("munmap", (libc::SYS_munmap, [address, SIZE, 0, 0, 0, 0]), Outcome::Fails),
        ("madvise", advise(libc::MADV_DONTNEED), Outcome::Fails),
        ("madvise", advise(libc::MADV_POPULATE_READ), Outcome::Fails),
        ("rt_sigprocmask", (libc::SYS_rt_sigprocmask, [u64::MAX, address, 0, 8, 0, 0]), Outcome::Allowed),
        ("readlinkat", (libc::SYS_readlinkat, [libc::AT_FDCWD as u64, address, address, SIZE, 0, 0]), Outcome::Fails),
        ("getcwd", (libc::SYS_getcwd, [address, SIZE, 0, 0, 0, 0]), Outcome::Fails),
    ]
}

/// Those that a profile adds. It can do without any.
fn calls_for_profile(address: u64) -> [(&'static str, SystemCall, Outcome); 19] {
    use libc::*;
    const FILE: u64 = 3;
    let (here, writable) = (AT_FDCWD as u64, (PROT_READ | PROT_WRITE) as u64);
    let open = |flags: i32| (SYS_openat, [here, address, (flags | O_CLOEXEC) as u64, 0o600, 0, 0]);
    let advise = |advice: i32| (SYS_madvise, [address, SIZE, advice as u64, 0, 0, 0]);
    let on_file = |number, second| (number, [FILE, second, 0, 0, 0, 0]);
    let on_path = |number| (number, [here, address, 0, 0, 0, 0]);
    [
        ("getpid", (SYS_getpid, [0; 6])),
        ("geteuid", (SYS_geteuid, [0; 6])),
        ("prlimit64", (SYS_prlimit64, [0, RLIMIT_FSIZE as _, 0, address, 0, 0])),
        ("openat", open(O_RDONLY)),
        ("openat", open(O_RDWR | O_CREAT | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK)),
        ("fstat", on_file(SYS_fstat, address)),
        ("fcntl", on_file(SYS_fcntl, F_OFD_SETLK as u64)),
        ("pread64", on_file(SYS_pread64, address)),
        ("write", on_file(SYS_write, address)),
        ("fchmod", on_file(SYS_fchmod, 0o600)),
        ("ftruncate", on_file(SYS_ftruncate, SIZE)),
        ("close", on_file(SYS_close, 0)),
        ("newfstatat", on_path(SYS_newfstatat)),
        ("renameat2", on_path(SYS_renameat2)),
        ("unlinkat", on_path(SYS_unlinkat)),
        ("mmap", (SYS_mmap, [0, SIZE, writable, MAP_SHARED as u64, FILE, 0])),
        ("madvise", advise(MADV_WIPEONFORK)),
        ("madvise", advise(MADV_RANDOM)),
        ("madvise", advise(MADV_DONTFORK)),
    ]
    .map(|(name, call)| (name, call, Outcome::Fails))
}

fn ensure_bearable(pid: u32, tid: Tid, wish: Wish, address: u64, is_forced: bool) -> Result<()> {
    let mut needed = calls(address).to_vec();
    if let Wish::Profile(_) = wish {
        let probe = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG) as u64;
        needed.extend(calls_for_profile(address));
        needed.push(("futex", (libc::SYS_futex, [address, probe, 0, 0, address, 0]), Outcome::Fails));
    }
    let Some(filters) = Filters::of(tid) else {
        let mut names = Vec::from_iter(needed.iter().map(|call| call.0));
        names.sort_unstable();
        names.dedup();
        ensure!(
            is_forced || process::has_only_our_filters(tid),
            "process {pid} has a seccomp filter, which only root outside a container can read; if it allows what \
             recording needs ({}), add --force",
            names.join(", ")
        );
        return Ok(());
    };
    for (name, call, worst) in needed {
        let is_bearable = filters.judge(call, address) <= worst;
        ensure!(is_bearable, "the seccomp filter of process {pid} forbids {name}, which recording stacks needs");
    }
    Ok(())
}
