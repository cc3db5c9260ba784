//! `hunkgc stats`: accounts for the resident memory of a running process.

use super::targets::{TargetOptions, Targets};
use crate::files::Output;
use crate::formats::account;
use crate::formats::prometheus::Metrics;
use crate::live;
use anyhow::Result;

/// Show where a running process's resident memory is
///
/// It splits the resident size into live blocks, idle room, free pages, hunkgc's metadata, other anonymous memory,
/// shared memory and files. The process is not stopped and runs no code for this, but you need the right to trace it.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    targets: TargetOptions,
    /// The output's format
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For people
    Text,
    /// One line for each process
    Json,
    /// Prometheus's text format
    Prometheus,
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    let (mut targets, mut output) = (Targets::new(&arguments.targets)?, Output::Stdout);
    let accounts = targets.ask(live::account)?;
    output.write(match arguments.format {
        Format::Text => account::text(&accounts, output.wants_colour()),
        Format::Json => account::json(&accounts),
        Format::Prometheus => {
            let mut metrics = Metrics::default();
            accounts.iter().for_each(|account| metrics.add_account(account));
            metrics.render()
        }
    })?;
    Ok(targets.status())
}
