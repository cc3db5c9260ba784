//! One run of the harness: what the suites draw on, and what they leave for the summary.

use std::collections::BTreeSet;
use std::io::IsTerminal;

use crate::chart::Chart;
use crate::comparison::Comparison;
use crate::contestant::{Contestant, Field, PEERS, Role};
use crate::job::Job;
use crate::measure::{Plan, Samples, Schedule, measure};
use crate::memory_chart::MemoryChart;
use crate::options::{Options, USUAL_ROUNDS};
use crate::regressions::Regressions;
use crate::target::{self, Bound, Target};
use crate::{Result, os, paths};

pub struct Bench {
    pub options: Options,
    pub subjects: Vec<Contestant>,
    pub chart: Chart,
    pub memory_chart: MemoryChart,
    pub regressions: Regressions,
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
        let rounds = options.rounds.unwrap_or(USUAL_ROUNDS);
        println!("{}, {} cores; medians of {rounds} rounds unless a table says otherwise.", processor(), cores.len());
        let mut subjects = Vec::new();
        for (index, library) in options.libraries.iter().enumerate() {
            let name = if options.libraries.len() == 1 { "hunkgc".into() } else { format!("hunkgc {}", index + 1) };
            println!("{name} is `{library}`.");
            subjects.push(Contestant::subject(name, library)?);
        }
        println!();
        let (chart, memory_chart, regressions, targets, offered, missing, failed) = Default::default();
        Ok(Self { options, subjects, chart, memory_chart, regressions, core, targets, offered, missing, failed })
    }

    /// The subjects beside the allocators that `--peers` names, or else the suite's `usual` ones. The first
    /// usual one to take part is the baseline.
    pub fn beside_allocators(&mut self, usual: &[&str]) -> Result<Field> {
        let names = self.options.peers.clone().unwrap_or_else(|| usual.iter().map(|&name| name.into()).collect());
        let mut chosen = Vec::from_iter(PEERS.iter().filter(|peer| names.iter().any(|name| name == peer.name)));
        chosen.sort_by_key(|peer| usual.iter().position(|&name| name == peer.name).unwrap_or(usual.len()));
        let peers: Vec<_> = chosen.into_iter().filter_map(|peer| self.unless_missing(Contestant::peer(peer))).collect();
        if peers.is_empty() {
            return Err("there is no peer to compare with".into());
        }
        Ok(self.beside(peers))
    }

    /// Each allocator once, as it comes.
    pub fn beside_all_allocators(&mut self) -> Result<Field> {
        self.beside_allocators(&Vec::from_iter(
            PEERS.iter().filter(|peer| peer.setting.is_none()).map(|peer| peer.name),
        ))
    }

    pub fn beside_boehm(&self) -> Field {
        self.beside_built_in("Boehm")
    }

    pub fn beside_built_in(&self, name: &str) -> Field {
        self.beside(vec![Contestant::built_in(name, Role::Peer)])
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
        Plan { schedule, rounds: self.options.rounds.unwrap_or(USUAL_ROUNDS), core: self.core, expected: None }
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
        self.targets.push(Target { library: library.into(), what: what.into(), worst: None, measured, bound });
    }

    /// Judges the highest of these ratios, and of those that an earlier suite gave under the same `what`.
    pub fn judge_worst<'a>(
        &mut self,
        library: &str,
        what: &str,
        ratios: impl Iterator<Item = (&'a str, f64)>,
        most: f64,
    ) {
        for (workload, measured) in ratios {
            let (library, what, worst) = (library.into(), what.into(), Some(workload.into()));
            target::keep_worst(
                &mut self.targets,
                Target { library, what, worst, measured, bound: Bound::AtMost(most) },
            );
        }
    }

    /// Leaves one row for the summary of two builds. `cost` gives a column's ratio to the contestant that the control
    /// repeats; without a control there is no telling a loss from noise.
    pub fn compare_builds(&mut self, row: &str, field: &Field, cost: impl Fn(usize) -> f64) {
        let Some((control, _)) = field.in_role(Role::Control).next() else { return };
        for (role, suffix) in [(Role::Subject, ""), (Role::Background, ", background=1")] {
            for (column, _) in field.in_role(role) {
                self.regressions.note(format!("{row}{suffix}"), cost(column), cost(control));
            }
        }
    }

    pub fn compare_builds_on(&mut self, suite: &str, comparison: &Comparison) {
        for (workload, ratios) in comparison.rows() {
            let row = format!("{suite}: {}, {workload}", comparison.quantity.title);
            self.compare_builds(&row, &comparison.field, |column| ratios[column]);
        }
    }

    pub fn finish(self) -> Result<()> {
        target::print(&self.targets);
        if !(self.options.only.is_empty() && self.missing.is_empty() && self.failed.is_empty()) {
            println!("Not everything ran: means and targets cover only what the tables show.");
        }
        self.missing.iter().for_each(|note| println!("- {note}"));
        for (path, svg) in [(paths::CHART, self.chart.draw()), (paths::MEMORY_CHART, self.memory_chart.draw())] {
            let Some(svg) = svg else { continue };
            std::fs::write(path, svg)?;
            println!("A chart is in `{path}`.");
        }
        if self.subjects.len() == 2 {
            println!();
            self.regressions.print();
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
