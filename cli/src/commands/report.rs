//! `hunkgc report`: turns a JSON report or a heap profile into another format.

use super::reporting::{read_baseline, read_saved};
use crate::files::Output;
use crate::formats::saved::Saved;
use crate::formats::{self, Format, Style, html, json, pprof, sarif};
use crate::report::Report;
use crate::report::profile::Profile;
use crate::symbols::stores;
use crate::terminal::{clean, say, with_progress};
use anyhow::{Result, bail};
use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

/// Turn a JSON report or a heap profile into an HTML page, pprof, SARIF or text
///
/// With none of --html, --pprof and --sarif, it prints the file. JSON needs none of the program's files, but gets names
/// for a stripped program's frames if --debug-dir has its debug data. If the file holds the reports of several processes,
/// the page and the pprof file show them together. A profile's process may be running, or have ended in any way.
#[derive(clap::Args)]
pub struct Arguments {
    /// A profile, or what --format json has made; - is standard input
    #[arg(value_name = "FILE")]
    report: PathBuf,
    /// Show only what has changed since OLD, an earlier file of the same kind
    #[arg(long, value_name = "OLD")]
    since: Option<PathBuf>,
    /// Write one self-contained page with a flame graph and a table
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write a file for `go tool pprof` and continuous-profiling servers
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
    /// Print only the N largest leaks, or stacks of a profile [default: all leaks, or 10 stacks]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    let saved = with_progress("reading the report", || read(&arguments))?;
    let open = |path: &Option<PathBuf>| path.as_deref().map(Output::open).transpose();
    let (page, for_pprof, log) = (open(&arguments.html)?, open(&arguments.pprof)?, open(&arguments.sarif)?);
    let outputs = Vec::from_iter([&page, &for_pprof, &log].into_iter().flatten());
    for (position, output) in outputs.iter().enumerate() {
        outputs[..position].iter().try_for_each(|other| output.keep_apart(other))?;
    }
    let (format, top) =
        (arguments.format.or(outputs.is_empty().then_some(Format::Text)), arguments.top.map(usize::from));
    match saved {
        Saved::Reports(reports) => {
            let directory = log.as_ref().map(|_| std::env::current_dir()).transpose()?.unwrap_or_default();
            replace(log, || sarif::render(&reports, &directory).into())?;
            format.map_or(Ok(()), |format| reports.iter().try_for_each(|report| print(report, format, top)))?;
            let (processes, whole) = (reports.len(), Report::join(reports));
            replace(page, || html::render(&whole, processes).into())?;
            replace(for_pprof, || pprof::render(&whole))?;
        }
        Saved::Profile(profile) => {
            if profile.partial && format != Some(Format::Text) {
                say("the profile is truncated or damaged, so some stacks are missing");
            }
            format.map_or(Ok(()), |format| print_profile(&profile, format, top))?;
            replace(page, || html::render_profile(&profile).into())?;
            replace(for_pprof, || pprof::render_profile(&profile))?;
        }
    }
    Ok(0)
}

fn read(arguments: &Arguments) -> Result<Saved> {
    let mut saved = read_saved(&arguments.report)?;
    if !stores::directories().is_empty() {
        say_what_lacks_names(&saved);
    }
    match (&mut saved, arguments.baseline.as_deref().map(read_baseline).transpose()?) {
        (Saved::Reports(reports), Some(baseline)) => reports.iter_mut().for_each(|report| baseline.hide_known(report)),
        (Saved::Profile(_), baseline) if baseline.is_some() || arguments.sarif.is_some() => {
            bail!("--baseline and --sarif are for leaks, and this is a profile")
        }
        _ => {}
    }
    let Some(old) = &arguments.since else { return Ok(saved) };
    difference(saved, read_saved(old)?)
}

/// Tells someone who has given `--debug-dir` which builds it still needs.
fn say_what_lacks_names(saved: &Saved) {
    let modules = match saved {
        Saved::Reports(reports) => Vec::from_iter(reports.iter().flat_map(|report| report.code.nameless_modules())),
        Saved::Profile(profile) => profile.code.nameless_modules().collect(),
    };
    for (path, id) in BTreeSet::from_iter(modules.iter().map(|module| (&module.path, &module.build_id))) {
        match id.as_str() {
            "" => say(format_args!("{path} has no build id to find its debug file by; link it with --build-id")),
            _ => say(format_args!("some frames in {path} have no names; they need the debug file with build id {id}")),
        }
    }
}

fn difference(later: Saved, earlier: Saved) -> Result<Saved> {
    match (later, earlier) {
        (Saved::Reports(later), Saved::Reports(earlier)) => {
            let (mut later, earlier) = (Report::join(later), Report::join(earlier));
            later.subtract(&earlier);
            later.subtract_live(&earlier);
            Ok(Saved::Reports(vec![later]))
        }
        (Saved::Profile(mut later), Saved::Profile(earlier)) => {
            later.subtract(*earlier);
            Ok(Saved::Profile(later))
        }
        _ => bail!("cannot compare a profile with a leak report; give --since a file of the same kind"),
    }
}

fn replace(output: Option<Output>, contents: impl FnOnce() -> Vec<u8>) -> Result<()> {
    output.map_or(Ok(()), |mut output| output.clear().and_then(|()| output.write(contents())))
}

fn print(report: &Report, format: Format, top: Option<usize>) -> Result<()> {
    let mut output = Output::Stdout;
    output
        .write(format.render(report, Style { colour: output.wants_colour(), top, ..Style::of(&Default::default()) }))?;
    if format == Format::Text && report.leaks.is_empty() {
        output.write(clean(&format!("hunkgc: no leaks found in {}", report.program)) + "\n")?;
    }
    Ok(())
}

fn print_profile(profile: &Profile, format: Format, top: Option<usize>) -> Result<()> {
    let (mut output, top) = (Output::Stdout, top.unwrap_or(formats::profile::SITES_SHOWN));
    output.write(match format {
        Format::Text => formats::profile::render(profile, top, output.wants_colour()),
        Format::Json => json::render(profile),
        _ => bail!("that format is for leaks, and this is a profile; use text or json"),
    })
}
