//! One run of the harness: what the suites draw on, and what they leave for the summary.

use std::collections::BTreeSet;
use std::io::IsTerminal;

use crate::chart::Chart;
use crate::contestant::{Contestant, Field, PEERS};
use crate::job::Job;
use crate::measure::{Plan, Samples, Schedule, measure};
use crate::options::Options;
use crate::target::{self, Bound, Target};
use crate::{Result, os, paths};

pub struct Bench {
    pub options: Options,
    pub subjects: Vec<Contestant>,
    pub chart: Chart,
    core: usize,
    targets: Vec<Target>,
    /// Every workload that a suite offered, to tell a misspelt `--only`.
    offered: BTreeSet<String>,
    missing: BTreeSet<String>,
    failed: Vec<String>,
}

impl Bench {
    pub fn start(options: Options) -> Result<Self> {
        let cores = os::usable_cores()?;
        let core = options.core.unwrap_or(cores[cores.len() - 1]);
        if !cores.contains(&core) {
            return Err(format!("core {core} is not one of this process's: {cores:?}").into());
        }
        println!("{}, {} cores; medians of {} rounds.", processor(), cores.len(), options.rounds);
        let mut subjects = Vec::new();
        for (index, library) in options.libraries.iter().enumerate() {
            let name = if options.libraries.len() == 1 { "hunkgc".into() } else { format!("hunkgc {}", index + 1) };
            println!("{name} is `{library}`.");
            subjects.push(Contestant::subject(name, library)?);
        }
        println!();
        let (chart, targets, offered, missing, failed) = Default::default();
        Ok(Self { options, subjects, chart, core, targets, offered, missing, failed })
    }

    /// The subjects beside the allocators that `--peers` names, or else the suite's `usual` ones.
    pub fn beside_allocators(&mut self, usual: &[&str]) -> Result<Field> {
        let names = self.options.peers.clone().unwrap_or_else(|| usual.iter().map(|&name| name.into()).collect());
        let chosen = PEERS.iter().filter(|peer| names.iter().any(|name| name == peer.name));
        let peers: Vec<_> = chosen.filter_map(|peer| self.unless_missing(Contestant::peer(peer))).collect();
        if peers.is_empty() {
            return Err("there is no peer to compare with".into());
        }
        Ok(self.beside(peers))
    }

    pub fn beside_all_allocators(&mut self) -> Result<Field> {
        self.beside_allocators(&PEERS.iter().map(|peer| peer.name).collect::<Vec<_>>())
    }

    pub fn beside_boehm(&self) -> Field {
        self.beside(vec![Contestant::boehm()])
    }

    fn beside(&self, peers: Vec<Contestant>) -> Field {
        let control = self.options.control.then(|| peers[0].control());
        Field(self.subjects.iter().cloned().chain(peers).chain(control).collect())
    }

    /// Notes what has to be installed, and lets the run go on without it.
    pub fn unless_missing<T>(&mut self, found: Result<T>) -> Option<T> {
        let note = |error: &_| {
            if self.missing.insert(format!("{error}")) {
                eprintln!("hunkgc-bench: {error}");
            }
        };
        found.inspect_err(note).ok()
    }

    pub fn wants(&mut self, workload: &str) -> bool {
        self.offered.insert(workload.into());
        self.options.only.is_empty() || self.options.only.iter().any(|name| name == workload)
    }

    /// The usual plan; `--alone` overrides the schedule.
    pub fn plan(&self, schedule: Schedule) -> Plan<'static> {
        let schedule = if self.options.alone { Schedule::InTurn } else { schedule };
        Plan { schedule, rounds: self.options.rounds, core: self.core, expected: None }
    }

    /// The samples of each job, or nothing if one failed. The run goes on, and fails at its end.
    pub fn measure(&mut self, workload: &str, jobs: &[Job], plan: &Plan) -> Option<Vec<Samples>> {
        show_progress(workload);
        let samples = measure(jobs, plan);
        show_progress("");
        let note = |error: &_| {
            eprintln!("hunkgc-bench: {workload}: {error}");
            self.failed.push(workload.into());
        };
        samples.inspect_err(note).ok()
    }

    pub fn judge(&mut self, library: &str, what: impl Into<String>, measured: f64, bound: Bound) {
        self.targets.push(Target { library: library.into(), what: what.into(), measured, bound });
    }

    pub fn finish(self) -> Result<()> {
        target::print(&self.targets);
        if !(self.options.only.is_empty() && self.missing.is_empty() && self.failed.is_empty()) {
            println!("Not everything ran: means and targets cover only what the tables show.");
        }
        self.missing.iter().for_each(|note| println!("- {note}"));
        if let Some(svg) = self.chart.draw() {
            std::fs::write(paths::CHART, svg)?;
            println!("The chart is in `{}`.", paths::CHART);
        }
        if let Some(unknown) = self.options.only.iter().find(|&name| !self.offered.contains(name)) {
            let offered = Vec::from_iter(self.offered.iter().cloned()).join(", ");
            return Err(format!("'{unknown}' is no workload of these suites; choose from {offered}").into());
        }
        if self.failed.is_empty() { Ok(()) } else { Err(format!("failed: {}", self.failed.join(", ")).into()) }
    }
}

fn show_progress(workload: &str) {
    if std::io::stderr().is_terminal() {
        eprint!("\x1b[K{workload}\r");
    }
}

fn processor() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find(|line| line.starts_with("model name")).and_then(|line| line.split_once(':'));
    model.map_or("Unknown processor", |(_, name)| name.trim()).into()
}
