//! Checks that a process makes of itself: when they run, who writes the report, and how the process then ends.

mod deliver;
pub mod misuse;
mod plain;
pub mod session;
pub mod settings;

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering};

use hunkgc_report_format::delivery::{Ending, Verdict};
use hunkgc_report_format::{Findings, Occasion, Options};

use super::record::{self, inherited, records};
use super::search;
use super::search::reachability::Failure;
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::collect::pause::Terms;
use crate::heap::fault::{TELL_ORIGIN, TellOrigin};
use crate::heap::process::HEAP;
use crate::os::kernel::process::DescriptorLimit;
use crate::os::libc::exit;
use crate::os::output::{print_line_to, say};
use crate::os::unwind;
use crate::os::unwind::caller::Caller;
use crate::runtime::options::{self, StackMode};
use crate::runtime::stop::context::Context;
use crate::runtime::thread::Busy;
use session::{IS_OVER, Session};
use settings::Settings;

/// A check runs on a stack of this size, and so do trace callbacks.
const STACK_SIZE: usize = 1 << 20;
/// The exit status when no check could be made.
const FAILED: c_int = 2;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static MALLOC_IS_OURS: AtomicBool = AtomicBool::new(false);

/// Acts on the options, after any change. This may run inside the first `malloc`, and calls nothing of the program's.
pub fn apply_options() {
    static TELL: TellOrigin = misuse::tell_origin;
    if options::LEAKS.get() {
        Session::begin();
    }
    if options::stacks() != StackMode::Off {
        let _ = TELL_ORIGIN.set(&TELL);
    }
    record::apply_options();
}

/// Runs when the library is loaded. `malloc_is_ours` says where the program's calls go.
pub fn start(malloc_is_ours: bool) {
    MALLOC_IS_OURS.set(malloc_is_ours);
    // A live check must not call the program's functions, so their answers are fetched now.
    session().map(Session::settings);
    HAS_STARTED.store(true, Ordering::Release);
}

pub fn has_started() -> bool {
    HAS_STARTED.load(Ordering::Acquire)
}

/// A program's own `malloc` may be a wrapper around this one.
pub fn serves_malloc() -> bool {
    MALLOC_IS_OURS.get() || HEAP.has_served_malloc()
}

/// Runs in the child of a `fork`.
pub fn in_child() {
    records::begin_generation();
    Session::get().inspect(|session| session.in_child());
    // A signal handler may fork in the middle of the allocator.
    if !Busy::now() {
        inherited::note_inherited();
    }
}

/// Checks and reports, as the caller of `function`, which is running.
fn check_as_caller_of(
    function: Address,
    occasion: Occasion,
    settings: Settings,
    standard_error: i32,
) -> Result<Verdict, Failure> {
    let mut stack = Vec::<u8>::new();
    stack.try_reserve_exact(STACK_SIZE).map_err(|_| Failure::NoMemory)?;
    let (errno, caller, mut outcome) =
        (Errno::current(), Caller::of(function).map(Caller::beyond_start_up), Err(Failure::NoMemory));
    Context::with_own(|departure| {
        let mut own: Context = departure.clone();
        if let Some(caller) = &caller {
            (own.stack_pointer, own.registers) = (caller.stack_pointer, [caller.registers(), Span::EMPTY]);
        }
        let mut options = Some(settings.options);
        let mut work = || {
            outcome = search::run(
                Terms { caller: Some(&own), ..Terms::for_search(occasion == Occasion::Call) },
                settings.check,
            )
            .and_then(|findings| hand_in(findings, occasion, options.take().unwrap_or_default(), standard_error));
        };
        // SAFETY: the stack is this call's.
        departure.while_away(|| unsafe { unwind::on_stack(Address::of(stack.as_ptr()) + STACK_SIZE, &mut work) })
    });
    errno.set();
    outcome
}

fn hand_in(findings: Findings, occasion: Occasion, options: Options, standard_error: i32) -> Result<Verdict, Failure> {
    let findings = session::complete(findings, occasion, options);
    findings.and_then(|findings| deliver::report(&findings, standard_error)).ok_or(Failure::NoMemory)
}

