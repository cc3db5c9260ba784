//! Checks that a process makes of itself: when they run, who writes the report, and how the process then ends.

mod deliver;
mod misuse;
mod plain;
pub mod session;
pub mod settings;

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering};

use hunkgc_report_format::delivery::{Ending, Verdict};
use hunkgc_report_format::{Findings, Occasion, Options};
use session::{IS_OVER, Session};
use settings::Settings;

use super::origins;
use super::survey::Failure;
use super::{check, inherited};
use crate::heap::fault::{TELL_ORIGIN, TellOrigin};
use crate::heap::kind::Kind;
use crate::heap::process::HEAP;
use crate::options::{self, StackMode};
use crate::os::local::Busy;
use crate::os::output::{print_line_to, say};
use crate::os::relaxed::Relaxed;
use crate::os::stack::{self, Context};
use crate::os::sys::Errno;
use crate::os::unwind::{self, caller::Caller};

/// A check runs on a stack of this size, and so do trace callbacks.
const STACK_SIZE: usize = 1 << 20;
/// The exit status when no check could be made.
const FAILED: c_int = 2;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static MALLOC_IS_OURS: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __cxa_atexit(function: extern "C" fn(*mut c_void), argument: *mut c_void, object: *mut c_void) -> c_int;
    fn __cxa_finalize(object: *mut c_void);
    fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
    fn funlockfile(stream: *mut libc::FILE);
    fn fcloseall() -> c_int;
}

/// Acts on the options, after any change. This may run inside the first `malloc`, and calls nothing of the program's.
pub fn apply_options() {
    static TELL: TellOrigin = misuse::tell_origin;
    if options::LEAKS.get() {
        Session::begin();
    }
    if options::stacks() != StackMode::Off {
        let _ = TELL_ORIGIN.set(&TELL);
    }
    origins::apply_options();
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
    MALLOC_IS_OURS.get() || HEAP.directory.pages().any(|page| page.kind() == Kind::Manual)
}

/// Runs in the child of a `fork`.
pub fn in_child() {
    origins::records::begin_generation();
    Session::get().inspect(|session| session.in_child());
    // A signal handler may fork in the middle of the allocator.
    if !Busy::now() {
        inherited::take_stock();
    }
}

/// Checks and reports, as the caller of `function`, which is running.
fn check_as_caller_of(
    function: usize,
    occasion: Occasion,
    settings: Settings,
    standard_error: i32,
) -> Result<Verdict, Failure> {
    let mut stack = Vec::<u8>::new();
    stack.try_reserve_exact(STACK_SIZE).map_err(|_| Failure::NoMemory)?;
    let (errno, caller, mut outcome) =
        (Errno::current(), Caller::of(function).map(Caller::beyond_start_up), Err(Failure::NoMemory));
    stack::with_own_context(|departure| {
        let mut own: Context = departure.clone();
        if let Some(caller) = &caller {
            (own.stack_pointer, own.registers) = (caller.stack_pointer, [caller.registers(), 0..0]);
        }
        let mut options = Some(settings.options);
        let mut work = || {
            outcome = check::run(&own, settings.plan)
                .and_then(|findings| hand_in(findings, occasion, options.take().unwrap_or_default(), standard_error));
        };
        // SAFETY: the stack is this call's.
        departure.while_away(|| unsafe { unwind::on_stack(stack.as_ptr() as usize + STACK_SIZE, &mut work) })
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
pub fn check_now(function: usize) -> Result<u64, Errno> {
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
pub fn check_finally(function: usize, is_wanted: fn(&Settings) -> bool, end: impl FnOnce(c_int)) {
    if !options::LEAKS.get() || IS_OVER.swap(true, Ordering::Relaxed) {
        return;
    }
    let standard_error = Session::get().map_or(libc::STDERR_FILENO, Session::standard_error);
    if Busy::now() {
        return complain(standard_error, "a signal handler has interrupted the allocator");
    }
    let limit = session::DescriptorLimit::raise();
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
    function: usize,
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
    flush_standard_output();
    let (aborts, exit_code) = (settings.aborts && session::is_top(), settings.options.exit_code);
    Ok(match check_as_caller_of(function, Occasion::Exit, settings, standard_error)?.ending {
        Ending::Unchanged => None,
        Ending::Failed => Some(FAILED),
        Ending::Leaked if aborts => {
            flush_all();
            std::process::abort()
        }
        Ending::Leaked => (exit_code != 0).then_some(exit_code.into()),
    })
}

/// Puts the program's last output before the report, unless another thread is in the middle of it.
fn flush_standard_output() {
    // SAFETY: the stream outlives `fclose`, and is locked while it is flushed.
    unsafe {
        if !stdout.is_null() && ftrylockfile(stdout) == 0 {
            libc::fflush(stdout);
            funlockfile(stdout);
        }
    }
}

/// Flushes every stream as `exit` does, which waits for no thread that is blocked in one.
pub fn flush_all() {
    // SAFETY: the process is about to end.
    unsafe { fcloseall() };
}

/// Runs among the destructors of loaded objects, and puts the check after them: `exit` also runs handlers that come late.
pub fn schedule_final_check() {
    extern "C" fn at_last(_: *mut c_void) {
        // SAFETY: runs the handlers that were registered before the program's start, as `exit` would next.
        unsafe { __cxa_finalize(core::ptr::null_mut()) };
        // SAFETY: glibc lets a handler call `exit`, which then goes on with the rest and flushes the streams.
        check_finally(
            libc::exit as unsafe extern "C" fn(_) -> _ as usize,
            |it| it.checks_at_exit,
            |status| unsafe { libc::exit(status) },
        );
    }
    if options::LEAKS.get() {
        // SAFETY: the handler stays loaded for good.
        unsafe { __cxa_atexit(at_last, core::ptr::null_mut(), core::ptr::null_mut()) };
    }
}
