//! Takes findings from the program and its children, one at a time, so that their reports never mix.

use super::listener::Listener;
use super::roll::Roll;
use crate::commands::deliver::judge;
use crate::commands::reporting::Reporter;
use crate::formats::Format;
use crate::live::{Process, receive};
use crate::report::Amount;
use crate::terminal::{complain, say};
use anyhow::{Context, Result};
use hunkgc_report_format::delivery::{Ending, Verdict};
use hunkgc_report_format::notice::{Event, Notice, Obstacle};
use hunkgc_report_format::{DecodeError, Findings, HEADER_SIZE, Occasion};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

/// How long a process that was stopped while sending may hold up the others.
const SEND_LIMIT: Duration = Duration::from_secs(60);

/// What the checks have come to. Only final checks count, not those that a program makes along the way.
#[derive(Default)]
pub struct Tally {
    pub top_checked: bool,
    pub top_turned_off: bool,
    pub top_failed: bool,
    pub children_checked: u64,
    pub failed: bool,
    pub roll: Roll,
    /// The `exitcode` of a process that leaked.
    pub leak_status: Option<u8>,
    leaked: Amount,
    /// Whether a report went to a log, and whether one went to standard error as JSON.
    logged: bool,
    json_on_stderr: bool,
}

pub struct Server {
    thread: JoinHandle<Tally>,
    listener: Arc<Listener>,
}

struct Session {
    reporter: Reporter,
    top: u32,
    children: bool,
    tally: Tally,
}

impl Server {
    pub fn start(listener: Listener, reporter: Reporter, top: u32, children: bool) -> Result<Self> {
        let listener = Arc::new(listener);
        let (mut session, accepting) = (Session { reporter, top, children, tally: Tally::default() }, listener.clone());
        let thread = std::thread::Builder::new().spawn(move || {
            for socket in accepting.incoming() {
                if let Err(error) = session.serve(socket) {
                    complain(&error);
                    session.tally.failed = true;
                }
            }
            session.tally
        });
        Ok(Self { thread: thread.context("cannot start a thread to take the program's findings")?, listener })
    }

    /// Refuses new connections, and serves those that were made. A process does not wait for that with a notice, or when
    /// its check fails.
    pub fn finish(self) -> Tally {
        self.listener.close();
        self.thread.join().unwrap_or_else(|_| Tally { failed: true, top_failed: true, ..Tally::default() })
    }
}

impl Session {
    fn serve(&mut self, mut socket: UnixStream) -> Result<()> {
        let peer = peer(&socket)?;
        // SAFETY: `geteuid` has no preconditions.
        let same_user = peer.uid == unsafe { libc::geteuid() };
        let (pid, is_top) = (peer.pid as u32, peer.pid as u32 == self.top);
        let is_ours = is_top || self.children && (same_user || is_our_descendant(pid));
        // The sender of a notice may have ended, and then has no parent to ask for. A notice only ever adds a name.
        if !(is_ours || self.children && Process::new(pid).is_err()) {
            return Ok(());
        }
        socket.set_read_timeout(Some(SEND_LIMIT))?;
        let mut start = Vec::new();
        (&socket).take(HEADER_SIZE as u64).read_to_end(&mut start).ok();
        let mut message = start.chain(&socket);
        if Notice::starts(&start) {
            let mut bytes = [0; Notice::SIZE];
            let notice = message.read_exact(&mut bytes).ok().and_then(|()| Notice::decode(&bytes));
            notice.inspect(|notice| self.note(pid, notice));
            return Ok(());
        }
        // A process may be killed before it has sent all, or anything. The roll then names it.
        if !is_ours || start.is_empty() {
            return Ok(());
        }
        let findings = receive(message).inspect_err(|_| self.tally.top_failed |= is_top);
        if !is_top && findings.as_ref().is_err_and(|error| error.downcast_ref() == Some(&DecodeError::Truncated)) {
            return Ok(());
        }
        let mut findings = findings.with_context(|| format!("no report on process {pid}"))?;
        if !same_user {
            // A process that gave up its rights does not get to write files with ours.
            findings.options.log_path.clear();
        }
        // Its files may be in a mount namespace or under a root of its own, and it waits while they are read.
        self.reporter.find_modules_under(format!("/proc/{pid}/root").into());
        let verdict = self.report(&findings, pid);
        // The process may have been killed meanwhile; its report stands.
        let _ = socket.write_all(&verdict.encode());
        Ok(())
    }

    fn note(&mut self, pid: u32, notice: &Notice) {
        let is_top = pid == self.top;
        self.tally.roll.note(pid, notice);
        if notice.event == Event::Failed {
            self.tally.failed = true;
            self.tally.top_failed |= is_top;
        } else if notice.obstacle == Some(Obstacle::TurnedOff) {
            self.tally.top_checked |= is_top;
            self.tally.top_turned_off |= is_top;
        }
    }

    fn report(&mut self, findings: &Findings, pid: u32) -> Verdict {
        if findings.occasion == Occasion::TurnedOff {
            let (event, obstacle) = (Event::Skipped, Some(Obstacle::TurnedOff));
            self.note(pid, &Notice { event, obstacle, pid, program: &findings.program, directory: b"" });
            return Verdict { leaked_blocks: 0, ending: Ending::Unchanged };
        }
        let (tally, is_top) = (&mut self.tally, pid == self.top);
        let (report, verdict) = judge(&mut self.reporter, findings);
        tally.failed |= verdict.ending == Ending::Failed;
        tally.logged |= self.reporter.has_log(findings);
        tally.json_on_stderr |= !self.reporter.has_log(findings) && self.reporter.format(findings) == Format::Json;
        if findings.occasion == Occasion::Exit {
            tally.roll.tick_off(pid);
            tally.top_checked |= is_top;
            tally.children_checked += u64::from(!is_top);
            tally.leaked += report.leaked;
            if verdict.ending == Ending::Leaked && findings.options.exit_code != 0 {
                tally.leak_status = Some(findings.options.exit_code);
            }
        }
        if is_top { verdict } else { Verdict { ending: Ending::Unchanged, ..verdict } }
    }
}

impl Tally {
    /// Makes sure that standard error shows the result, unless JSON is there, which must stay readable.
    pub fn say_outcome(&self, program: &str) {
        let unchecked = self.roll.name_unchecked();
        let rest = if unchecked == 0 { String::new() } else { format!("; {unchecked} more had no check") };
        let children = format!("{} child process(es)", self.children_checked);
        let checked = match (self.top_checked && !self.top_turned_off, self.children_checked) {
            _ if self.failed || self.json_on_stderr => return,
            (false, 0) => return,
            (false, _) => children,
            (true, 0) => program.into(),
            (true, _) => format!("{program} and {children}"),
        };
        let Amount { bytes, blocks } = self.leaked;
        if blocks == 0 {
            say(format_args!("no leaks found in {checked}{rest}"));
        } else if self.logged || self.children_checked > 0 {
            let log = if self.logged { "; see the log" } else { "" };
            say(format_args!("{bytes} byte(s) in {blocks} allocation(s) leaked from {checked}{rest}{log}"));
        }
    }
}

fn is_our_descendant(pid: u32) -> bool {
    std::iter::successors(Process::new(pid).ok(), Process::parent).any(|process| process.pid == std::process::id())
}

fn peer(socket: &UnixStream) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the option's value is a `ucred`, and `size` is the size of ours.
    let result = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    if result == 0 { Ok(peer) } else { Err(io::Error::last_os_error()) }
}
