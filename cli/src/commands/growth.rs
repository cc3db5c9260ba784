//! `hunkgc growth`: compares two snapshots of a running process.

use crate::files::Output;
use crate::formats::growth::{Comparison, render};
use crate::live::{self, Process};
use crate::report::{Amount, Namer, growth};
use crate::symbols::Symbols;
use crate::terminal::with_progress;
use anyhow::{Result, ensure};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Show which reachable memory grows in a running process, and what holds it
///
/// This finds what a leak check cannot: the cache or list that is still referred to, but only grows. It compares two
/// snapshots by allocation site, or by block size where no stacks are recorded, and shows the path from the global or
/// thread that holds the new blocks.
#[derive(clap::Args)]
pub struct Arguments {
    /// The process, started with the library
    #[arg(long, short, value_name = "N")]
    pid: u32,
    /// The time between the snapshots, such as 500ms, 60s or 5m
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    over: Duration,
    /// Show the N that grew most
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Write to FILE, readable only by you, instead of standard output
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(&if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.into() })
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    let process = Process::new(arguments.pid)?;
    let log = arguments.log.map(|path| crate::files::with_pid(&path, process.pid));
    let mut output = log.as_deref().map_or(Ok(Output::Stdout), Output::create)?;

    let start = Instant::now();
    let before = with_progress("checking the first snapshot", || live::holders(&process))?;
    let waiting = format!("watching process {} for {}", process.pid, humantime::format_duration(arguments.over));
    with_progress(&waiting, || wait(&process, start, arguments.over))?;
    let after = with_progress("checking the second snapshot", || live::holders(&process))?;

    let mut symbols = Symbols::under(process.file("root"));
    let mut namer = Namer::new(&mut symbols);
    let threads = process.thread_names();
    let growths = with_progress("reading symbols", || growth::compare(&before, &after, &threads, &mut namer));
    let comparison = Comparison {
        pid: process.pid,
        program: &String::from_utf8_lossy(&after.program),
        over: arguments.over,
        code: &namer.code,
        growths: &growths,
        reachable: [&before, &after].map(|all| all.live.iter().map(|group| Amount::from(group.amount)).sum()),
        leaked: [&before, &after].map(|all| all.leaks.iter().map(|group| Amount::from(group.amount)).sum()),
    };
    output.write(render(&comparison, arguments.top, output.wants_colour()))?;
    Ok(0)
}

fn wait(process: &Process, start: Instant, over: Duration) -> Result<()> {
    while let Some(left) = over.checked_sub(start.elapsed()) {
        std::thread::sleep(left.min(Duration::from_secs(1)));
        ensure!(!process.is_gone(), "process {} has exited", process.pid);
    }
    Ok(())
}
