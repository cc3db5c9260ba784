//! The `hunkgc` command: the half of leak checking that happens outside the checked process.
//!
//! Findings come from the library (see `hunkgc_findings`), become a [`report::Report`], and leave in some format.
//!
//! | Module | Job |
//! |---|---|
//! | [`commands`] | One file for each subcommand |
//! | [`live`] | Getting findings out of a running process, with ptrace |
//! | [`formats`] | Text, LeakSanitizer's text, JSON, pprof and HTML |
//! | [`suppress`] | Reading, matching and writing suppressions |
//! | [`report`] | The report, and how findings become one |
//! | [`symbols`] | From addresses to functions, files and lines |
//! | [`terminal`], [`files`], [`signals`] | Safe messages, private files, and signals held back or passed on |

mod commands;
mod files;
mod formats;
mod live;
mod report;
mod signals;
mod suppress;
mod symbols;
mod terminal;

use clap::Parser;
use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(commands::Arguments::parse().execute().unwrap_or_else(|error| {
        terminal::complain(&error);
        commands::FAILED
    }))
}
