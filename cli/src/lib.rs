//! The `hunkgc` command: the half of leak checking that happens outside the checked process.
//!
//! Findings come from the library (see `hunkgc_report_format`), become a [`report::Report`], and leave in some format.
//!
//! | Module | Job |
//! |---|---|
//! | [`commands`] | One file for each subcommand |
//! | `live` | Getting findings out of a running process, with ptrace |
//! | [`formats`] | Text, LeakSanitizer's text, JSON, SARIF, pprof and HTML |
//! | [`suppress`] | Reading, matching and writing suppressions |
//! | [`report`] | The report, and how findings become one |
//! | [`symbols`] | From addresses to functions, files and lines |
//! | [`terminal`], [`files`], `signals` | Safe messages, private files, and signals held back or passed on |
//! | [`memory`] | Ending in good order when there is none |

pub mod commands;
pub mod files;
pub mod formats;
mod live;
pub mod memory;
pub mod report;
mod signals;
pub mod suppress;
pub mod symbols;
pub mod terminal;

/// The exit status when leaks were found.
pub const LEAKED: u8 = 23;
/// The exit status when no check could be made. clap uses it for bad arguments too.
pub const FAILED: u8 = 2;
