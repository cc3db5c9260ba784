//! Changes which stacks a process records. The command only leaves a wish in its memory, but the recording itself makes
//! a few system calls that a plain allocator does not, so a seccomp filter must be known to bear those.

use super::maps::PAGE;
use super::objects::Note;
use super::ptrace::{SystemCall, Tid};
use super::rest::AtRest;
use super::seccomp::{Filters, Outcome};
use super::{Process, process};
use anyhow::{Result, ensure};
use hunkgc_report_format::StackMode;

/// Nothing if it has to be tried again. With `is_forced`, a filter that cannot be read is taken on trust.
pub fn attempt(process: &Process, mode: StackMode, is_forced: bool) -> Result<Option<()>> {
    let Some(rest) = AtRest::reach(process, &Note::find(process)?)? else { return Ok(None) };
    ensure!(
        rest.library.beacon.owns_malloc != 0 || rest.has_caches,
        "process {} has loaded hunkgc, but another allocator serves its malloc; preload libhunkgc.so",
        process.pid
    );
    for &(tid, _) in rest.threads.iter().filter(|_| mode != StackMode::Off) {
        ensure_bearable(process.pid, tid, rest.library.beacon.entry, is_forced)?;
    }
    let thread_pointers = rest.threads.iter().map(|(_, registers)| registers.thread_pointer());
    Ok(Some(rest.library.wish(&rest.memory, mode, thread_pointers)?))
}

/// The calls that recording makes, each with the worst outcome that it can do with. `address` is any in the library.
fn calls(address: u64) -> [(&'static str, SystemCall, Outcome); 7] {
    let (writable, anonymous) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let advise = |advice: i32| (libc::SYS_madvise, [address, PAGE, advice as u64, 0, 0, 0]);
    [
        ("mmap", (libc::SYS_mmap, [0, PAGE, writable as u64, anonymous as u64, u64::MAX, 0]), Outcome::Fails),
        ("munmap", (libc::SYS_munmap, [address, PAGE, 0, 0, 0, 0]), Outcome::Fails),
        ("madvise", advise(libc::MADV_DONTNEED), Outcome::Fails),
        ("madvise", advise(libc::MADV_POPULATE_READ), Outcome::Fails),
        ("rt_sigprocmask", (libc::SYS_rt_sigprocmask, [u64::MAX, address, 0, 8, 0, 0]), Outcome::Allowed),
        ("readlinkat", (libc::SYS_readlinkat, [libc::AT_FDCWD as u64, address, address, PAGE, 0, 0]), Outcome::Fails),
        ("getcwd", (libc::SYS_getcwd, [address, PAGE, 0, 0, 0, 0]), Outcome::Fails),
    ]
}

fn ensure_bearable(pid: u32, tid: Tid, address: u64, is_forced: bool) -> Result<()> {
    let Some(filters) = Filters::of(tid) else {
        ensure!(
            is_forced || process::has_only_our_filters(tid),
            "process {pid} has a seccomp filter, which only root outside a container can read; if it allows mmap, \
             munmap, madvise, rt_sigprocmask, readlinkat and getcwd, which recording needs, add --force"
        );
        return Ok(());
    };
    for (name, call, worst) in calls(address) {
        let is_bearable = filters.judge(call, address) <= worst;
        ensure!(is_bearable, "the seccomp filter of process {pid} forbids {name}, which recording stacks needs");
    }
    Ok(())
}
