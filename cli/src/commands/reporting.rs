//! What `run`, `leaks` and `deliver` share: the options for a report, and the way from findings to a written one.
//!
//! The command line ranks above the options in the checked process, except that suppressions from both apply.

use crate::files::{self, Output, path_of, with_pid};
use crate::formats::saved::{self, Saved};
use crate::formats::{Format, Style};
use crate::report::{self, Baseline, Namer, Report};
use crate::suppress::{self, Suppressions};
use crate::symbols::Symbols;
use crate::terminal::{complain, say, with_progress};
use anyhow::{Context, Result, bail};
use hunkgc_report_format::Findings;
use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

#[derive(clap::Args, Default)]
pub struct ReportOptions {
    /// Hide the leaks that FILE describes, in hunkgc's, LeakSanitizer's or valgrind's format; may be repeated
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Hide the leaks from stacks that this JSON report has, also if the program has been rebuilt since
    #[arg(long, value_name = "OLD.json")]
    baseline: Option<PathBuf>,
    /// Write suppressions for the reported leaks to FILE; it is added to if --suppressions also names it
    #[arg(long, value_name = "FILE")]
    write_suppressions: Option<PathBuf>,
    /// The report's format [default: text]
    #[arg(long)]
    pub format: Option<Format>,
    /// Write the report to FILE, readable only by you; %p is the process id, and - is standard output
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Print only the N largest leaks; the summary still counts all
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
}

pub struct Reporter {
    options: ReportOptions,
    suppressions: Suppressions,
    baseline: Option<Baseline>,
    symbols: Symbols,
    /// Where the checked process has its `/`.
    root: PathBuf,
    suggestions: Option<(Output, HashSet<String>)>,
    /// The logs that have been emptied, and are added to from now on.
    logs: HashSet<PathBuf>,
}

impl Reporter {
    /// Finds all that is wrong with the options now, before a program has run for an hour.
    pub fn new(options: ReportOptions, program: Option<&Path>, root: PathBuf) -> Result<Self> {
        let mut suppressions = Suppressions::default();
        let directories: Vec<&Path> = std::iter::once("".as_ref()).chain(program.and_then(Path::parent)).collect();
        let mut problems = Vec::new();
        for path in &options.suppressions {
            problems.extend(suppressions.add_file(path, &directories)?);
        }
        if let Some(last) = problems.pop() {
            problems.iter().for_each(say);
            bail!(last);
        }
        let baseline = options.baseline.as_deref().map(read_baseline).transpose()?;
        program.and_then(|program| program.metadata().ok()).inspect(files::protect);
        let log = match &options.log {
            Some(path) if with_pid(path, 0) != *path => check_directory(path).map(|()| None)?,
            path => path.as_deref().map(Output::open).transpose()?,
        };
        let suggestions = options.write_suppressions.as_deref();
        let suggestions = suggestions.map(|path| open_suggestions(path, &options.suppressions, log.as_ref()));
        let suggestions = suggestions.transpose()?.map(|output| (output, HashSet::new()));
        log.iter().try_for_each(Output::clear)?;
        let logs = log.and(options.log.clone()).into_iter().collect();
        Ok(Self { options, suppressions, baseline, symbols: Symbols::under(root.clone()), root, suggestions, logs })
    }

    /// Goes on to a process that has its `/` there, for its modules and its own suppression files.
    pub fn set_root(&mut self, root: PathBuf) {
        self.find_modules_under(root.clone());
        self.root = root;
    }

    pub fn find_modules_under(&mut self, root: PathBuf) {
        self.symbols.set_root(root);
    }

    pub fn build(&mut self, findings: &Findings) -> Report {
        let suppressions = self.suppressions_for(findings);
        with_progress("reading symbols", || {
            let mut namer = Namer::new(&mut self.symbols);
            let (remaining, suppressed) = suppress::apply(findings, &suppressions, &mut namer);
            let mut report = report::build(findings, &remaining, suppressed, namer);
            self.baseline.iter().for_each(|baseline| baseline.hide_known(&mut report));
            report
        })
    }

