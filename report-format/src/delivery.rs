//! How a process hands in its own findings: at exit, and from `gc_check_leaks` and the `__lsan_do_*` functions.
//!
//! The library gets a Unix stream socket, sends [`Findings::encode`](crate::Findings::encode) (with `MSG_NOSIGNAL`),
//! and reads a [`Verdict`]. By then the report has been written. There are two ways to get the socket.
//!
//! **Under `hunkgc run`**, [`RUN_VARIABLE`] and [`RELAY_VARIABLE`] are set. Read them at start-up, since programs change
//! their environment. No one way to the command outlasts all that a process may do, so try these in order:
//!
//! | Way | Lost by |
//! |---|---|
//! | [`Run::socket`] as an abstract name | A new network namespace |
//! | The [`Relay`] | Closing the descriptor |
//! | [`Run::socket`] as a path | `chroot`, or a mount over the file |
//!
//! Send findings even when they hold no leak: that is how the command knows that a check ran. If the final check fails,
//! or none is made, send a [`Notice`](crate::notice::Notice). If there is no way left, as when the process has outlived
//! the command, go on as below, and keep the process's own status unless it is the top one.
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

/// The hidden subcommand that reads a path with a NUL and then a profile, writes that as pprof, and answers with a C `int`:
/// 0 or an error number.
pub const PPROF_SUBCOMMAND: &str = "write-pprof";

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
    /// A path, and also an abstract name: for that `sun_path` is a NUL and these bytes, and the address ends with them.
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

/// The environment variable that describes the [`Relay`], as `DESCRIPTOR:DEVICE:INODE`.
pub const RELAY_VARIABLE: &CStr = c"HUNKGC_RELAY";

/// A descriptor of ours in a program is the first free one from one of these, which stay clear of the numbers that
/// programs and shells choose where the limit allows.
pub const HIGH_DESCRIPTORS: [i32; 3] = [1000, 200, 3];

/// A stream socket that every process inherits from `hunkgc run`. To connect, make a socket pair, and send one end over
/// it with one byte. The kernel then gives the command the maker's id, as it does for any peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relay {
    pub descriptor: i32,
    /// Its device and inode. The program may have closed it, and used the number again.
    pub identity: (u64, u64),
}

impl Relay {
    /// Allocates nothing.
    pub fn parse(value: &[u8]) -> Option<Self> {
        let mut numbers = core::str::from_utf8(value).ok()?.split(':').map_while(|part| part.parse::<u64>().ok());
        Some(Self { descriptor: numbers.next()?.try_into().ok()?, identity: (numbers.next()?, numbers.next()?) })
    }
}

impl core::fmt::Display for Relay {
    fn fmt(&self, out: &mut core::fmt::Formatter) -> core::fmt::Result {
        write!(out, "{}:{}:{}", self.descriptor, self.identity.0, self.identity.1)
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
