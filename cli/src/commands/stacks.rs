//! `hunkgc stacks`: changes what a running process records.

use crate::live::{self, Process, Wish};
use crate::terminal::{say, with_progress};
use anyhow::Result;
use hunkgc_report_format::StackMode;

/// Change which allocation stacks a running process records
///
/// Only blocks that are allocated afterwards are affected. Turn stacks on, let the process leak or grow some more, and
/// `hunkgc leaks` or `hunkgc growth` names the line of code.
#[derive(clap::Args)]
pub struct Arguments {
    /// The process, started with the library
    #[arg(long, short, value_name = "N")]
    pid: u32,
    /// Which allocations get a stack
    mode: Mode,
    /// Go ahead although the process has a seccomp filter that cannot be read
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Mode {
    /// None; blocks are grouped by size
    Off,
    /// A sample, cheap enough to leave on
    Sample,
    /// Every one
    All,
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    let process = Process::new(arguments.pid)?;
    let (mode, which) = match arguments.mode {
        Mode::Off => (StackMode::Off, "no stacks"),
        Mode::Sample => (StackMode::Sample, "stacks for a sample of new blocks"),
        Mode::All => (StackMode::All, "a stack for every new block"),
    };
    with_progress("waiting for the process", || live::change_recording(&process, Wish::Stacks(mode), arguments.force))?;
    say(format_args!("process {} now records {which}", process.pid));
    Ok(0)
}
