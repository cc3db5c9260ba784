//! The check that decides a process's exit status.
//!
//! It is made once. A signal handler or another thread may start to end the process meanwhile, and then gets the same
//! status. If the check is wanted and cannot be made, the status says so.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicU8, AtomicU32, Ordering};

use hunkgc_report_format::delivery::Ending;
use hunkgc_report_format::notice::{Event, Obstacle};
use hunkgc_report_format::{Findings, Occasion};

use super::session::{self, Session};
use super::settings::Settings;
use super::{check_as_caller_of, complain, hand_in, is_allowed, notices, serves_malloc};
use crate::base::address::Address;
use crate::base::relaxed::Relaxed;
use crate::leaks::search::reachability::Failure;
use crate::os::kernel::futex;
use crate::os::kernel::process::{self, DescriptorLimit, ThreadId};
use crate::os::kernel::signal::Blocked;
use crate::os::libc::objects;
use crate::os::libc::{exit, wrapped};
use crate::runtime::options;
use crate::runtime::sharing::Inside;
use crate::runtime::stop::StopError;
use crate::runtime::thread::Busy;

/// The exit status when no check could be made.
const FAILED: u8 = 2;

/// The thread that is making the check, or one of the two values below.
static CHECKER: AtomicU32 = AtomicU32::new(NOT_BEGUN);
const NOT_BEGUN: u32 = 0;
const OVER: u32 = u32::MAX;
/// The status that the check has called for, or 0 for the program's own.
static STATUS: AtomicU8 = AtomicU8::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    /// `__lsan_do_leak_check`, after which a program with no leak goes on.
    Request,
    Exit,
    /// `_exit` and its like. The C library may be in any state, so neither its streams nor new threads are used.
    AtOnce,
}

/// Runs when the library is loaded.
pub fn prepare() {
    extern "C" fn at_quick_exit(_: *mut c_void) {
        if let Some(status) = leave_at_once(exit::quick_function()) {
            process::exit(status as u8)
        }
    }
    if !options::LEAKS.get() {
        return;
    }
    // An `exit` from within a destructor skips the other destructors. A handler that a shared library
    // registers as the program is loaded comes after them all, and still runs.
    if super::MALLOC_IS_OURS.get() && !objects::is_in_program(Address::of(prepare as *const ())) {
        schedule();
        if notices::are_wanted() {
            wrapped::look_up_all();
            exit::add_quick_handler(at_quick_exit);
        }
    }
    notices::introduce(Event::Running, None);
}

/// Runs in the child of a `fork`, which does not answer for its parent's check.
pub fn in_child() {
    let is_over = CHECKER.get() != NOT_BEGUN;
    if is_over {
        CHECKER.set(OVER);
    }
    notices::introduce(Event::Forked, is_over.then_some(Obstacle::TurnedOff));
}

/// Has `exit` make the check. Called among the destructors of loaded objects, this puts it after them all.
pub fn schedule() {
    extern "C" fn at_last(_: *mut c_void) {
        // SAFETY: this is an exit handler.
        unsafe { exit::run_remaining_handlers() };
        // Each handler runs once, so a second call of `exit` needs one of its own.
        (CHECKER.get() == NOT_BEGUN).then(|| exit::add_handler(check));
        check(core::ptr::null_mut());
    }
    extern "C" fn check(_: *mut c_void) {
        if let Some(status) = conclude(exit::function(), Way::Exit) {
            // `exit` would write only once no handler is left, and a `SIGPIPE` may then lead to another status.
            exit::flush_all();
            // SAFETY: this is an exit handler.
            unsafe { exit::resume_with(status.into()) }
        }
    }
    if options::LEAKS.get() {
        exit::add_handler(at_last);
    }
}

/// Makes the check now, for the caller of `function`, and ends the process if that calls for another status.
pub fn check_early(function: Address) {
    if let Some(status) = conclude(function, Way::Request) {
        exit::flush_all();
        process::exit(status);
    }
}

/// Checks the caller of `function`, which is `_exit` or its like. Returns the status to use, if not the program's own.
pub fn leave_at_once(function: Address) -> Option<c_int> {
    if !notices::are_wanted() {
        return None;
    }
    if !notices::owns_memory() {
        notices::about_itself(Event::Skipped, Some(Obstacle::Vfork));
        return None;
    }
    conclude(function, Way::AtOnce).map(c_int::from)
}

