//! The library's side of a live check, as `hunkgc_report_format::live` describes it.
//!
//! These calls interrupt any code while all other threads stand still. They take a lock only after seeing that no thread
//! is busy, which means that every one is free.

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicI32, AtomicU32, Ordering};

use hunkgc_report_format::Occasion;
use hunkgc_report_format::live::{self, Request, Thread};

use super::area;
use super::check::{self, Plan, Reachable};
use super::report::session::{self, Session};
use super::report::{self, settings::Settings};
use crate::options::{self, StackMode};
use crate::os::local::{BLANK, Local};
use crate::os::lock::Fork;
use crate::os::output::write_all;
use crate::os::relaxed::Relaxed;
use crate::os::stack::Context;
use crate::os::sys::{Errno, ThreadId, call};
use crate::os::world::World;
use crate::os::{WORD, arch, child, own, probe};
use crate::trace::pool::{self, Roster};

/// The read end of the pipe, plus one.
static PIPE: AtomicI32 = AtomicI32::new(0);
/// A snapshot that is this process's own child, and has yet to be reaped.
static OWN_CHILD: AtomicU32 = AtomicU32::new(0);

/// Serves one call of the command's.
///
/// # Safety
/// The call must keep to the protocol.
pub unsafe fn serve(call: u64, argument: usize) -> i64 {
    let outcome = match call {
        // Until then the library may not even be relocated.
        _ if !report::has_started() => return live::BUSY,
        live::OPEN if !report::serves_malloc() => return live::NOT_SERVING,
        live::OPEN => open(argument),
        // SAFETY: the command has written a request there, and the threads that it names.
        live::ASK => unsafe {
            let request = *(argument as *const Request);
            let threads =
                core::slice::from_raw_parts_mut(request.threads as *mut Thread, request.thread_count as usize);
            if flag_busy(threads) { return live::BUSY } else { ask(request, threads) }
        },
        live::CLOSE => {
            close();
            Ok(0)
        }
        _ => Err(Errno::INVALID),
    };
    outcome.map_or_else(|error| -i64::from(error.0), |result| result as i64)
}

fn open(size: usize) -> Result<usize, Errno> {
    close();
    if OWN_CHILD.get() != 0 && child::reap(ThreadId(OWN_CHILD.get()), false) {
        OWN_CHILD.set(0);
    }
    area::map(size)
}

fn close() {
    if let pipe @ 1.. = PIPE.swap(0, Ordering::Relaxed) {
        child::close(pipe - 1);
    }
    // SAFETY: the calls that come here run on the thread's own stack.
    unsafe { area::unmap() };
}

/// The library's variables in `thread`, unless something other than glibc made it.
fn local_of(thread: &Thread) -> Option<&'static Local> {
    let address = (thread.thread_pointer as usize).wrapping_add(arch::local_offset());
    let [fast_cache, cache] = probe::try_read::<[usize; 2]>(address)?;
    // SAFETY: the first two words are those of a `Local`.
    (fast_cache == &raw const BLANK as usize || (fast_cache == cache && cache != 0))
        .then(|| unsafe { &*(address as *const Local) })
}

fn flag_busy(threads: &mut [Thread]) -> bool {
    threads.iter_mut().for_each(|thread| thread.busy = local_of(thread).is_some_and(Local::is_busy).into());
    threads.iter().any(|thread| thread.busy != 0)
}

fn ask(request: Request, threads: &[Thread]) -> Result<usize, Errno> {
    if request.kind == live::SET_STACKS {
        let mode = request.stack_mode().ok_or(Errno::INVALID)?;
        options::set_stacks(mode);
        report::apply_options();
        // Each thread finds its way back at its next allocation, if the mode lets it.
        let locals = threads.iter().filter_map(local_of).filter(|_| mode != StackMode::Off);
        locals.for_each(|local| local.fast_cache.set(&raw const BLANK as usize));
        return Ok(0);
    }
    let mut ends = [0i32; 2];
    // SAFETY: `ends` is writable.
    unsafe { call(libc::SYS_pipe2, [ends.as_mut_ptr() as usize, libc::O_CLOEXEC as usize]) }?;
    PIPE.store(ends[0] + 1, Ordering::Relaxed);
    // SAFETY: no thread is busy, and the snapshot uses nothing of glibc's that locks.
    let mut fork = || unsafe { child::copy() }.map(|copy| copy.unwrap_or_else(|| work(request, threads, ends[1])));
    let outcome = if adopts_orphans() { fork().map(|copy| OWN_CHILD.set(copy.0)) } else { fork_orphan(&mut fork) };
    child::close(ends[1]);
    outcome.map(|()| ends[0] as usize)
}

