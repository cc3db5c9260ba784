//! `hunkgc growth`: compares two snapshots of a running process.

use super::targets::{TargetOptions, Targets};
use crate::files::{Output, with_pid};
use crate::formats::growth::{json, text};
use crate::live::{self, Process};
use crate::report::Namer;
use crate::report::growth::{self, Both, Snapshot};
use crate::symbols::Symbols;
use crate::terminal::{say, with_progress};
use anyhow::{Result, ensure};
use std::collections::hash_map::{Entry, HashMap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Show which reachable memory grows in a running process, and what holds it
///
/// This finds what a leak check cannot: the cache or list that is still referred to, but only grows. It compares two
/// snapshots by allocation site, or by block size where no stacks are recorded, and shows the path from the global or
/// thread that holds the new blocks. Blocks that only replace others do not count. It also shows what shrank, and
/// says so if the growth is outside malloc.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    targets: TargetOptions,
    /// The time between the snapshots, such as 500ms, 60s or 5m
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    over: Duration,
    /// Show the N that grew most, and the N that shrank most; JSON has all
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// The report's format
    #[arg(long, default_value = "text")]
    format: Format,
    /// Write to FILE, readable only by you, instead of standard output; %p is the process id
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For people
    Text,
    /// One line for each process
    Json,
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(&if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.into() })
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    let mut targets = Targets::new(&arguments.targets)?;
    let mut symbols = Symbols::under(targets.first.file("root"));
    let log = arguments.log.as_deref().unwrap_or("-".as_ref());
    let log_of = |process: &Process| with_pid(log, process.pid);
    let mut logs = HashMap::new();
    // An unwritable log is found before any work is done, unless each worker is to have its own.
    if !targets.has_children || log_of(&targets.first) == log {
        logs.insert(log_of(&targets.first), Output::create(&log_of(&targets.first))?);
    }
    let first = targets.ask(|process| {
        let start = Instant::now();
        let snapshot = with_progress("checking the first snapshot", || snapshot(process, &mut symbols))?;
        if let Entry::Vacant(place) = logs.entry(log_of(process)) {
            place.insert(Output::create(&log_of(process))?);
        }
        Ok((process.clone(), (start, snapshot)))
    })?;
    let (pid, mut earlier) = (targets.first.pid, HashMap::<_, _>::from_iter(first));
    let watched = Vec::from_iter(earlier.keys().cloned());
    let waiting = format!("watching process {pid} for {}", humantime::format_duration(arguments.over));
    let compared = targets.ask(|process| {
        let Some((start, before)) = earlier.remove(process) else { return Ok(None) };
        with_progress(&waiting, || wait(process, start, arguments.over))?;
        let after = with_progress("checking the second snapshot", || snapshot(process, &mut symbols))?;
        let (snapshots, namer) = (Both { before, after }, Namer::new(&mut symbols));
        let comparison = with_progress("reading symbols", || {
            growth::compare(snapshots, arguments.over, &process.thread_names(), namer)
        });
        let output = logs.get_mut(&log_of(process)).expect("it was opened after the first snapshot");
        output.write(match arguments.format {
            Format::Text => text(&comparison, arguments.top, output.wants_colour()),
            Format::Json => json(&comparison),
        })?;
        Ok(Some(process.clone()))
    })?;
    let compared = Vec::from_iter(compared.into_iter().flatten());
    for process in watched.iter().filter(|process| !compared.contains(process)) {
        say(format_args!("process {} was not there for its second snapshot", process.pid));
    }
    ensure!(!compared.is_empty(), "no process could be compared");
    Ok(targets.status())
}

fn snapshot(process: &Process, symbols: &mut Symbols) -> Result<Snapshot> {
    symbols.set_root(process.file("root"));
    // A check makes some of the process's code resident, so the account comes after it both times.
    Ok(Snapshot { findings: live::holders(process, symbols)?, account: live::account(process).ok() })
}

fn wait(process: &Process, start: Instant, over: Duration) -> Result<()> {
    while let Some(left) = over.checked_sub(start.elapsed()) {
        std::thread::sleep(left.min(Duration::from_secs(1)));
        ensure!(!process.is_gone(), "process {} has exited", process.pid);
    }
    Ok(())
}
