//! Takes findings from the program and its children, one at a time, so that their reports never mix.

use crate::commands::deliver::judge;
use crate::commands::reporting::Reporter;
use crate::formats::Format;
use crate::live::{Process, receive};
use crate::report::Amount;
use crate::terminal::{complain, say};
use anyhow::{Context, Result};
use hunkgc_report_format::delivery::{Ending, Verdict};
use hunkgc_report_format::{Findings, Occasion};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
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
    /// The `exitcode` of a process that leaked.
    pub leak_status: Option<u8>,
    leaked: Amount,
    /// Whether a report went to a log, and whether one went to standard error as JSON.
    logged: bool,
    json_on_stderr: bool,
}

pub struct Server {
    thread: JoinHandle<Tally>,
    listener: UnixListener,
}

struct Session {
    reporter: Reporter,
    top: u32,
    children: bool,
    tally: Tally,
}

/// The socket is abstract so that it leaves no file, and can be reached after `chroot` or a change of user.
pub fn listen() -> Result<(UnixListener, String)> {
    let name = format!("hunkgc-{:016x}", RandomState::new().hash_one(std::process::id()));
    let listener = SocketAddr::from_abstract_name(&name).and_then(|address| UnixListener::bind_addr(&address));
    Ok((listener.context("cannot make a socket for the program's findings")?, name))
}

impl Server {
    pub fn start(listener: UnixListener, reporter: Reporter, top: u32, children: bool) -> Result<Self> {
        let (mut session, accepting) =
            (Session { reporter, top, children, tally: Tally::default() }, listener.try_clone()?);
        let thread = std::thread::Builder::new().spawn(move || {
            for socket in accepting.incoming().map_while(Result::ok) {
                if let Err(error) = session.serve(socket) {
                    complain(&error);
                    session.tally.failed = true;
                }
            }
            session.tally
        });
        Ok(Self { thread: thread.context("cannot start a thread to take the program's findings")?, listener })
    }

    /// Refuses new connections, and serves those that were made. A process whose check fails does not wait for that.
    pub fn finish(self) -> Tally {
        // SAFETY: the descriptor is the listener's. Once its queue is empty, `accept` then fails.
        unsafe { libc::shutdown(self.listener.as_raw_fd(), libc::SHUT_RDWR) };
        self.thread.join().unwrap_or_else(|_| Tally { failed: true, top_failed: true, ..Tally::default() })
    }
}

impl Session {
    fn serve(&mut self, mut socket: UnixStream) -> Result<()> {
        let peer = peer(&socket)?;
        // SAFETY: `geteuid` has no preconditions.
        let same_user = peer.uid == unsafe { libc::geteuid() };
        let is_top = peer.pid as u32 == self.top;
        if !(is_top || self.children && (same_user || is_our_descendant(peer.pid as u32))) {
            return Ok(());
        }
        socket.set_read_timeout(Some(SEND_LIMIT))?;
        let findings = receive(&socket).inspect_err(|_| self.tally.top_failed |= is_top);
        let mut findings = findings.with_context(|| format!("no report on process {}", peer.pid))?;
        if !same_user {
            // A process that gave up its rights does not get to write files with ours.
            findings.options.log_path.clear();
        }
        let verdict = self.report(&findings, is_top);
        // The process may have been killed meanwhile; its report stands.
        let _ = socket.write_all(&verdict.encode());
        Ok(())
    }

    fn report(&mut self, findings: &Findings, is_top: bool) -> Verdict {
        let tally = &mut self.tally;
        tally.top_checked |= is_top && findings.occasion != Occasion::Call;
        if findings.occasion == Occasion::TurnedOff {
            tally.top_turned_off |= is_top;
            return Verdict { leaked_blocks: 0, ending: Ending::Unchanged };
        }
        let (report, verdict) = judge(&mut self.reporter, findings);
        tally.failed |= verdict.ending == Ending::Failed;
        tally.logged |= self.reporter.has_log(findings);
        tally.json_on_stderr |= !self.reporter.has_log(findings) && self.reporter.format(findings) == Format::Json;
        if findings.occasion == Occasion::Exit {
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
            say(format_args!("no leaks found in {checked}"));
        } else if self.logged || self.children_checked > 0 {
            let log = if self.logged { "; see the log" } else { "" };
            say(format_args!("{bytes} byte(s) in {blocks} allocation(s) leaked from {checked}{log}"));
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
