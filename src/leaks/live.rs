//! The library's side of a live check, as `hunkgc_report_format::live` describes it.
//!
//! The process itself only fills in the beacon. All else here runs in a snapshot: a copy of the process with one thread,
//! taken while no thread was busy, so every lock of the library's is free there.

use core::sync::atomic::{AtomicU64, Ordering};

use hunkgc_report_format::Occasion;
use hunkgc_report_format::live::{self, Beacon, Entry, Request, Thread};

use super::report::session::{self, Session};
use super::report::settings::Settings;
use super::search::reachability::Failure;
use super::search::{self, CheckOptions, Reachable};
use super::{record, report};
use crate::base::address::{Address, Span};
use crate::base::relaxed::Relaxed;
use crate::base::text::Text;
use crate::base::{WORD, fallible};
use crate::collect::inhibit;
use crate::collect::pause::{Others, Terms};
use crate::os::arch;
use crate::os::kernel::file::write_all;
use crate::os::kernel::process::{self, ThreadId};
use crate::runtime::sharing::Inside;
use crate::runtime::stop::context::Context;
use crate::runtime::thread::{Local, blank};
use crate::trace::parallel::pool;

// SAFETY: it consists of atomic integers.
static BEACON: Beacon<AtomicU64> = unsafe { core::mem::zeroed() };

hunkgc_report_format::note!(live::NOTE_TYPE, live::VERSION, BEACON);

/// Tells the command where things are. Until this has run, the command waits.
pub fn announce() {
    let from_thread_pointer = |field: usize| arch::local_offset().wrapping_add(field) as u64;
    BEACON.owns_malloc.set(report::serves_malloc().into());
    BEACON.fast_cache_offset.set(from_thread_pointer(core::mem::offset_of!(Local, fast_cache)));
    BEACON.cache_offset.set(from_thread_pointer(core::mem::offset_of!(Local, cache)));
    BEACON.busy_offset.set(from_thread_pointer(Local::BUSY_OFFSET));
    BEACON.blank_cache.set(blank().into());
    BEACON.is_idle.set(Address::of(&record::IS_IDLE).into());
    BEACON.wish.set(Address::of(&record::WISH).into());
    BEACON.wished_profile.set(Address::of(&super::WISHED_PROFILE).into());
    BEACON.inhibitions.set(Address::of(&inhibit::INHIBITIONS).into());
    BEACON.entry.store(Address::of(run_in_snapshot as Entry as *const ()).into(), Ordering::Release);
}

/// # Safety
/// Only the command may call this, and as the protocol says.
unsafe extern "C" fn run_in_snapshot(request: *const Request) -> ! {
    // SAFETY: the command has written a request there, and the threads that it names.
    let (request, threads) = unsafe {
        (&*request, core::slice::from_raw_parts((*request).threads as *const Thread, (*request).thread_count as usize))
    };
    let _inside = Inside::enter();
    if !report::serves_malloc() {
        refuse("it has loaded hunkgc, but another allocator serves its malloc; preload libhunkgc.so");
    }
    pool::forget_helpers();
    super::load_options();
    match examine(request, threads) {
        Ok(findings) => process::exit((!write_all(live::FINDINGS, &findings)).into()),
        Err(failure) => refuse(failure),
    }
}

fn refuse(reason: impl core::fmt::Display) -> ! {
    write_all(live::REASON, Text::<256>::of(format_args!("{reason}")).as_c_str().to_bytes());
    process::exit(1)
}

fn words_at(address: u64, count: u64) -> Span {
    Span::sized(Address::new(address as usize), count as usize * WORD)
}

fn context_of(thread: &Thread) -> Context {
    let stack_pointer = Address::new(thread.stack_pointer as usize).saturating_sub(arch::RED_ZONE);
    let registers = words_at(thread.registers, thread.register_words);
    Context::saved(ThreadId(thread.tid as u32), Address::new(thread.thread_pointer as usize), stack_pointer, registers)
}

/// The encoded findings.
fn examine(request: &Request, threads: &[Thread]) -> Result<Vec<u8>, Failure> {
    let contexts = fallible::try_collect(threads.iter().map(context_of)).ok_or(Failure::NoMemory)?;
    let settings = Session::get().and_then(Session::known_settings).unwrap_or(&Settings::plain()).current();
    let settings = settings.ok_or(Failure::NoMemory)?;
    let pairs = request.variables as *const [usize; 2];
    // SAFETY: the command has written so many there, and they stay for as long as the snapshot.
    let variables = unsafe { core::slice::from_raw_parts(pairs, request.variable_count as usize) };
    let options = CheckOptions {
        reachable: if request.kind == live::GROWTH { Reachable::Holders(variables) } else { Reachable::Totals },
        shows_contents: request.shows_contents != 0,
        kernel_words: words_at(request.kernel_words, request.kernel_word_count),
        ..settings.check
    };
    // SAFETY: this is the snapshot, and the command has seen that no thread was busy.
    let others = unsafe { Others::in_snapshot(&contexts[1..]) };
    let findings = search::run(Terms { caller: Some(&contexts[0]), others, ..Terms::default() }, options)?;
    session::complete(findings, Occasion::Live, settings.options).and_then(|it| it.encode()).ok_or(Failure::NoMemory)
}
