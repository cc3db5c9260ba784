//! The command line.

mod deliver;
mod growth;
mod leaks;
mod manuals;
mod profile;
mod report;
mod reporting;
mod run;
mod serve;
mod stacks;
mod stats;
mod targets;

use anyhow::Result;

/// Finds memory leaks in unmodified programs, and profiles their heaps
#[derive(clap::Parser)]
#[command(name = "hunkgc", version, max_term_width = 120, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Also look for debug files and unstripped builds in DIR, in any layout; may be repeated
    #[arg(long, value_name = "DIR", global = true, display_order = 900)]
    debug_dir: Vec<std::path::PathBuf>,
}

const EXAMPLES: &str = "\
Examples:
  hunkgc run -- ./server --once          check a program when it exits
  hunkgc leaks --pid 4711                check one that was started with LD_PRELOAD=libhunkgc.so
  hunkgc growth --pid 4711 --over 60s    see what grows in it, and what holds that
  hunkgc stats --pid 4711 --children     see where its resident memory is, and that of its workers
  hunkgc run --profile heap -- ./server  keep a heap profile, which `hunkgc report heap` shows

Exit status: 23 if leaks were found, 2 if no check could be made, and otherwise 0 or the program's own.";

#[derive(clap::Subcommand)]
enum Command {
    Run(run::Arguments),
    Leaks(leaks::Arguments),
    Growth(growth::Arguments),
    Stats(stats::Arguments),
    Serve(serve::Arguments),
    Stacks(stacks::Arguments),
    Profile(profile::Arguments),
    Report(report::Arguments),
    /// Reports the findings that the library sends on standard input
    #[command(name = hunkgc_report_format::delivery::SUBCOMMAND, hide = true)]
    Deliver,
    /// Names the stack that the library sends on standard input
    #[command(name = hunkgc_report_format::delivery::NAME_SUBCOMMAND, hide = true)]
    NameStack,
    /// Writes the profile that the library sends on standard input as pprof
    #[command(name = hunkgc_report_format::delivery::PPROF_SUBCOMMAND, hide = true)]
    WritePprof,
    #[command(hide = true)]
    Manuals(manuals::Arguments),
}

impl Arguments {
    /// Returns the exit status.
    pub fn execute(self) -> Result<u8> {
        crate::symbols::stores::search_in(self.debug_dir)?;
        if matches!(self.command, Command::Leaks(_) | Command::Growth(_) | Command::Stacks(_) | Command::Profile(_)) {
            // A process would crash if its tracer were killed in the middle of a call.
            // SAFETY: no thread has been started yet.
            unsafe { crate::signals::continue_in_shelter() }?;
        }
        match self.command {
            Command::Run(arguments) => run::execute(arguments),
            Command::Leaks(arguments) => leaks::execute(arguments),
            Command::Growth(arguments) => growth::execute(arguments),
            Command::Stats(arguments) => stats::execute(arguments),
            Command::Serve(arguments) => serve::execute(arguments),
            Command::Stacks(arguments) => stacks::execute(arguments),
            Command::Profile(arguments) => profile::execute(arguments),
            Command::Report(arguments) => report::execute(arguments),
            Command::Deliver => deliver::execute(),
            Command::NameStack => deliver::name_stack(),
            Command::WritePprof => deliver::write_pprof(),
            Command::Manuals(arguments) => manuals::execute(arguments),
        }
    }
}
