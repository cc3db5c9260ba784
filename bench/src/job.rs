//! One run of one program, and what it cost.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use crate::timeline::{self, Followed, Point};
use crate::{Result, os};

/// The harness's part in a workload that is a server: it gives the work, ends the server, and returns what to check.
#[derive(Clone)]
pub struct Client {
    pub socket: String,
    pub talk: fn(socket: &str) -> Result<String>,
}

#[derive(Clone, Default)]
pub struct Job {
    /// Who runs, for messages.
    pub label: String,
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub input: Option<String>,
    pub client: Option<Client>,
    /// Asks for a timeline.
    pub followed: Option<Followed>,
}

pub struct Run {
    pub output: String,
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub peak_mib: f64,
    /// The `name=value` lines of standard error.
    pub figures: HashMap<String, f64>,
    pub timeline: Vec<Point>,
}

impl Job {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..Self::default() }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl ToString>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.to_string()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Sets the number of marking threads, for either collector.
    pub fn markers(self, count: usize) -> Self {
        self.env("GC_MARKERS", &count.to_string()).env("HUNKGC_OPTIONS", &options_with(&format!("markers={count}")))
    }

    pub fn run(&self, core: Option<usize>) -> Result<Run> {
        self.try_run(core).map_err(|error| format!("{} under {}: {error}", self.program.display(), self.label).into())
    }

    fn try_run(&self, core: Option<usize>) -> Result<Run> {
        let (stdout, stderr) = (os::memory_file()?, os::memory_file()?);
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env_remove("LD_PRELOAD").envs(self.environment.iter().cloned());
        command.stdin(self.stdin()?).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        os::confine(&mut command, core);

        let start = Instant::now();
        let mut child = command.spawn()?;
        let answer = self.client.as_ref().map(|client| client.drive(&mut child));
        let (usage, timeline) = match self.followed {
            Some(followed) => timeline::record(child.id(), followed, || os::wait(child)),
            None => (os::wait(child), Vec::new()),
        };
        let usage = usage?;
        let wall_seconds = start.elapsed().as_secs_f64();

        let messages = text_of(stderr)?;
        if usage.status.signal() == Some(libc::SIGALRM) {
            return Err(format!("still running after {} s", os::TIME_LIMIT_SECONDS).into());
        }
        if !usage.status.success() {
            let complaint = answer.and_then(Result::err).map(|error| format!(" (its client: {error})"));
            return Err(format!("{}{}\n{}", usage.status, complaint.unwrap_or_default(), messages.trim_end()).into());
        }
        let output = answer.unwrap_or_else(|| text_of(stdout))?;
        let figures = parse_figures(&messages);
        Ok(Run { output, cpu_seconds: usage.cpu_seconds, wall_seconds, peak_mib: usage.peak_mib, figures, timeline })
    }

    fn stdin(&self) -> Result<Stdio> {
        Ok(match &self.input {
            Some(path) => File::open(path)?.into(),
            None => Stdio::null(),
        })
    }
}

impl Client {
    fn drive(&self, server: &mut Child) -> Result<String> {
        let answer = (self.talk)(&self.socket);
        if answer.is_err() {
            server.kill()?;
            // The server may not have got as far as making it.
            let _ = std::fs::remove_file(&self.socket);
        }
        answer
    }
}

/// A value for `HUNKGC_OPTIONS`, through which the harness's own settings pass.
pub fn options_with(option: &str) -> String {
    format!("{} {option}", std::env::var("HUNKGC_OPTIONS").unwrap_or_default()).trim().into()
}

fn text_of(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn parse_figures(text: &str) -> HashMap<String, f64> {
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    pairs.filter_map(|(name, value)| Some((name.into(), value.parse().ok()?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_and_figures_are_kept_apart() {
        let run = Job::new("sh").args(["-c", "echo sum; echo pause_ms=1.5 >&2; echo a=b >&2"]).run(None).unwrap();
        assert_eq!(run.output, "sum\n");
        assert_eq!(run.figures, HashMap::from([("pause_ms".into(), 1.5)]));
    }

    #[test]
    fn a_failure_carries_the_programs_message() {
        let error = Job::new("sh").args(["-c", "echo damaged >&2; exit 3"]).run(None).err().unwrap();
        assert!(error.to_string().contains("damaged"));
    }
}