fn adopts_orphans() -> bool {
    let mut is_subreaper = 0;
    // SAFETY: the flag is writable.
    let _ = unsafe { call(libc::SYS_prctl, [libc::PR_GET_CHILD_SUBREAPER as usize, &raw mut is_subreaper as usize]) };
    is_subreaper != 0i32 || ThreadId::first().0 == 1
}

/// Forks from a child that shares this process's memory, so that the page tables are copied only once.
fn fork_orphan(fork: &mut dyn FnMut() -> Result<ThreadId, Errno>) -> Result<(), Errno> {
    const OWN_SHARE: usize = 64 << 10;
    // SAFETY: this call uses only the top of the area's stack.
    let stack = unsafe {
        core::slice::from_raw_parts_mut(area::stack().start as *mut MaybeUninit<u8>, area::stack().len() - OWN_SHARE)
    };
    let mut outcome = Err(Errno::INVALID);
    let parent = child::borrow(stack, &mut || outcome = fork().map(drop))?;
    child::reap(parent, true);
    outcome
}

/// Keeps the snapshot from acting for the program: it has none of its files or fault handlers, and dumps no core.
fn isolate(pipe: i32) {
    child::close_all_but(&[pipe]);
    let nothing = [0usize; 4];
    // SAFETY: zero bytes are the default action, and a limit of 0.
    unsafe {
        for fault in
            [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS, libc::SIGABRT]
        {
            let _ = call(libc::SYS_rt_sigaction, [fault as usize, nothing.as_ptr() as usize, 0, WORD]);
        }
        let _ = call(libc::SYS_prlimit64, [0, libc::RLIMIT_CORE as usize, nothing.as_ptr() as usize]);
        let _ = call(libc::SYS_prctl, [libc::PR_SET_NAME as usize, c"hunkgc-snapshot".as_ptr() as usize]);
        // If memory runs out, the kernel should end the snapshot and not the program.
        let score = [libc::AT_FDCWD as usize, c"/proc/self/oom_score_adj".as_ptr() as usize, libc::O_WRONLY as usize];
        let _ = call(libc::SYS_openat, score).map(|file| write_all(file as i32, b"1000"));
    }
}

/// All that the snapshot does.
fn work(request: Request, threads: &[Thread], pipe: i32) -> ! {
    isolate(pipe);
    pool::at_fork(Fork::InChild);
    let sent = examine(request, threads).is_some_and(|findings| write_all(pipe, &findings));
    child::exit(u8::from(!sent))
}

/// The encoded findings, unless the check fails.
fn examine(request: Request, threads: &[Thread]) -> Option<Vec<u8>> {
    let context = |thread: &Thread| {
        let registers = thread.registers as usize..(thread.registers + thread.register_words * WORD as u64) as usize;
        let stack_pointer = (thread.stack_pointer as usize).saturating_sub(arch::RED_ZONE);
        Context::saved(ThreadId(thread.tid), thread.thread_pointer as usize, stack_pointer, registers)
    };
    let contexts = own::try_collect(threads.iter().filter(|thread| local_of(thread).is_some()).map(context))?;
    let settings = Session::get().and_then(Session::known_settings).unwrap_or(&Settings::plain()).current()?;
    let reachable = if request.kind == live::GROWTH { Reachable::Holders } else { Reachable::Totals };
    let plan =
        Plan { reachable, shows_contents: request.kind == live::LEAKS && request.argument == 1, ..settings.plan };
    let (own, others) = contexts.split_first()?;
    let findings = check::run_in(&World::of_snapshot(own, others), own, &Roster::freeze(), plan).ok()?;
    session::complete(findings, Occasion::Live, settings.options)?.encode()
}
