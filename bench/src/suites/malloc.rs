//! The allocation workloads that hunkgc is tuned on, beside every peer.

use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, MEMORY, TIME};
use crate::contestant::Role;
use crate::job::Job;
use crate::measure::Plan;
use crate::measure::Schedule::{self, InTurn, Together};
use crate::paths::{self, Flavour, installed};
use crate::target::Bound::{AtMost, Under};

const EXPECTED: &str = include_str!("../../workloads/malloc/expected.txt");
/// `phase` trades time for memory, and has targets of its own. The other two count only towards the worst time.
pub const OUTSIDE_THE_MEANS: [&str; 3] = ["phase", "batches", "pipeline"];

pub fn workloads() -> Vec<(&'static str, Schedule, Result<Job>)> {
    let compiled = |name| Job::new(paths::program(Flavour::Plain, &format!("malloc/{name}")));
    let plain = |name, schedule| (name, schedule, Ok(compiled(name)));
    let interpreter = |name| installed(name, name).map(Job::new);
    let script = |name| paths::source(&format!("malloc/{name}"));
    let python = |job: Job| job.args([script("objects.py")]).env("PYTHONMALLOC", "malloc").env("PYTHONHASHSEED", "0");
    let sqlite = |job: Job| Job { input: Some(script("queries.sql")), ..job.args([":memory:"]) };
    vec![
        plain("lifo", Together),
        ("churn-cached", Together, Ok(compiled("churn").args([800, 4000]))),
        plain("churn", Together),
        plain("trees", Together),
        plain("prodcons", InTurn),
        plain("handover", InTurn),
        plain("grow", Together),
        plain("large", Together),
        plain("phase", Together),
        plain("threads", InTurn),
        plain("batches", Together),
        plain("pipeline", InTurn),
        ("lua", Together, interpreter("lua5.4").map(|job| job.args([script("objects.lua")]))),
        ("python", Together, interpreter("python3").map(python)),
        ("sqlite", Together, interpreter("sqlite3").map(sqlite)),
        ("jq", Together, interpreter("jq").map(|job| job.args(["-nr", "-f", &script("records.jq")]))),
    ]
}

pub fn expected(workload: &str) -> Option<&'static str> {
    EXPECTED.lines().find_map(|line| line.strip_prefix(workload)?.strip_prefix(": "))
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let field = bench.beside_all_allocators()?;
    let (mut time, mut memory) = (Comparison::new(&field, TIME), Comparison::new(&field, MEMORY));
    for (name, schedule, job) in workloads() {
        if !bench.wants(name) {
            continue;
        }
        let Some(job) = bench.unless_missing(job) else { continue };
        let plan = Plan { expected: expected(name), ..bench.plan(schedule) };
        if let Some(samples) = bench.measure(name, &field.jobs(|contestant| contestant.runs(job.clone())), &plan) {
            time.add(name, &samples);
            memory.add(name, &samples);
        }
    }
    if !time.is_empty() {
        time.print("malloc");
        memory.print("malloc");
        bench.chart.add("malloc", &time, &memory);
        bench.compare_builds_on("malloc", &time);
        judge_means(bench, &time.without(&OUTSIDE_THE_MEANS), &memory.without(&OUTSIDE_THE_MEANS));
        judge_single_workloads(bench, &time, &memory);
        judge_worst_time(bench, &time.without(&["phase"]));
    }
    Ok(())
}

fn judge_means(bench: &mut Bench, time: &Comparison, memory: &Comparison) {
    let mean = format!("malloc: mean of {}", time.rows().count());
    for (column, library) in time.field.subjects_against("mimalloc").filter(|_| !time.is_empty()) {
        bench.judge(library, format!("{mean}, time / mimalloc's"), time.mean(column), AtMost(0.83));
        for (other, peer) in time.field.in_role(Role::Peer).skip(1) {
            bench.judge(library, format!("{mean}, time / {peer}'s"), time.mean(column) / time.mean(other), Under(1.0));
        }
        bench.judge(library, format!("{mean}, peak memory / mimalloc's"), memory.mean(column), AtMost(0.85));
    }
}

fn judge_single_workloads(bench: &mut Bench, time: &Comparison, memory: &Comparison) {
    for (column, library) in time.field.subjects_against("mimalloc") {
        for (name, bound) in [("lua", 0.80), ("python", 0.80), ("phase", 1.6)] {
            let Some(ratio) = time.ratio(name, column) else { continue };
            bench.judge(library, format!("malloc: {name}'s time / mimalloc's"), ratio, AtMost(bound));
        }
    }
    let glibc = memory.field.names().position(|name| name == "glibc");
    for (column, library) in memory.field.in_role(Role::Subject) {
        if let Some((own, glibc)) = memory.ratio("phase", column).zip(glibc.and_then(|it| memory.ratio("phase", it))) {
            bench.judge(library, "malloc: phase's peak memory / glibc's", own / glibc, AtMost(1.0));
        }
    }
}

/// This suite and `untuned` share the target.
pub fn judge_worst_time(bench: &mut Bench, time: &Comparison) {
    for (column, library) in time.field.subjects_against("mimalloc") {
        bench.judge_worst(library, "malloc and untuned: worst time / mimalloc's", time.column(column), 1.15);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_workload_has_an_expected_output() {
        assert!(workloads().iter().all(|(name, ..)| expected(name).is_some()));
        assert_eq!(workloads().len(), EXPECTED.lines().count());
    }
}
