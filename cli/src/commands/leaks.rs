//! `hunkgc leaks`: checks a running process.

use super::reporting::{ReportOptions, Reporter};
use super::targets::{TargetOptions, Targets};
use crate::LEAKED;
use crate::files::Output;
use crate::formats::{Format, saved};
use crate::live::{self, Process};
use crate::report::{Amount, Report};
use crate::terminal::{say, with_progress};
use anyhow::Result;
use std::path::PathBuf;

/// Report what a running process has leaked so far
///
/// The process must have been started with the library (LD_PRELOAD=libhunkgc.so) and needs no option. It pauses while
/// a snapshot is taken, which is then checked. The report goes to standard output. The exit status is 23 if there are
/// leaks, 0 if there are none, and 2 if no check could be made.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    targets: TargetOptions,
    #[command(flatten)]
    report: ReportOptions,
    /// Leave out the leaks that an earlier JSON report already had
    #[arg(long, value_name = "REPORT.json")]
    since: Option<PathBuf>,
    /// Show the start of a block from each leak; heaps may hold secrets
    #[arg(long)]
    contents: bool,
}

pub fn execute(mut arguments: Arguments) -> Result<u8> {
    let earlier = arguments.since.as_deref().map(saved::read_reports).transpose()?.unwrap_or_default();
    let mut targets = Targets::new(&arguments.targets)?;
    let process = &targets.first;
    let format = *arguments.report.format.get_or_insert(Format::Text);
    let program = process.file("exe").read_link().ok();
    let mut reporter = Reporter::new(arguments.report, program.as_deref(), process.file("root"))?;
    // A lone process may have been restarted since the report, but one worker's report says nothing of another.
    let last = earlier.last().filter(|_| !targets.has_children);
    let have_leaked = targets.ask(|process| {
        let earlier = earlier.iter().rfind(|earlier| earlier.pid == process.pid).or(last);
        check(process, &mut reporter, earlier, format, arguments.contents)
    })?;
    Ok(if have_leaked.contains(&true) { LEAKED } else { targets.status() })
}

/// Reports on one process, and returns whether it has leaks.
fn check(
    process: &Process,
    reporter: &mut Reporter,
    earlier: Option<&Report>,
    format: Format,
    contents: bool,
) -> Result<bool> {
    let mut findings = with_progress("checking a snapshot", || live::leaks(process, contents))?;
    reporter.set_root(process.file("root"));
    // The process's log is for its own reports.
    findings.options.log_path.clear();
    let mut report = reporter.build(&findings);
    if let Some(earlier) = earlier {
        report.subtract(earlier);
    }
    reporter.write(&findings, &report, Output::Stdout, contents)?;

    let name = format!("process {} ({})", process.pid, report.program);
    let Amount { bytes, blocks } = report.leaked;
    match (blocks, reporter.has_log(&findings)) {
        (0, false) if format == Format::Json => {}
        (0, _) => say(format_args!("no {}leaks found in {name}", if earlier.is_none() { "" } else { "new " })),
        (_, true) => say(format_args!("{bytes} byte(s) in {blocks} allocation(s) leaked from {name}; see the log")),
        (_, false) => {}
    }
    Ok(blocks > 0)
}
