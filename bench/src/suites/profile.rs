//! What a heap profile at the default rate costs real programs, beside jemalloc's profiler and heaptrack.

use super::leaks::{SCRIPTS, under_tool};
use super::malloc::{expected, workloads};
use crate::Result;
use crate::bench::Bench;
use crate::contestant::{Contestant, JEMALLOC};
use crate::job::{Job, options_with};
use crate::measure::Schedule::Together;
use crate::measure::{PEAK_MIB, Plan, SECONDS};
use crate::paths;
use crate::stats::geometric_mean;
use crate::table::{Table, amount, ratio};

pub fn run(bench: &mut Bench) -> Result<()> {
    let folder = paths::scratch("profiles");
    std::fs::create_dir(&folder)?;
    let jemalloc = bench.unless_missing(Contestant::peer(&JEMALLOC));
    bench.subjects.clone().iter().for_each(|subject| overhead(bench, subject, jemalloc.as_ref(), &folder));
    Ok(std::fs::remove_dir_all(folder)?)
}

/// Each profiler is held against the allocator that it runs on.
fn overhead(bench: &mut Bench, subject: &Contestant, jemalloc: Option<&Contestant>, folder: &str) {
    let headings = ["Workload", "Without", "control", "`profile`", "jemalloc's `prof`", "heaptrack"];
    let mut tables = [("time", SECONDS, "s", 1.03), ("peak memory", PEAK_MIB, "MiB", 1.05)].map(|measure| {
        let title = format!("profile: {} of {} and others, without a profiler = 1", measure.0, subject.name);
        (measure, Table::new(title, headings), Vec::new())
    });
    for (name, _, job) in workloads().into_iter().filter(|workload| SCRIPTS.contains(&workload.0)) {
        let Some(job) = bench.wants(name).then(|| bench.unless_missing(job)).flatten() else { continue };
        let (plain, option) = (subject.runs(job.clone()), options_with(&format!("profile={folder}/%p")));
        let mut jobs = vec![plain.clone(), plain.clone(), plain.env("HUNKGC_OPTIONS", &option)];
        if let Some(plain) = jemalloc.map(|jemalloc| jemalloc.runs(job.clone())) {
            let setting = format!("prof:true,prof_accum:true,prof_final:true,abort_conf:true,prof_prefix:{folder}/je");
            jobs.extend([plain.clone(), plain.env("MALLOC_CONF", &setting)]);
        }
        let plan = Plan { expected: expected(name), ..bench.plan(Together) };
        let Some(samples) = bench.measure(name, &jobs, &plan) else { continue };
        let time = |column: usize| samples[column].ratio_to(&samples[0], SECONDS);
        bench.regressions.note(format!("profile: time, {name}"), time(2), time(1));
        let heaptrack = under_heaptrack(bench, &job, folder);
        for ((what, figure, unit, bound), table, rows) in &mut tables {
            let against = |column: usize, base: usize| Some(samples.get(column)?.ratio_to(&samples[base], figure));
            let ratios =
                [against(1, 0), against(2, 0), against(4, 3), heaptrack.map(|it| it[usize::from(*figure != SECONDS)])];
            let without = format!("{} {unit}", amount(samples[0].median(figure)));
            table.row(name, [without].into_iter().chain(ratios.map(cell)));
            let cost = samples[2].ratio_to(&samples[0], figure);
            bench.judge_worst(
                &subject.name,
                &format!("profile: worst {what} / that without"),
                [(name, cost)].into_iter(),
                *bound,
            );
            rows.push(ratios);
        }
    }
    for (_, mut table, rows) in tables.into_iter().filter(|table| !table.2.is_empty()) {
        let column = |column: usize| rows.iter().map(|row| row[column]).collect::<Option<Vec<_>>>();
        let means = [0, 1, 2, 3].map(|it| cell(column(it).map(|ratios| geometric_mean(ratios.into_iter()))));
        table.row("**geometric mean**", [String::new()].into_iter().chain(means));
        table.print();
    }
}

fn cell(measured: Option<f64>) -> String {
    measured.map_or("not run".into(), ratio)
}

/// Its time and peak memory against glibc's, from one run each. It is too slow for more.
fn under_heaptrack(bench: &mut Bench, job: &Job, folder: &str) -> Option<[f64; 2]> {
    let traced = under_tool("heaptrack", &["--output", &format!("{folder}/heaptrack")], job);
    let runs = bench.wants("heaptrack").then(|| traced.and_then(|it| Ok([it.run(None)?, job.run(None)?])))?;
    let [traced, plain] = bench.unless_missing(runs)?;
    Some([traced.cpu_seconds / plain.cpu_seconds, traced.peak_mib / plain.peak_mib])
}
