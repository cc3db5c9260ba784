//! What a process that is going to be checked notes as it starts, since programs change all of it: its standard error,
//! its directory, its environment, and whether `hunkgc run` started it.

use core::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use hunkgc_report_format::delivery::{HIGH_DESCRIPTORS, RELAY_VARIABLE, RUN_VARIABLE, Relay, Run};
use hunkgc_report_format::{Findings, Occasion, Options};
use once_cell::race::OnceRef;

use super::settings::{self, Settings};
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::base::text::Text;
use crate::leaks::record::records;
use crate::os::kernel::file::{self, File};
use crate::os::kernel::proc;
use crate::os::kernel::process::ThreadId;
use crate::os::libc::environment;
use crate::os::libc::images;
use crate::runtime::options::{self, StackMode};

pub struct Session {
    /// `HUNKGC_RUN`.
    run: Vec<u8>,
    relay: Option<Relay>,
    lsan: Vec<u8>,
    directory: Vec<u8>,
    /// The copy, and the device and inode that standard error had.
    standard_error: (AtomicI32, Option<(u64, u64)>),
    settings: OnceRef<'static, Settings>,
}

static SESSION: OnceRef<Session> = OnceRef::new();
/// Whether `hunkgc run` is the parent, or is not involved.
static IS_TOP: AtomicBool = AtomicBool::new(false);

/// The `hunkgc run` that the process is under.
pub fn run() -> Option<Run<'static>> {
    Run::parse(Session::get().map_or_else(|| settings::variable(RUN_VARIABLE), |session| &session.run))
}

/// The descriptor that leads to that command, if the process still has it.
pub fn relay() -> Option<i32> {
    let relay = Session::get().map_or_else(|| Relay::parse(settings::variable(RELAY_VARIABLE)), |it| it.relay)?;
    (file::identity(relay.descriptor) == Some(relay.identity)).then_some(relay.descriptor)
}

/// Whether a leak changes this process's exit status.
pub fn is_top() -> bool {
    IS_TOP.get() && !records::is_in_fork_child()
}

impl Session {
    pub fn get() -> Option<&'static Session> {
        SESSION.get()
    }

    /// Begins a session once `leaks` is on, unless memory is short. Turns that option off again in a process that
    /// `hunkgc run` does not want checked.
    #[cold]
    pub fn begin() {
        let run = settings::variable(RUN_VARIABLE);
        let (is_top, has_children) =
            Run::parse(run).map_or((true, true), |run| (run.pid == ThreadId::parent().0, run.children));
        if !is_top && !has_children {
            return opt_out();
        }
        if Session::get().is_none() {
            IS_TOP.set(is_top);
        }
        let _ = SESSION.get_or_try_init(|| Session::new(run).map(|session| &*Box::leak(session)).ok_or(()));
    }

    fn new(run: &[u8]) -> Option<Box<Session>> {
        let session = fallible::try_box(Session {
            run: fallible::try_copy(run)?,
            relay: Relay::parse(settings::variable(RELAY_VARIABLE)),
            lsan: fallible::try_copy(settings::variable(c"LSAN_OPTIONS"))?,
            directory: images::directory()?,
            standard_error: (AtomicI32::new(-1), file::identity(2)),
            settings: OnceRef::new(),
        })?;
        let copy = high_copy(2);
        proc::keep_mappings(high_copy);
        session.standard_error.0.store(copy.map_or(-1, File::into_descriptor), Ordering::Relaxed);
        Some(session)
    }

    /// The first call that has enough memory runs functions of the program's.
    pub fn settings(&self) -> Option<&Settings> {
        let gather = || Settings::gather(&self.lsan).and_then(fallible::try_box).map(|it| &*Box::leak(it)).ok_or(());
        self.settings.get_or_try_init(gather).ok()
    }

    pub fn run_variable(&self) -> &[u8] {
        &self.run
    }

    pub fn known_settings(&self) -> Option<&Settings> {
        self.settings.get()
    }

    /// A descriptor for what was standard error at the start. The program may have closed the copy too.
    pub fn standard_error(&self) -> i32 {
        let (copy, original) = &self.standard_error;
        let is_original = |descriptor| original.is_some() && file::identity(descriptor) == *original;
        let through_parent = || {
            let path = Text::<32>::of(format_args!("/proc/{}/fd/2", ThreadId::parent().0));
            File::append(path.as_c_str()).ok().filter(|file| is_original(file.descriptor())).map(File::into_descriptor)
        };
        [copy.load(Ordering::Relaxed), 2].into_iter().find(|&it| is_original(it)).or_else(through_parent).unwrap_or(2)
    }

    /// Runs in the child of a `fork`.
    pub fn in_child(&self) {
        proc::drop_mappings();
        if run().is_some_and(|run| !run.children) {
            opt_out();
            // A daemon must not keep its caller's pipe open.
            let copy = self.standard_error.0.swap(-1, Ordering::Relaxed);
            if file::identity(copy).is_some_and(|found| Some(found) == self.standard_error.1) {
                file::close(copy);
            }
        } else {
            proc::keep_mappings(high_copy);
        }
    }
}

fn high_copy(descriptor: i32) -> Option<File> {
    HIGH_DESCRIPTORS.into_iter().find_map(|least| file::copy_above(descriptor, least as usize).ok())
}

fn opt_out() {
    options::LEAKS.set(false);
    options::set_stacks(StackMode::Off);
}

/// Adds what is known about the process to the result of a check, unless memory is short.
pub fn complete(findings: Findings, occasion: Occasion, options: Options) -> Option<Findings> {
    Some(Findings {
        pid: ThreadId::first().0,
        program: fallible::try_collect(environment::program_name())?,
        executable: images::executable()?,
        directory: Session::get().map_or_else(images::directory, |session| fallible::try_copy(&session.directory))?,
        occasion,
        options,
        ..findings
    })
}
