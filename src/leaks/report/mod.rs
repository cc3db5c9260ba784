//! Checks that a process makes of itself: when they run, who writes the report, and how the process then ends.

pub mod deliver;
pub mod ending;
pub mod misuse;
pub mod notices;
mod plain;
pub mod session;
pub mod settings;

use core::sync::atomic::{AtomicBool, Ordering};

use hunkgc_report_format::delivery::Verdict;
use hunkgc_report_format::{Findings, Occasion, Options};

use super::record::{self, inherited, records};
use super::search::reachability::Failure;
use super::{profile, search};
use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::collect::pause::Terms;
use crate::heap::fault::{TELL_ORIGIN, TellOrigin};
use crate::heap::process::HEAP;
use crate::os::kernel::signal::Blocked;
use crate::os::output::{print_line_to, say};
use crate::os::unwind;
use crate::os::unwind::caller::Caller;
use crate::runtime::options::{self, StackMode};
use crate::runtime::sharing;
use crate::runtime::stop::StopError;
use crate::runtime::stop::context::Context;
use crate::runtime::thread::Busy;
use session::Session;
use settings::Settings;

/// A check runs on a stack of this size, and so do trace callbacks.
const STACK_SIZE: usize = 1 << 20;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static MALLOC_IS_OURS: AtomicBool = AtomicBool::new(false);

/// Acts on the options, after any change. This may run inside the first `malloc`, and calls nothing of the program's.
///
/// It fails, and says why, if a profile cannot be started.
pub fn apply_options() -> Result<(), Errno> {
    if options::LEAKS.get() {
        Session::begin();
    }
    let outcome = profile::apply_options();
    apply_stacks();
    outcome
}

/// Acts on the option `stacks`. It makes no system call but those that `hunkgc stacks` holds against a seccomp filter.
pub fn apply_stacks() {
    static TELL: TellOrigin = misuse::tell_origin;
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
    ending::prepare();
    HAS_STARTED.store(true, Ordering::Release);
}

fn has_started() -> bool {
    HAS_STARTED.load(Ordering::Acquire)
}

/// A program's own `malloc` may be a wrapper around this one.
pub fn serves_malloc() -> bool {
    MALLOC_IS_OURS.get() || (!sharing::IS_CRATE && HEAP.has_served_malloc())
}

/// Runs in the child of a `fork`.
pub fn in_child() {
    records::begin_generation();
    Session::get().inspect(|session| session.in_child());
    // A signal handler may fork in the middle of the allocator.
    if !Busy::now() {
        inherited::note_inherited();
    }
    ending::in_child();
}

/// Checks and reports, as the caller of `function`, which is running.
fn check_as_caller_of(
    function: Address,
    occasion: Occasion,
    settings: Settings,
    starts_markers: bool,
    standard_error: i32,
) -> Result<Verdict, Failure> {
    // A check from a handler would take this check's stack for the program's.
    let _blocked = Blocked::program_signals();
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
            let mut terms = Terms { caller: Some(&own), ..Terms::for_search(occasion == Occasion::Call) };
            terms.starts_markers.take_if(|_| !starts_markers);
            outcome = search::run(terms, settings.check)
                .and_then(|findings| hand_in(findings, occasion, options.take().unwrap_or_default(), standard_error));
        };
        // SAFETY: the stack is this call's.
        departure.while_away(|| unsafe { unwind::on_stack(Address::of(stack.as_ptr()) + STACK_SIZE, &mut work) })
    });
    errno.set();
    outcome
}

pub(super) fn hand_in(
    findings: Findings,
    occasion: Occasion,
    options: Options,
    standard_error: i32,
) -> Result<Verdict, Failure> {
    let findings = session::complete(findings, occasion, options);
    findings.and_then(|findings| deliver::report(&findings, standard_error)).ok_or(Failure::NoMemory)
}

pub(super) fn complain(standard_error: i32, why: impl core::fmt::Display) {
    print_line_to(standard_error, format_args!("cannot check for leaks, because {why}"));
}

/// Checks now, for the caller of `function`. Returns how many blocks have leaked.
pub fn check_now(function: Address) -> Result<u64, Errno> {
    // Even copying the settings could wait for a lock that the interrupted code holds.
    if Busy::now() {
        complain(libc::STDERR_FILENO, StopError::InsideAllocator);
        return Err(Errno::BUSY);
    }
    let settings = match Session::get() {
        Some(session) => session.settings().and_then(Settings::current),
        None => Settings::gather(settings::variable(c"LSAN_OPTIONS")).and_then(|settings| settings.current()),
    };
    if has_started() && !serves_malloc() {
        say!("another allocator serves malloc, so only counted blocks are checked for leaks; preload libhunkgc.so");
    }
    let check = |settings| check_as_caller_of(function, Occasion::Call, settings, true, libc::STDERR_FILENO);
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
