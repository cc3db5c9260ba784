//! The `hunkgc` command. `lib.rs` is the map.

use clap::Parser;
use hunkgc_cli::{commands, terminal};
use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(commands::Arguments::parse().execute().unwrap_or_else(|error| {
        terminal::complain(&error);
        commands::FAILED
    }))
}
