//! Large heaps with `pause=2ms`, beside Boehm's collector and beside stopping the world.

use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, MEMORY, Quantity};
use crate::contestant::{Contestant, Field, Role};
use crate::job::{Job, options_with};
use crate::measure::Schedule::InTurn;
use crate::paths::{self, installed};
use crate::table::{Table, amount, ratio};
use crate::target::Bound::AtMost;

/// The means are of these. The others have a table of their own.
const WORKLOADS: [&str; 4] = ["old_heap", "window", "splay", "mutate"];
const OTHERS: [&str; 3] = ["workers", "manual", "guile-large"];
const STALL: Quantity = Quantity { title: "longest stall", figure: "stall_max_ms", unit: "ms", scale: 1.0 };
const PROCESSOR: Quantity = Quantity { title: "processor time", figure: "steady_cpu_s", unit: "s", scale: 1.0 };
const WALL: Quantity = Quantity { title: "time", figure: "steady_s", unit: "s", scale: 1.0 };
/// These end the names of contestants that collect in slices.
const SLICED: &str = ", pause=2ms";
const BARRIER: &str = ", barrier";

pub fn run(bench: &mut Bench) -> Result<()> {
    let with_barrier = field(bench, &[SLICED, BARRIER, ""]);
    let [stall, processor, memory] = compare(bench, "pauses", &with_barrier, &WORKLOADS, 1)?;
    let builds = bench.subjects.len();
    for (column, library) in with_barrier.in_role(Role::Subject).take(builds).filter(|_| !stall.is_empty()) {
        for (comparison, most) in [(&stall, 0.02), (&processor, 1.1), (&memory, 1.1)] {
            let what = format!("pauses: mean {} / Boehm's", comparison.quantity.title);
            bench.judge(library, what, comparison.mean(column), AtMost(most));
        }
        let to_one_stop = |comparison: &Comparison, own| {
            Some(comparison.ratio("old_heap", own)? / comparison.ratio("old_heap", column + 2 * builds)?)
        };
        if let Some((memory, time)) = to_one_stop(&memory, column).zip(to_one_stop(&processor, column + builds)) {
            bench.judge(library, "pauses: old_heap's memory / that with one stop", memory, AtMost(0.65));
            bench.judge(library, "pauses: old_heap's time with the barrier / that with one stop", time, AtMost(0.8));
        }
    }
    let plain = field(bench, &[SLICED, ""]);
    compare(bench, "pauses, other programs", &plain, &OTHERS, 1)?;
    if bench.wants("marking-thread") {
        compare(bench, "pauses, with a marking thread", &plain, &WORKLOADS, 2)?;
    }
    if bench.wants("barrier-sizes") {
        compare_sizes(bench);
    }
    Ok(())
}

/// Boehm, after each subject under each of these names.
fn field(bench: &Bench, suffixes: &[&str]) -> Field {
    let renamed = |suffix| bench.subjects.iter().map(move |it| Contestant::renamed(it, format!("{}{suffix}", it.name)));
    let peers = bench.beside_boehm().0.into_iter().filter(|contestant| contestant.role != Role::Subject);
    Field(suffixes.iter().flat_map(renamed).chain(peers).collect())
}

fn job(contestant: &Contestant, name: &str, markers: usize) -> Result<Job> {
    let has_barrier = contestant.name.ends_with(BARRIER);
    let job = match name {
        "guile-large" => {
            let guile = Job::new(installed("guile", "guile-3.0")?);
            contestant.serves_libgc(guile.args(["--no-auto-compile", &paths::source("pauses/guile.scm")]))?
        }
        _ => contestant.collects(&format!("pauses/{name}{}", if has_barrier { "-barrier" } else { "" })),
    };
    let pause = if has_barrier || contestant.name.ends_with(SLICED) { "2ms" } else { "off" };
    // A thread's own clock leaves out the time that the machine gives to others, but also the time that it waits.
    let clock = if markers == 1 && name != "workers" { "cpu" } else { "wall" };
    let options = options_with(&format!("markers={markers} pause={pause}"));
    Ok(job.markers(markers).env("HUNKGC_OPTIONS", &options).env("STALL_CLOCK", clock))
}

/// Prints and returns the longest stall, the processor time and the memory.
fn compare(bench: &mut Bench, title: &str, field: &Field, names: &[&str], markers: usize) -> Result<[Comparison; 3]> {
    let [stall, processor, memory, wall] = [STALL, PROCESSOR, MEMORY, WALL].map(|it| Comparison::new(field, it));
    let (mut comparisons, headings) = ([stall, processor, memory, wall], ["Workload"].into_iter().chain(field.names()));
    let mut shares = Table::new(format!("{title}: the program's share of its worst 10 ms"), headings);
    for &name in names {
        let jobs = field.0.iter().map(|contestant| job(contestant, name, markers)).collect::<Result<Vec<_>>>();
        if (markers > 1 || bench.wants(name))
            && let Some(jobs) = bench.unless_missing(jobs)
            && let Some(samples) = bench.measure(name, &jobs, &bench.plan(InTurn))
        {
            comparisons.iter_mut().for_each(|comparison| comparison.add(name, &samples));
            if names == WORKLOADS {
                shares.row(name, samples.iter().map(|samples| ratio(1.0 - samples.median("stall_share"))));
            }
        }
    }
    let [stall, processor, memory, wall] = comparisons;
    if !stall.is_empty() {
        let shown = [&stall, &processor, &memory].into_iter().chain((markers > 1).then_some(&wall));
        shown.for_each(|comparison| comparison.print(title));
        if names == WORKLOADS {
            shares.print();
        }
    }
    Ok([stall, processor, memory])
}

/// With the barrier, no stop should grow with the heap.
fn compare_sizes(bench: &mut Bench) {
    let mut table =
        Table::new("pauses: old_heap's longest stop with the barrier", ["Library", "256 MiB", "2 GiB", "Ratio"]);
    for contestant in field(bench, &[BARRIER]).0.iter().filter(|contestant| contestant.role == Role::Subject) {
        let Some(job) = bench.unless_missing(job(contestant, "old_heap", 1)) else { continue };
        // Each size has an output of its own, so they cannot be measured together.
        let longest_stop = |mib| {
            let samples = bench.measure("barrier-sizes", &[job.clone().args([mib])], &bench.plan(InTurn))?;
            Some(samples[0].median("stop_max_ms"))
        };
        let [Some(small), Some(large)] = [256, 2048].map(longest_stop) else { continue };
        let growth = large / small;
        table.row(&contestant.name, [format!("{} ms", amount(small)), format!("{} ms", amount(large)), ratio(growth)]);
        bench.judge(&contestant.name, "pauses: longest stop at 2 GiB / at 256 MiB", growth, AtMost(1.5));
    }
    table.print();
}
