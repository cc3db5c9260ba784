//! The resident memory of services and commands: at its peak, as a mean over time, and after the program has sat idle.
//!
//! The workloads measure themselves. Services keep a fixed pace and mostly sleep, so all contestants run side by side.

use std::path::PathBuf;

use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, MEMORY, Quantity};
use crate::contestant::{Field, Role};
use crate::job::Job;
use crate::measure::{Plan, Samples, Schedule};
use crate::paths::{self, Flavour, installed};
use crate::table::{Table, amount, ratio};
use crate::target::Bound::AtMost;
use crate::timeline::Followed;

const PEERS: [&str; 5] = ["glibc", "jemalloc", "jemalloc-bg", "mimalloc", "tcmalloc"];
const PEAK: Quantity = Quantity { title: "peak", figure: "peak_rss_mib", ..MEMORY };
const MEAN: Quantity = Quantity { title: "mean over time", figure: "mean_rss_mib", ..MEMORY };
const IDLE: Quantity = Quantity { title: "idle", figure: "idle_rss_mib", ..MEMORY };
const QUANTITIES: [Quantity; 3] = [PEAK, MEAN, IDLE];
/// A service that falls further behind its pace than this gives the allocators' timers noticeably more time.
const TOLERATED_LATE_SECONDS: f64 = 2.0;
const WORKLOADS: [(&str, Kind); 11] = [
    ("lru", Kind::Redis),
    ("delete", Kind::Redis),
    ("ruby", Kind::Service),
    ("python", Kind::Service),
    ("burst", Kind::Service),
    ("survivors", Kind::Service),
    ("threads", Kind::Service),
    ("prefork", Kind::Service),
    ("sqlite", Kind::Batch),
    ("compiler", Kind::Batch),
    ("cli", Kind::Commands),
];
const CHARTED: [(&str, &str); 4] = [
    ("lru", "Redis, as its values grow"),
    ("ruby", "Ruby, with 8 threads"),
    ("survivors", "A burst, of which 1% survives"),
    ("threads", "200 threads that mostly sleep"),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It works at a fixed pace, and then sits idle.
    Service,
    /// A service too, but started and measured by its client.
    Redis,
    /// It runs flat out under `watch`, and is never idle.
    Batch,
    /// Several such, too brief to have a mean. The figure is the geometric mean of their peaks.
    Commands,
}

impl Kind {
    fn quantities(self) -> &'static [Quantity] {
        match self {
            Self::Service | Self::Redis => &QUANTITIES,
            Self::Batch => &QUANTITIES[..2],
            Self::Commands => &QUANTITIES[..1],
        }
    }
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let field = bench.beside_allocators(&PEERS)?.with_background();
    let mut comparisons = QUANTITIES.map(|quantity| Comparison::new(&field, quantity));
    // Memory varies far less than time, and one round takes minutes.
    let plan = Plan { rounds: bench.options.rounds.unwrap_or(1), ..bench.plan(Schedule::SideBySide) };
    let rounds = if plan.rounds == 1 { ", in one round" } else { "" };
    let title = format!("footprint: peak/mean/idle MiB{rounds}");
    let mut table = Table::new(title, std::iter::once("Workload").chain(field.names()));
    let mut late = Vec::new();
    for (name, kind) in WORKLOADS {
        let Some(samples) = bench.wants(name).then(|| measure(bench, &field, name, kind, &plan)).flatten() else {
            continue;
        };
        let cell = |samples: &Samples| slashed(kind.quantities().iter().map(|it| amount(samples.median(it.figure))));
        table.row(name, samples.iter().map(cell));
        comparisons[..kind.quantities().len()].iter_mut().for_each(|comparison| comparison.add(name, &samples));
        if let Some((_, title)) = CHARTED.iter().find(|charted| charted.0 == name) {
            bench.memory_chart.add(title, &field, &samples);
        }
        let is_paced = matches!(kind, Kind::Service | Kind::Redis);
        if is_paced && samples.iter().any(|samples| samples.median("late_s") > TOLERATED_LATE_SECONDS) {
            late.push(name);
        }
    }
    if comparisons[0].is_empty() {
        return Ok(());
    }
    summarise(&mut table, &comparisons);
    table.print();
    if !late.is_empty() {
        println!("The machine did not keep the pace of {}: run it idle, or with --alone.\n", late.join(", "));
    }
    comparisons.iter().for_each(|comparison| bench.compare_builds_on("footprint", comparison));
    judge(bench, &comparisons);
    Ok(())
}

