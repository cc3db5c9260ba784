//! What the server answers. It keeps nothing between requests but the symbols that it has read.

use super::http::Answer;
use crate::commands::targets::Targets;
use crate::formats::prometheus::{self, Metrics};
use crate::formats::{pprof, saved};
use crate::live::{self, NotOurs, Process};
use crate::report::base_name;
use crate::report::profile::Profile;
use crate::symbols::Symbols;
use crate::terminal::say;
use anyhow::{Context, Result, ensure};
use hunkgc_report_format::profile as raw;
use hyper::StatusCode;
use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

const NO_PROFILE: &str = "no heap profile is being kept; start one with `hunkgc profile --pid N FILE`, or with \
                          HUNKGC_OPTIONS=profile=FILE";

pub struct Sources {
    targets: Option<Targets>,
    files: Vec<PathBuf>,
    symbols: Symbols,
}

/// A profile, and the process that keeps it, if that can be seen.
type Kept = (raw::Profile, Option<Process>);

impl Sources {
    /// Fails if they cannot be read now.
    pub fn new(mut targets: Option<Targets>, files: Vec<PathBuf>) -> Result<Self> {
        targets.as_mut().map(|targets| targets.ask(live::account)).transpose()?;
        let sources = Self { targets, files, symbols: Symbols::under("/".into()) };
        if sources.profiles()?.is_empty() {
            say(NO_PROFILE);
        }
        Ok(sources)
    }

    pub fn answer(&mut self, path: &str, query: &str) -> Answer {
        let parameter = |name| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let answer = match (path, parameter("pid").map(str::parse).transpose()) {
            ("/metrics", _) => self.metrics(),
            ("/debug/pprof/heap" | "/debug/pprof/allocs", Ok(pid)) if parameter("seconds").is_none() => self.heap(pid),
            ("/debug/pprof/heap" | "/debug/pprof/allocs", _) => Ok(Answer::refusal(
                StatusCode::BAD_REQUEST,
                "pid must be a number, and seconds is not supported; compare two profiles with pprof's -base",
            )),
            _ => Ok(Answer::refusal(StatusCode::NOT_FOUND, "this server has /metrics and /debug/pprof/heap")),
        };
        answer.unwrap_or_else(|error| Answer::refusal(StatusCode::SERVICE_UNAVAILABLE, &format!("{error:#}")))
    }

    fn processes(&self) -> Result<Vec<Process>> {
        let Some(targets) = &self.targets else { return Ok(Vec::new()) };
        ensure!(!targets.first.is_gone(), "process {} has exited", targets.first.pid);
        Ok(targets.list())
    }

    /// A worker whose profile cannot be read is left out, since it may be starting or ending.
    fn profiles(&self) -> Result<Vec<Kept>> {
        let of_process = |process| Some((saved::read_profile(live::profile(&process).ok()??).ok()?, Some(process)));
        let running = self.processes()?.into_iter().filter_map(of_process);
        running.map(Ok).chain(self.files.iter().map(|path| read_file(path))).collect()
    }

    fn heap(&mut self, wanted: Option<u32>) -> Result<Answer> {
        let mut profiles = self.profiles()?;
        if let Some(pid) = wanted.filter(|_| !profiles.is_empty()) {
            profiles.retain(|kept| pid == pid_of(kept));
            if profiles.is_empty() {
                return Ok(Answer::refusal(StatusCode::NOT_FOUND, &format!("no profile here is of process {pid}")));
            }
        }
        let named = profiles.into_iter().map(|(profile, process)| {
            self.symbols.set_root(process.as_ref().map_or("/".into(), |process| process.file("root")));
            Profile::build(profile, process.is_some(), &mut self.symbols)
        });
        let sum = named.reduce(|mut sum, profile| {
            sum.absorb(profile);
            sum
        });
        Ok(match sum {
            Some(sum) => Answer::of("application/octet-stream", pprof::render_profile(&sum)),
            None => Answer::refusal(StatusCode::NOT_FOUND, NO_PROFILE),
        })
    }

    fn metrics(&self) -> Result<Answer> {
        let mut metrics = Metrics::default();
        for process in self.processes()? {
            let account = live::account(&process);
            if account.as_ref().is_err_and(|error| error.is::<NotOurs>() || process.is_gone()) {
                continue;
            }
            let help = "Whether the process's memory could be read";
            metrics.add("up", help, (process.pid, &process.name()), account.is_ok().into());
            account.iter().for_each(|account| metrics.add_account(account));
        }
        // Two files may be of one process, and Prometheus refuses a sample that comes twice.
        let mut seen = HashSet::new();
        for kept in self.profiles()?.iter().filter(|kept| seen.insert(pid_of(kept))) {
            let (profile, process) = kept;
            let name = process.as_ref().map_or_else(|| short_name(&profile.program), Process::name);
            metrics.add_profile((pid_of(kept), &name), profile);
        }
        Ok(Answer::of(prometheus::CONTENT_TYPE, metrics.render()))
    }
}

/// As we see it, which for a process in a container is not as it does.
fn pid_of((profile, process): &Kept) -> u32 {
    process.as_ref().map_or(profile.header.process.pid, |process| process.pid)
}

/// What the kernel most likely called a process that has ended. A service may have put a whole title in its `argv[0]`.
fn short_name(program: &raw::Program) -> String {
    let is_title = program.name.contains(&b' ') && !program.executable.is_empty();
    base_name(&String::from_utf8_lossy(if is_title { &program.executable } else { &program.name })).into()
}

fn read_file(path: &Path) -> Result<Kept> {
    let read = || {
        ensure!(path.metadata()?.is_file(), "it is not a regular file");
        saved::read_profile(File::open(path)?)
    };
    let profile = read().with_context(|| format!("cannot read the profile {}", path.display()))?;
    let id = profile.header.process;
    Ok((profile, Process::new(id.pid).ok().filter(|_| saved::is_running(id))))
}
