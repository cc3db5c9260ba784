//! `hunkgc report`: turns a JSON report into another format.

use super::reporting::{read_baseline, read_saved};
use crate::files::Output;
use crate::formats::{Format, Style, html, pprof, sarif};
use crate::report::Report;
use crate::terminal::with_progress;
use anyhow::Result;
use std::num::NonZeroUsize;
use std::path::PathBuf;

/// Turn a JSON report into an HTML page, a pprof profile, SARIF or text
///
/// With none of --html, --pprof and --sarif, it prints the report. It needs none of the program's files,
/// but names a stripped program's frames if --debug-dir has its debug data. If the file holds the
/// reports of several processes, the page and the profile show them together.
#[derive(clap::Args)]
pub struct Arguments {
    /// A report made with --format json; - is standard input
    #[arg(value_name = "REPORT.json")]
    report: PathBuf,
    /// Write one self-contained page with a flame graph and a table
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write a profile for `go tool pprof` and continuous-profiling servers
    #[arg(long, value_name = "FILE")]
    pprof: Option<PathBuf>,
    /// Write the leaks as SARIF, for a code host to show; source files are named from the current directory
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// Leave out the leaks from stacks that this JSON report has
    #[arg(long, value_name = "OLD.json")]
    baseline: Option<PathBuf>,
    /// Print the report in this format [default: text]
    #[arg(long)]
    format: Option<Format>,
    /// Print only the N largest leaks
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    let mut reports = with_progress("reading the report", || read_saved(&arguments.report))?;
    if let Some(baseline) = arguments.baseline.as_deref().map(read_baseline).transpose()? {
        reports.iter_mut().for_each(|report| baseline.hide_known(report));
    }
    let open = |path: &Option<PathBuf>| path.as_deref().map(Output::open).transpose();
    let (page, profile) = (open(&arguments.html)?, open(&arguments.pprof)?);
    page.iter().zip(&profile).try_for_each(|(page, profile)| page.keep_apart(profile))?;
    if let Some(mut log) = open(&arguments.sarif)? {
        page.iter().chain(&profile).try_for_each(|other| log.keep_apart(other))?;
        log.clear()?;
        log.write(sarif::render(&reports, &std::env::current_dir()?))?;
    }
    if arguments.format.is_some() || page.is_none() && profile.is_none() && arguments.sarif.is_none() {
        reports.iter().try_for_each(|report| print(report, &arguments))?;
    }
    let processes = reports.len();
    let whole = Report::join(reports);
    if let Some(mut page) = page {
        page.clear()?;
        page.write(html::render(&whole, processes))?;
    }
    if let Some(mut profile) = profile {
        profile.clear()?;
        profile.write(pprof::render(&whole)?)?;
    }
    Ok(0)
}

fn print(report: &Report, arguments: &Arguments) -> Result<()> {
    let mut output = Output::Stdout;
    let format = arguments.format.unwrap_or(Format::Text);
    let (colour, top) = (output.wants_colour(), arguments.top.map(usize::from));
    output.write(format.render(report, Style { colour, top, ..Style::of(&Default::default()) }))?;
    if format == Format::Text && report.leaks.is_empty() {
        output.write(crate::terminal::clean(&format!("hunkgc: no leaks found in {}", report.program)) + "\n")?;
    }
    Ok(())
}
