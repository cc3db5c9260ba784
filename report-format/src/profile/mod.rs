//! The file of a heap profile, which a process keeps current in a shared mapping.
//!
//! Users store these files, so unlike the rest of this crate the layout is a promise: see [`VERSION`]. The file consists of
//! little-endian 64-bit words, in three parts.
//!
//! | Part | Holds |
//! |---|---|
//! | Header | The [`Field`]s |
//! | Timeline | [`SLOTS`] stretches of time, each as two [`Moment`]s: when most was live, and its last. Time 0 is no moment |
//! | Entries | Each a word with its [`Kind`] in the low byte and its bytes above that, then those bytes, padded to a word |
//!
//! Entries are only added, and the one store of [`Field::End`] publishes each. The other words change one at a time, in
//! an order that makes every state a valid profile. So the file may be read, or its process killed, at any instruction.

mod read;
mod write;

pub use read::{Header, Profile, ReadError, SiteFigures};
pub use write::{Change, Sheet, SiteId, Writer};

use crate::wire::wire;
use crate::{Amount, Text};

pub const MAGIC: [u8; 8] = *b"hunkgc\0P";
/// Raised only by a change that an older reader would misread. Readers skip kinds of entry that they do not know, and
/// bytes that follow what they know of an entry.
pub const VERSION: u64 = 1;
/// No file is longer. That is room for about 100,000 stacks of 40 frames.
pub const LARGEST_FILE: usize = 32 << 20;
pub const HEADER_SIZE: usize = TIMELINE_AT * WORD;

const WORD: usize = size_of::<u64>();
const TIMELINE_AT: usize = 16;
/// At least half of them are in use, which is enough for a chart.
const SLOTS: usize = 240;
const MOMENT_WORDS: usize = 4;
const SLOT_WORDS: usize = 2 * MOMENT_WORDS;
const ENTRIES_AT: usize = TIMELINE_AT + SLOTS * SLOT_WORDS;

/// The words of the header.
#[derive(Clone, Copy)]
enum Field {
    Magic,
    /// It is 0 until the file has been begun.
    Version,
    Pid,
    StartTicks,
    StartNs,
    Rate,
    /// The words in use.
    End,
    /// How often the live bytes have reached a new height.
    Peaks,
    HasExited,
    /// The process has stopped keeping the file, and has run on.
    IsClosed,
}

#[derive(Clone, Copy)]
enum Kind {
    /// The program's name and its file.
    Program = 1,
    /// It replaces an earlier one with the same start and first epoch.
    Module,
    /// The words of the [`Figure`]s, then a stack. The first has no frames, and stands for all that have no entry.
    Site,
}

/// The first words of a site. An [`Estimate`] takes two.
#[derive(Clone, Copy)]
enum Figure {
    Live = 0,
    Allocated = 2,
    /// What was live at the last peak, if the site has changed since. So a peak costs nothing for each site.
    Saved = 4,
    /// [`Field::Peaks`] when the site last changed.
    Peaks = 6,
}

const FIGURE_WORDS: usize = 7;

wire! {
    /// What samples stand for.
    #[derive(Copy, Default)]
    pub struct Estimate {
        pub bytes: u64,
        /// Blocks, times [`Estimate::PARTS`]. A sample of a large block stands for little more than one.
        pub parts: u64,
    }
}

impl Estimate {
    pub const PARTS: u64 = 1024;

    pub fn plus(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(other.bytes), parts: self.parts.saturating_add(other.parts) }
    }

    fn less(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_sub(other.bytes), parts: self.parts.saturating_sub(other.parts) }
    }

    pub fn rounded(self) -> Amount {
        Amount { bytes: self.bytes, blocks: self.parts.saturating_add(Self::PARTS / 2) / Self::PARTS }
    }
}

/// Tells a process from any other, also one with the same number. It stays the same across `exec`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProcessId {
    pub pid: u32,
    /// When it started, as `/proc/PID/stat` says; 0 if that is not known.
    pub start_ticks: u64,
}

impl ProcessId {
    /// The process of a `/proc/PID/stat`, unless it has ended.
    pub fn of_stat(pid: u32, stat: &[u8]) -> Option<ProcessId> {
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
        let (state, threads, start_ticks) = (fields.next()?, fields.nth(16)?, fields.nth(1)?.parse().ok()?);
        (state != "Z" || threads != "1").then_some(ProcessId { pid, start_ticks })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// `argv[0]`.
    pub name: Text,
    pub executable: Text,
}

/// The totals at one time, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    /// Since the profile began.
    pub time_ns: u64,
    /// Estimated, as it was requested.
    pub live: u64,
    /// In the process heap's pages that hold blocks.
    pub in_use: u64,
    /// Those, and the free pages that it has not yet given back.
    pub committed: u64,
}

impl Moment {
    fn of([time_ns, live, in_use, committed]: [u64; MOMENT_WORDS]) -> Moment {
        Moment { time_ns, live, in_use, committed }
    }
}