    pub fn format(&self, findings: &Findings) -> Format {
        self.options.format.unwrap_or(findings.options.format.into())
    }

    /// The log that the command line names, or else the process's own.
    pub fn log(&mut self, findings: &Findings) -> Result<Option<Output>> {
        let path = match (&self.options.log, findings.options.log_path.as_slice()) {
            (Some(path), _) => with_pid(path, findings.pid),
            (None, b"" | b"stderr") => return Ok(None),
            (None, b"stdout") => return Ok(Some(Output::Stdout)),
            (None, path) => path_of(&findings.directory).join(with_pid(path_of(path), findings.pid)),
        };
        // A process's own text log may be shared with processes that we know nothing of.
        let replace = self.options.log.is_some() || self.format(findings) == Format::Json;
        let output = Output::open(&path)?;
        if self.logs.insert(path) && replace {
            output.clear()?;
        }
        Ok(Some(output))
    }

    /// Writes a report to its log, or else to `fallback`. `words` is as in [`Style`].
    pub fn write(&mut self, findings: &Findings, report: &Report, fallback: Output, words: bool) -> Result<()> {
        let (format, mut style) = (self.format(findings), Style { words, ..Style::of(&findings.options) });
        style.top = self.options.top.map(usize::from).or(style.top);
        if format == Format::Json || !report.leaks.is_empty() || style.suppressions && !report.suppressions.is_empty() {
            let mut output = self.log(findings)?.unwrap_or(fallback);
            output.write(format.render(report, Style { colour: output.wants_colour(), ..style }))?;
        }
        if let Some((output, written)) = &mut self.suggestions {
            output.write(suppress::write::for_report(report, written))?;
        }
        Ok(())
    }

    pub fn has_log(&self, findings: &Findings) -> bool {
        self.options.log.is_some() || !matches!(findings.options.log_path.as_slice(), b"" | b"stderr")
    }

    /// The check has already been made, so a bad file among the process's own costs a message and not the report.
    fn suppressions_for(&self, findings: &Findings) -> Suppressions {
        let mut all = self.suppressions.clone();
        let rooted = |path: &Path| path.strip_prefix("/").map_or(path.into(), |rest| self.root.join(rest));
        let beside = path_of(&findings.executable).parent().unwrap_or(Path::new(""));
        let (directory, beside) = (rooted(path_of(&findings.directory)), rooted(beside));
        for path in &findings.options.suppressions {
            match all.add_file(&rooted(path_of(path)), &[&directory, &beside]) {
                Ok(problems) => problems.iter().for_each(say),
                Err(error) => complain(&error),
            }
        }
        all.add_text("__lsan_default_suppressions", &findings.options.default_suppressions).iter().for_each(say);
        all
    }
}

pub fn read_baseline(path: &Path) -> Result<Baseline> {
    Ok(Baseline::new(format!("baseline {}", path.display()), &read_saved(path)?.into_reports(path)?))
}

/// What a file holds, with the names that can be added to it now.
pub fn read_saved(path: &Path) -> Result<Saved> {
    let (mut saved, mut symbols) = (saved::read(path)?, Symbols::later());
    match &mut saved {
        Saved::Reports(reports) => reports.iter_mut().for_each(|report| report.name_later(&mut symbols)),
        Saved::Profile(profile) => profile.name_later(&mut symbols),
    }
    Ok(saved)
}

fn check_directory(log: &Path) -> Result<()> {
    let directory = Path::new(".").join(log.parent().unwrap_or(log));
    tempfile::tempfile_in(directory).map(drop).with_context(|| format!("cannot write {}", log.display()))
}

fn open_suggestions(path: &Path, in_use: &[PathBuf], log: Option<&Output>) -> Result<Output> {
    let is_in_use = in_use.iter().any(|used| files::is_same(used, path));
    let mut output = if is_in_use { Output::extend(path) } else { Output::open(path) }?;
    log.map_or(Ok(()), |log| output.keep_apart(log))?;
    if !is_in_use {
        output.clear()?;
    } else if std::fs::read(path)?.last().is_some_and(|&last| last != b'\n') {
        output.write("\n")?;
    }
    Ok(output)
}
