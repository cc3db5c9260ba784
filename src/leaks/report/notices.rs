//! Telling `hunkgc run` of the processes that there are, so that it can name those that send no findings.
//!
//! All of this may run in a signal handler or after `vfork`. It takes no lock, allocates nothing and keeps `errno`.

use core::ffi::{CStr, c_int};
use core::sync::atomic::{AtomicBool, AtomicU32};

use hunkgc_report_format::delivery::RUN_VARIABLE;
use hunkgc_report_format::notice::{Event, Notice, Obstacle};

use super::deliver;
use super::session::{self, Session};
use crate::base::relaxed::Relaxed;
use crate::base::text::Text;
use crate::os::kernel::file;
use crate::os::kernel::process::ThreadId;
use crate::os::libc::environment::{self, Strings};

/// The process that this memory belongs to. One that was made without the fork handlers has another id.
static OWNER: AtomicU32 = AtomicU32::new(0);
static IS_IN_SANDBOX: AtomicBool = AtomicBool::new(false);

/// A program that is being started.
pub enum Program<'a> {
    /// A path from a descriptor, as `execveat` takes them.
    At(c_int, &'a CStr),
    /// A name to be found on the `PATH`, or a shell's command.
    Named(&'a CStr),
}

impl Program<'_> {
    /// The program that `execvp` would run.
    pub fn searched(name: &CStr) -> Program<'_> {
        if name.to_bytes().contains(&b'/') { Program::At(libc::AT_FDCWD, name) } else { Program::Named(name) }
    }
}

/// Whether the command wants to hear of every process, and this one may still make the system calls for that.
pub fn are_wanted() -> bool {
    super::session().is_some() && session::run().is_some_and(|run| run.children) && !IS_IN_SANDBOX.get()
}

/// Whether the fork handlers have run in this process, or it has loaded the library itself. A child of `vfork` has not.
pub fn owns_memory() -> bool {
    OWNER.get() == ThreadId::first().0
}

/// Announces a process that has just loaded the library, or been forked.
pub fn introduce(event: Event, obstacle: Option<Obstacle>) {
    if are_wanted() {
        OWNER.set(ThreadId::first().0);
        // Of two copies of the library in a process, only one may announce it.
        (event == Event::Running || super::serves_malloc()).then(|| about_itself(event, obstacle));
    }
}

/// Returns whether the command has been reached.
pub fn about_itself(event: Event, obstacle: Option<Obstacle>) -> bool {
    let mut name = [0; Notice::SIZE];
    let len = name.iter_mut().zip(environment::program_name()).map(|(to, from)| *to = from).count();
    send(&Notice { event, obstacle, pid: ThreadId::first().0, program: &name[..len], directory: b"" })
}

fn send(notice: &Notice) -> bool {
    deliver::connect().is_some_and(|socket| socket.send(&notice.encode()))
}

/// Runs `exec`, which returns only if it fails.
///
/// # Safety
/// `variables` must be an environment.
pub unsafe fn executing(program: Program, variables: Strings, exec: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller vouches for the environment.
    are_wanted().then(|| about(program, Event::Executing, unsafe { lack_in(variables) }, 0));
    let result = exec();
    are_wanted().then(|| about_itself(Event::Running, None));
    result
}

/// # Safety
/// `variables` must be an environment.
pub unsafe fn spawned(program: Program, variables: Strings, pid: u32) {
    // SAFETY: the caller vouches for the environment.
    are_wanted().then(|| about(program, Event::Spawned, unsafe { lack_in(variables) }, pid));
}

/// The shell's id is not known, so it is announced only if it cannot announce itself.
pub fn starting_shell(command: &CStr) {
    if !are_wanted() || command.is_empty() {
        return;
    }
    // SAFETY: this is the process's environment.
    if let lack @ Some(_) = unsafe { lack_in(environment::all()) } {
        about(Program::Named(command), Event::Spawned, lack, 0);
    }
}

/// From now on, any system call that the program does not expect could kill it.
pub fn entering_sandbox() {
    if are_wanted() && owns_memory() {
        about_itself(Event::Skipped, Some(Obstacle::Sandbox));
        IS_IN_SANDBOX.set(true);
    }
}

fn about(program: Program, event: Event, obstacle: Option<Obstacle>, pid: u32) {
    let mut room = [0; Notice::SIZE];
    let (program, directory) = match program {
        Program::Named(name) => (name.to_bytes(), &b""[..]),
        Program::At(libc::AT_FDCWD, path) => (path.to_bytes(), file::working_directory(&mut room)),
        Program::At(descriptor, path) => {
            let link = Text::<48>::of(format_args!("/proc/thread-self/fd/{descriptor}"));
            let target = file::read_link(link.as_c_str(), &mut room).unwrap_or_default();
            if path.is_empty() { (target, &b""[..]) } else { (path.to_bytes(), target) }
        }
    };
    send(&Notice { event, obstacle, pid, program, directory });
}

/// Whether a program with this environment would fail to report to the command.
///
/// # Safety
/// `variables` must be an environment.
unsafe fn lack_in(variables: Strings) -> Option<Obstacle> {
    let has = |name: &CStr, part: &[u8]| {
        // SAFETY: the caller vouches for the environment.
        let mut values =
            unsafe { variables.iter() }.filter_map(|it| it.strip_prefix(name.to_bytes())?.strip_prefix(b"="));
        values.any(|value| value.windows(part.len()).any(|window| window == part))
    };
    let is_complete = has(c"LD_PRELOAD", b"libhunkgc")
        && has(c"HUNKGC_OPTIONS", b"leaks")
        && Session::get().is_some_and(|session| has(RUN_VARIABLE, session.run_variable()));
    (!is_complete).then_some(Obstacle::Environment)
}
