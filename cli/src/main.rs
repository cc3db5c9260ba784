//! The `hunkgc` command. `lib.rs` is the map.

use clap::Parser;
use hunkgc_cli::{FAILED, commands, memory, terminal};
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: memory::Allocator = memory::Allocator;

fn main() -> ExitCode {
    ExitCode::from(commands::Arguments::parse().execute().unwrap_or_else(|error| {
        terminal::complain(&error);
        FAILED
    }))
}
