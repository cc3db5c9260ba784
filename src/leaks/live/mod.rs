//! The library's side of a live check, as `hunkgc_report_format::live` describes it.
//!
//! These calls interrupt any code while all other threads stand still. They take a lock only after seeing that no thread
//! is busy, which means that every one is free.

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicI32, AtomicU32, Ordering};

use hunkgc_report_format::Occasion;
use hunkgc_report_format::live::{self, Request, Thread};

use super::report;
use super::report::session::{self, Session};
use super::report::settings::Settings;
use super::search::{self, CheckOptions, Reachable};
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::base::{WORD, fallible};
use crate::collect::pause::{Others, Terms};
use crate::os::arch;
use crate::os::kernel::file::{self, File, write_all};
use crate::os::kernel::process::{self, ThreadId};
use crate::os::kernel::{child, probe, signal};
use crate::runtime::options::{self, StackMode};
use crate::runtime::stop::context::Context;
use crate::runtime::thread::{Local, blank};
use crate::trace::parallel::pool;

mod area;

/// The read end of the pipe, plus one.
static PIPE: AtomicI32 = AtomicI32::new(0);
/// A snapshot that is this process's own child, and has yet to be reaped.
static OWN_CHILD: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" fn hunkgc_entry(request: u64, argument: u64) -> ! {
    // SAFETY: only the command calls this, and it keeps to the protocol.
    let result = unsafe { serve(request, argument as usize) };
    loop {
        // The command sees this, and puts the thread back as it was.
        process::show_to_tracer([live::DONE as usize, result as usize]);
    }
}

hunkgc_report_format::entry_note!(hunkgc_entry);

/// Serves one call of the command's.
///
/// # Safety
/// The call must keep to the protocol.
unsafe fn serve(call: u64, argument: usize) -> i64 {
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
    area::map(size).map(Address::get)
}

fn close() {
    if let pipe @ 1.. = PIPE.swap(0, Ordering::Relaxed) {
        file::close(pipe - 1);
    }
    // SAFETY: the calls that come here run on the thread's own stack.
    unsafe { area::unmap() };
}

/// The library's variables in `thread`, unless something other than glibc made it.
fn local_of(thread: &Thread) -> Option<&'static Local> {
    let address = Address::new(thread.thread_pointer as usize).wrapping_offset(arch::local_offset() as isize);
    let [fast_cache, cache] = probe::try_read::<[Address; 2]>(address)?;
    // SAFETY: the first two words are those of a `Local`.
    (fast_cache == blank() || (fast_cache == cache && !cache.is_null())).then(|| unsafe { &*address.as_ptr::<Local>() })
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
        locals.for_each(|local| local.fast_cache.set(blank()));
        return Ok(0);
    }
    let [read_end, write_end] = file::pipe()?;
    let read_end = read_end.into_descriptor();
    PIPE.store(read_end + 1, Ordering::Relaxed);
    // SAFETY: no thread is busy, and the snapshot uses nothing of glibc's that locks.
    let mut fork =
        || unsafe { child::copy() }.map(|copy| copy.unwrap_or_else(|| work(request, threads, write_end.descriptor())));
    let outcome =
        if process::adopts_orphans() { fork().map(|copy| OWN_CHILD.set(copy.0)) } else { fork_orphan(&mut fork) };
    outcome.map(|()| read_end as usize)
}

/// Forks from a child that shares this process's memory, so that the page tables are copied only once.
fn fork_orphan(fork: &mut dyn FnMut() -> Result<ThreadId, Errno>) -> Result<(), Errno> {
    const OWN_SHARE: usize = 64 << 10;
    // SAFETY: this call uses only the top of the area's stack.
    let stack = unsafe {
        core::slice::from_raw_parts_mut(
            area::stack().start.as_ptr::<MaybeUninit<u8>>(),
            area::stack().len() - OWN_SHARE,
        )
    };
    let mut outcome = Err(Errno::INVALID);
    let parent = child::borrow(stack, &mut || outcome = fork().map(drop))?;
    child::reap(parent, true);
    outcome
}

/// Keeps the snapshot from acting for the program: it has none of its files or fault handlers, and dumps no core.
fn isolate(pipe: i32) {
    file::close_all_but(&[pipe]);
    signal::drop_fault_handlers();
    process::forbid_core_dumps();
    process::name_thread(c"hunkgc-snapshot");
    // If memory runs out, the kernel should end the snapshot and not the program.
    let _ = File::append(c"/proc/self/oom_score_adj").map(|score| write_all(score.descriptor(), b"1000"));
}

/// All that the snapshot does.
fn work(request: Request, threads: &[Thread], pipe: i32) -> ! {
    isolate(pipe);
    pool::forget_helpers();
    let sent = examine(request, threads).is_some_and(|findings| write_all(pipe, &findings));
    process::exit(u8::from(!sent))
}

/// The encoded findings, unless the check fails.
fn examine(request: Request, threads: &[Thread]) -> Option<Vec<u8>> {
    let context = |thread: &Thread| {
        let [registers, stack_pointer, thread_pointer] =
            [thread.registers, thread.stack_pointer, thread.thread_pointer].map(|word| Address::new(word as usize));
        let registers = Span::sized(registers, thread.register_words as usize * WORD);
        Context::saved(ThreadId(thread.tid), thread_pointer, stack_pointer.saturating_sub(arch::RED_ZONE), registers)
    };
    let contexts = fallible::try_collect(threads.iter().filter(|thread| local_of(thread).is_some()).map(context))?;
    let settings = Session::get().and_then(Session::known_settings).unwrap_or(&Settings::plain()).current()?;
    let reachable = if request.kind == live::GROWTH { Reachable::Holders } else { Reachable::Totals };
    let shows_contents = request.kind == live::LEAKS && request.argument == 1;
    let options = CheckOptions { reachable, shows_contents, own_stack: area::stack(), ..settings.check };
    let (own, others) = contexts.split_first()?;
    // SAFETY: this is the snapshot, and `flag_busy` found no thread busy.
    let terms = Terms { caller: Some(own), others: unsafe { Others::in_snapshot(others) }, ..Terms::default() };
    let findings = search::run(terms, options).ok()?;
    session::complete(findings, Occasion::Live, settings.options)?.encode()
}