fn complain(standard_error: i32, why: impl core::fmt::Display) {
    print_line_to(standard_error, format_args!("cannot check for leaks, because {why}"));
}

/// Checks now, for the caller of `function`. Returns how many blocks have leaked.
pub fn check_now(function: Address) -> Result<u64, Errno> {
    let settings = match Session::get() {
        Some(session) => session.settings().and_then(Settings::current),
        None => Settings::gather(settings::variable(c"LSAN_OPTIONS")).and_then(|settings| settings.current()),
    };
    if has_started() && !serves_malloc() {
        say!("another allocator serves malloc, so only counted blocks are checked for leaks; preload libhunkgc.so");
    }
    let check = |settings| check_as_caller_of(function, Occasion::Call, settings, libc::STDERR_FILENO);
    let verdict = settings.ok_or(Failure::NoMemory).and_then(check);
    Ok(verdict.inspect_err(|failure| complain(libc::STDERR_FILENO, failure))?.leaked_blocks)
}

/// The session, if `leaks` is on.
pub fn session() -> Option<&'static Session> {
    Session::get().filter(|_| options::LEAKS.get())
}

/// Whether LeakSanitizer's conventions let a check run.
pub fn is_allowed(session: &Session) -> bool {
    session.settings().is_none_or(|settings| settings.detects_leaks) && !settings::is_turned_off()
}

/// Makes the check that decides the exit status, once, for the caller of `function`. If it does decide, `end` gets it.
pub fn check_finally(function: Address, is_wanted: fn(&Settings) -> bool, end: impl FnOnce(c_int)) {
    if !options::LEAKS.get() || IS_OVER.swap(true, Ordering::Relaxed) {
        return;
    }
    let standard_error = Session::get().map_or(libc::STDERR_FILENO, Session::standard_error);
    if Busy::now() {
        return complain(standard_error, "a signal handler has interrupted the allocator");
    }
    // A process that leaks may leak files too.
    let limit = DescriptorLimit::raise();
    let status = final_status(function, is_wanted, standard_error).unwrap_or_else(|failure| {
        complain(standard_error, failure);
        deliver::report_failure();
        Some(FAILED)
    });
    drop(limit);
    status.filter(|_| session::is_top()).map(end);
}

/// The exit status that the final check calls for, if not the program's own.
fn final_status(
    function: Address,
    is_wanted: fn(&Settings) -> bool,
    standard_error: i32,
) -> Result<Option<c_int>, Failure> {
    let session = Session::get().ok_or(Failure::NoMemory)?;
    let settings = session.settings().and_then(Settings::current).ok_or(Failure::NoMemory)?;
    if !is_allowed(session) || !is_wanted(&settings) {
        return hand_in(Findings::default(), Occasion::TurnedOff, settings.options, standard_error).map(|_| None);
    }
    if !serves_malloc() {
        // `hunkgc run` says so itself.
        session::run().is_none().then(|| complain(standard_error, "another allocator serves malloc"));
        return Ok(None);
    }
    // The program's last output comes before the report.
    exit::flush_standard_output();
    let (aborts, exit_code) = (settings.aborts && session::is_top(), settings.options.exit_code);
    Ok(match check_as_caller_of(function, Occasion::Exit, settings, standard_error)?.ending {
        Ending::Unchanged => None,
        Ending::Failed => Some(FAILED),
        Ending::Leaked if aborts => {
            exit::flush_all();
            std::process::abort()
        }
        Ending::Leaked => (exit_code != 0).then_some(exit_code.into()),
    })
}

/// Runs among the destructors of loaded objects, and puts the check after them: `exit` also runs handlers that come late.
pub fn schedule_final_check() {
    extern "C" fn at_last(_: *mut c_void) {
        // SAFETY: this is an exit handler.
        unsafe { exit::run_remaining_handlers() };
        // SAFETY: as above.
        check_finally(exit::function(), |it| it.checks_at_exit, |status| unsafe { exit::resume_with(status) });
    }
    if options::LEAKS.get() {
        exit::add_handler(at_last);
    }
}
