//! `hunkgc report`: turns a JSON report into another format.

use crate::files::Output;
use crate::formats::{Format, Style, html, json, pprof};
use crate::report::Report;
use crate::terminal::with_progress;
use anyhow::Result;
use std::num::NonZeroUsize;
use std::path::PathBuf;

/// Turn a JSON report into an HTML page, a pprof profile or text
///
/// With neither --html nor --pprof, it prints the report. It needs none of the program's files. If the file holds the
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
    /// Print the report in this format [default: text]
    #[arg(long)]
    format: Option<Format>,
    /// Print only the N largest leaks
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    let reports = with_progress("reading the report", || json::read(&arguments.report))?;
    let open = |path: &Option<PathBuf>| path.as_deref().map(Output::open).transpose();
    let (page, profile) = (open(&arguments.html)?, open(&arguments.pprof)?);
    page.iter().zip(&profile).try_for_each(|(page, profile)| page.keep_apart(profile))?;
    if arguments.format.is_some() || arguments.html.is_none() && arguments.pprof.is_none() {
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
