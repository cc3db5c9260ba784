//! How a process hands in its own findings: at exit, and from `gc_check_leaks` and the `__lsan_do_*` functions.
//!
//! The library gets a Unix stream socket, sends [`Findings::encode`](crate::Findings::encode) (with `MSG_NOSIGNAL`),
//! and reads a [`Verdict`]. By then the report has been written. There are two ways to get the socket.
//!
//! **Under `hunkgc run`**, [`RUN_VARIABLE`] is set. Read it at start-up, since programs change their environment, and
//! connect to [`Run::socket`]. Send findings even when they hold no leak: that is how the command knows that a check
//! ran. If the final check fails, connect and send nothing, which fails the run. Do not connect if this library does
//! not serve `malloc`. If connecting fails (the process outlived the command, or left its network namespace), go the
//! other way and keep the process's own status unless it is the top one.
//!
//! **Otherwise**, and only if there are leaks or the format is JSON, make a socket pair and run
//! `hunkgc` [`SUBCOMMAND`], found at [`COMMAND_PATH`] from the library's directory, with the other end as its standard
//! input and the saved standard error as its standard error. Keep `LD_PRELOAD` and `HUNKGC_OPTIONS` out of its
//! environment. `exec` resets a child's exit signal to `SIGCHLD`, so for a program that carries on, start it from an
//! intermediate `clone` child that has none and waits for it.
//!
//! If no verdict comes, the library must say so itself, with the totals, and count every leak as unsuppressed.

use core::ffi::CStr;

/// The `hunkgc` command, relative to the directory of `libhunkgc.so`.
pub const COMMAND_PATH: &str = "../bin/hunkgc";

/// The hidden subcommand that reads findings from standard input and writes the verdict back to it.
pub const SUBCOMMAND: &str = "deliver";

/// The hidden subcommand that reads findings with one stack, and answers with a line's worth of names for it.
pub const NAME_SUBCOMMAND: &str = "name-stack";

/// The environment variable by which `hunkgc run` announces itself, as `PID:top:SOCKET` or `PID:children:SOCKET`.
pub const RUN_VARIABLE: &CStr = c"HUNKGC_RUN";

/// The value of [`RUN_VARIABLE`].
///
/// The *top* process is the one whose parent at start-up is `pid`; its `fork` children are not. Without `children`,
/// every other process acts as if `leaks=0`, and records no stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run<'a> {
    /// The process id of `hunkgc run`.
    pub pid: u32,
    pub children: bool,
    /// An abstract socket name: `sun_path` is a NUL and then these bytes, and the address ends with them.
    pub socket: &'a str,
}

impl<'a> Run<'a> {
    /// Allocates nothing.
    pub fn parse(value: &'a [u8]) -> Option<Self> {
        let mut parts = core::str::from_utf8(value).ok()?.splitn(3, ':');
        Some(Self { pid: parts.next()?.parse().ok()?, children: parts.next()? == "children", socket: parts.next()? })
    }
}

impl core::fmt::Display for Run<'_> {
    fn fmt(&self, out: &mut core::fmt::Formatter) -> core::fmt::Result {
        write!(out, "{}:{}:{}", self.pid, if self.children { "children" } else { "top" }, self.socket)
    }
}

/// The command's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The leaked blocks, direct and indirect, that no suppression hides: the result of `gc_check_leaks`.
    pub leaked_blocks: u64,
    pub ending: Ending,
}

/// How the process should end after an [`Occasion::Exit`](crate::Occasion::Exit) check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// As it would have: nothing leaked, or it is a child under `hunkgc run`.
    Unchanged,
    /// As `exitcode` and `abort_on_error` say.
    Leaked,
    /// With status 2: the log could not be written. The command has said why.
    Failed,
}

impl Verdict {
    pub const SIZE: usize = 9;

    pub fn encode(self) -> [u8; Self::SIZE] {
        let mut bytes = [self.ending as u8; Self::SIZE];
        bytes[1..].copy_from_slice(&self.leaked_blocks.to_le_bytes());
        bytes
    }

    pub fn decode([ending, blocks @ ..]: [u8; Self::SIZE]) -> Option<Self> {
        let ending = *[Ending::Unchanged, Ending::Leaked, Ending::Failed].get(usize::from(ending))?;
        Some(Self { leaked_blocks: u64::from_le_bytes(blocks), ending })
    }
}