/// Makes the check unless it has been made. Returns the exit status that it calls for, if not the program's own.
fn conclude(function: Address, way: Way) -> Option<u8> {
    if !options::LEAKS.get() {
        return None;
    }
    let _inside = Inside::enter();
    let (own, checker) = (ThreadId::current().0, CHECKER.load(Ordering::Acquire));
    if checker == own || checker != OVER && Busy::now() {
        give_up(way);
        return decided_status();
    }
    // The program's last output comes before the report. This may wait for long, so signals are not blocked yet.
    (checker == NOT_BEGUN && way != Way::AtOnce).then(exit::flush_standard_output);
    let _blocked = Blocked::program_signals();
    if CHECKER.compare_exchange(NOT_BEGUN, own, Ordering::Acquire, Ordering::Relaxed).is_ok() {
        decide(check_and_report(function, way).unwrap_or(0));
    }
    while let other = CHECKER.load(Ordering::Acquire)
        && other != OVER
    {
        futex::wait(&CHECKER, other, None);
    }
    decided_status()
}

fn decided_status() -> Option<u8> {
    Some(STATUS.get()).filter(|&status| status != 0 && session::is_top())
}

fn standard_error() -> i32 {
    Session::get().map_or(libc::STDERR_FILENO, Session::standard_error)
}

/// Says that there is no verdict, from a signal handler that has interrupted the library. Nothing may be allocated.
fn give_up(way: Way) {
    let complain = || complain(standard_error(), StopError::InsideAllocator);
    if way == Way::Request {
        // The check at exit takes its place.
        return complain();
    }
    let known = Session::get().and_then(|session| Some((session, session.known_settings()?)));
    let is_wanted = known.is_none_or(|(session, settings)| settings.checks_at_exit && is_allowed(session));
    let obstacle = if is_wanted { Obstacle::InAllocator } else { Obstacle::TurnedOff };
    if !notices::about_itself(Event::Skipped, Some(obstacle)) && is_wanted {
        complain();
    }
    decide(if is_wanted { FAILED } else { 0 });
}

/// Settles the exit status, and lets the threads that wait for it go on.
fn decide(status: u8) {
    STATUS.set(status);
    CHECKER.store(OVER, Ordering::Release);
    futex::wake(&CHECKER, u32::MAX);
}

fn check_and_report(function: Address, way: Way) -> Option<u8> {
    // A process that leaks may leak files too.
    let _limit = DescriptorLimit::raise();
    let standard_error = standard_error();
    status_by_check(function, way, standard_error).unwrap_or_else(|failure| {
        complain(standard_error, failure);
        // A child that leaves at once was never promised a check, so it is only named.
        let event = if way == Way::AtOnce { Event::Skipped } else { Event::Failed };
        notices::about_itself(event, Some(Obstacle::Failed));
        Some(FAILED)
    })
}

fn status_by_check(function: Address, way: Way, standard_error: i32) -> Result<Option<u8>, Failure> {
    let session = Session::get().ok_or(Failure::NoMemory)?;
    let settings = session.settings().and_then(Settings::current).ok_or(Failure::NoMemory)?;
    if !is_allowed(session) || way != Way::Request && !settings.checks_at_exit {
        return hand_in(Findings::default(), Occasion::TurnedOff, settings.options, standard_error).map(|_| None);
    }
    if !serves_malloc() {
        if !notices::about_itself(Event::Skipped, Some(Obstacle::OwnMalloc)) {
            complain(standard_error, "another allocator serves malloc");
        }
        return Ok(None);
    }
    let (aborts, exit_code) = (settings.aborts && session::is_top(), settings.options.exit_code);
    let verdict = check_as_caller_of(function, Occasion::Exit, settings, way != Way::AtOnce, standard_error)?;
    Ok(match verdict.ending {
        Ending::Unchanged => None,
        Ending::Failed => Some(FAILED),
        Ending::Leaked if aborts => {
            (way != Way::AtOnce).then(exit::flush_all);
            // A handler for the signal may call `exit`.
            decide(exit_code);
            std::process::abort()
        }
        Ending::Leaked => Some(exit_code),
    })
}
