//! `hunkgc run`: starts a program with the library, and reports for it.

mod environment;
mod listener;
mod profile;
mod roll;
mod server;

use super::reporting::{ReportOptions, Reporter};
use super::stacks::Mode;
use crate::FAILED;
use crate::signals::{self, Blocked, Ended};
use crate::terminal::say;
use anyhow::{Context, Result};
use hunkgc_report_format::delivery::{RELAY_VARIABLE, RUN_VARIABLE, Run};
use listener::Listener;
use server::{Server, Tally};
use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Run a program, and report its leaks when it exits
///
/// The program needs no rebuild, unless it is fully static. It gets this command's standard input and signals.
/// The report goes to standard error. The exit status is 23 if there were leaks, 2 if no check ran, and otherwise the
/// program's own.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    report: ReportOptions,
    /// Also check the processes that it starts, and name those that it cannot; their own exit status does not change
    #[arg(long)]
    children: bool,
    /// Which allocations get a stack [default: all]
    #[arg(long, value_name = "MODE")]
    stacks: Option<Mode>,
    /// Preload the library without its gc_ names, for a program that has a gc_alloc or the like of its own
    #[arg(long)]
    no_gc_names: bool,
    /// Check nothing, and run a program that links Boehm's libgc on hunkgc's collector instead
    #[arg(long, conflicts_with_all = ["ReportOptions", "children", "stacks", "no_gc_names"])]
    libgc: bool,
    /// Check nothing, and keep a heap profile in FILE instead; %p is the process id. The program keeps its status
    #[arg(long, value_name = "FILE", conflicts_with_all = ["ReportOptions", "children", "stacks", "libgc"])]
    profile: Option<PathBuf>,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    let program = Path::new(&arguments.command[0]);
    let cannot_run = || format!("cannot run {}", program.display());
    let mut command = Command::new(program);
    command.args(&arguments.command[1..]);
    if arguments.libgc {
        environment::use_libgc(&mut command)?;
        return Err(command.exec()).with_context(cannot_run);
    }
    let library = if arguments.no_gc_names { "libhunkgc-malloc.so" } else { "libhunkgc.so" };
    // That build also wraps `_exit` and the functions that start programs, which other processes are spared.
    let directory = if arguments.children { "lib/hunkgc-children" } else { "lib" };
    environment::preload(&mut command, directory, library)?;
    if let Some(file) = &arguments.profile {
        return profile::run(command, file);
    }
    environment::check_leaks(&mut command, arguments.report.format, arguments.stacks);
    let reporter = Reporter::new(arguments.report, environment::locate(program).as_deref(), "/".into())?;

    let blocked = Blocked::for_passing_on();
    let (listener, bequest) = Listener::new()?;
    let run = Run { pid: std::process::id(), children: arguments.children, socket: &listener.name };
    command.env(RUN_VARIABLE.to_str()?, run.to_string()).env(RELAY_VARIABLE.to_str()?, bequest.describe()?.to_string());
    let mut child = blocked.spawn(&mut command).with_context(cannot_run)?;
    drop(bequest);
    let server = Server::start(listener, reporter, child.id(), arguments.children)?;
    let ended = blocked.pass_on(&mut child)?;
    Ok(conclude(&program.to_string_lossy(), child.id(), &ended, server.finish()))
}

/// Says what the reports have not said, and returns the exit status.
fn conclude(program: &str, pid: u32, ended: &Ended, mut tally: Tally) -> u8 {
    let cause = tally.roll.take(pid);
    if !tally.top_checked && !tally.top_failed {
        let reason = match (ended.status.code().unwrap_or_default(), ended.status.signal(), cause) {
            (_, Some(signal), _) => format!("it was killed by {}", signals::describe(signal)),
            (code, _, Some(cause)) => format!("it ended with status {code}, but {cause}"),
            (code, _, None) => format!(
                "it ended with status {code}, but it is linked statically, is set-user-ID, cleared its environment, or \
                 left through _exit"
            ),
        };
        say(format_args!("no leak check ran in {program}: {reason}"));
    } else if tally.top_turned_off {
        say(format_args!("{program} turned its leak check off"));
    }
    tally.say_outcome(program);
    match (ended.status.code(), ended.status.signal()) {
        // A shell stops its script after Ctrl-C only if the command dies of it. `abort_on_error` ends here too.
        (_, Some(signal)) if tally.top_checked || ended.signals.contains(&signal) => signals::die_by(signal),
        (Some(own), _) if !tally.failed && (tally.top_checked || tally.children_checked > 0) => {
            tally.leak_status.unwrap_or(own as u8)
        }
        _ => FAILED,
    }
}