fn measure(bench: &mut Bench, field: &Field, name: &str, kind: Kind, plan: &Plan) -> Option<Vec<Samples>> {
    let followed = if kind == Kind::Redis { Followed::ItsChild } else { Followed::Program };
    let followed = CHARTED.iter().any(|charted| charted.0 == name).then_some(followed);
    let mut parts = Vec::new();
    for job in bench.unless_missing(jobs(name))? {
        let job = Job { followed, ..job };
        let jobs = field.jobs(|contestant| match kind {
            Kind::Service => contestant.runs(job.clone()),
            _ => contestant.preloads_through("FOOTPRINT_PRELOAD", job.clone()),
        });
        parts.push(bench.measure(name, &jobs, plan)?);
    }
    if kind != Kind::Commands {
        return parts.pop();
    }
    let mean = |column| Samples::geometric_mean(&Vec::from_iter(parts.iter().map(|it| &it[column])), PEAK.figure);
    Some((0..field.0.len()).map(mean).collect())
}

fn jobs(name: &str) -> Result<Vec<Job>> {
    let built = |name: &str| paths::program(Flavour::Plain, &format!("footprint/{name}"));
    let source = |name: &str| paths::source(&format!("footprint/{name}"));
    let watched = |program: PathBuf| Job::new(built("watch")).args([program.display()]);
    let python = || installed("python3", "python3");
    // Without -B, Python would write its caches among the sources.
    let script = |name: &str| python().map(|python| Job::new(python).args(["-B", &source(name)]));
    let text = &built("compiled.ii").display().to_string();
    let job = match name {
        "lru" | "delete" => {
            script("redis_cache.py")?.args([installed("redis-server", "redis-server")?.display()]).args([name])
        }
        "ruby" => Job::new(installed("ruby", "ruby")?).args([source("requests.rb")]),
        "python" => script("requests.py")?,
        "burst" => Job::new(built("burst")).args([0]),
        "survivors" => Job::new(built("burst")).args([10]),
        "threads" => Job::new(built("idle_threads")),
        "prefork" => Job::new(built("prefork")),
        "sqlite" => {
            Job { input: Some(source("orders.sql")), ..watched(installed("sqlite3", "sqlite3")?).args([":memory:"]) }
        }
        "compiler" => {
            let compiler = Job::new(installed("g++", "g++")?).args(["-print-prog-name=cc1plus"]).run(None)?.output;
            watched(compiler.trim_end().into()).args(["-quiet", "-O2", "-fpreprocessed", text, "-o", "-"])
        }
        _ => {
            let commands: [(&str, &str, &[&str]); 7] = [
                ("ls", "coreutils", &["-l", "/usr/share/common-licenses"]),
                ("sort", "coreutils", &[text]),
                ("grep", "grep", &["-c", "-E", "std::[a-z_]+<", text]),
                ("bash", "bash", &["-c", "for i in {1..3000}; do a[i]=x$i; done; echo ${#a[@]}"]),
                ("perl", "perl", &["-ne", "$n{$_}++ for split; END { print scalar keys %n }", text]),
                ("awk", "mawk", &["{ n[$0]++ } END { for (k in n) c++; print c }", text]),
                ("python3", "python3", &["-c", "import json, argparse; print(json.dumps([1]))"]),
            ];
            let job = |&(program, package, arguments): &(_, _, &[&str])| {
                Ok(watched(installed(program, package)?).args(arguments))
            };
            return commands.iter().map(job).collect();
        }
    };
    Ok(vec![job])
}

fn slashed(figures: impl Iterator<Item = String>) -> String {
    Vec::from_iter(figures).join("/")
}

fn summarise(table: &mut Table, comparisons: &[Comparison; 3]) {
    let peak = &comparisons[0];
    let (columns, baseline) = (0..peak.field.0.len(), peak.field.baseline().1);
    let means = |column| slashed(comparisons.iter().filter(|it| !it.is_empty()).map(|it| ratio(it.mean(column))));
    table.row(format!("**geometric mean**, {baseline} = 1"), columns.clone().map(means));
    let worst = |column| ratio(peak.column(column).map(|(_, ratio)| ratio).fold(0.0, f64::max));
    table.row(format!("**worst peak**, {baseline} = 1"), columns.map(worst));
}

fn judge(bench: &mut Bench, [peak, mean, idle]: &[Comparison; 3]) {
    let field = &peak.field;
    for (column, library) in field.subjects_against("glibc") {
        for (comparison, bound) in [(peak, 1.0), (mean, 0.95), (idle, 0.70)].iter().filter(|it| !it.0.is_empty()) {
            let what = format!("footprint: {} / glibc's", comparison.quantity.title);
            bench.judge(library, what, comparison.mean(column), AtMost(*bound));
        }
        bench.judge_worst(library, "footprint: worst peak / glibc's", peak.column(column), 1.35);
        if let Some(ratio) = peak.ratio("lru", column) {
            bench.judge(library, "footprint: lru's peak / glibc's", ratio, AtMost(0.95));
        }
    }
    for (column, library) in field.in_role(Role::Background) {
        if field.baseline().1 == "glibc" && !idle.is_empty() {
            bench.judge(library, "footprint: idle / glibc's", idle.mean(column), AtMost(0.50));
        }
    }
}
