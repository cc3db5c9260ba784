//! The collector beside Boehm's, with one marker each, and what a second marker adds.

use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, MEMORY, Quantity, TIME};
use crate::contestant::{Field, Role};
use crate::measure::Schedule::{self, InTurn, Together};
use crate::table::{Table, amount, ratio};
use crate::target::Bound::{AtLeast, AtMost};

const WORKLOADS: [(&str, Schedule); 6] = [
    ("trees", Together),
    ("lisp", Together),
    ("strings", Together),
    ("graph", Together),
    ("list", Together),
    ("threads", InTurn),
];
const PAUSE: Quantity = Quantity { title: "longest pause", figure: "pause_max_ms", unit: "ms", scale: 1.0 };

pub fn run(bench: &mut Bench) -> Result<()> {
    let field = bench.beside_boehm();
    compare_workloads(bench, &field);
    compare_inline(bench, &field);
    if bench.wants("markers") {
        compare_markers(bench, &field);
    }
    Ok(())
}

fn compare_workloads(bench: &mut Bench, field: &Field) {
    let [mut time, mut memory, mut pause] = [TIME, MEMORY, PAUSE].map(|quantity| Comparison::new(field, quantity));
    for (name, schedule) in WORKLOADS {
        if !bench.wants(name) {
            continue;
        }
        let jobs = field.jobs(|contestant| contestant.collects(&format!("collector/{name}")));
        let plan = bench.plan(schedule);
        let Some(samples) = bench.measure(name, &jobs, &plan) else { continue };
        time.add(name, &samples);
        memory.add(name, &samples);
        // A pause is wall time, which means nothing on a shared core.
        let alone =
            if plan.schedule == InTurn { Some(samples) } else { bench.measure(name, &jobs, &bench.plan(InTurn)) };
        if let Some(samples) = alone {
            pause.add(name, &samples);
        }
    }
    if time.is_empty() {
        return;
    }
    [&time, &memory, &pause].iter().for_each(|comparison| comparison.print("collector"));
    [&time, &pause].iter().for_each(|comparison| bench.compare_builds_on("collector", comparison));
    bench.chart.add("collector", &time, &memory);
    for (column, library) in field.in_role(Role::Subject) {
        bench.judge(library, "collector: mean speed / Boehm's", 1.0 / time.mean(column), AtLeast(2.3));
        bench.judge(library, "collector: mean peak memory / Boehm's", memory.mean(column), AtMost(1.0));
        bench.judge_worst(library, "collector: worst peak memory / Boehm's", memory.column(column), 1.3);
        bench.judge(library, "collector: mean longest pause / Boehm's", pause.mean(column), AtMost(0.6));
    }
}

fn compare_inline(bench: &mut Bench, field: &Field) {
    let mut time = Comparison::new(field, TIME);
    for (name, schedule) in WORKLOADS {
        let suffix = |role| if role == Role::Subject { "-inline" } else { "" };
        let jobs =
            field.jobs(|contestant| contestant.collects(&format!("collector/{name}{}", suffix(contestant.role))));
        if bench.wants(name)
            && let Some(samples) = bench.measure(name, &jobs, &bench.plan(schedule))
        {
            time.add(name, &samples);
        }
    }
    if !time.is_empty() {
        time.print("collector, with inline allocation");
        for (column, library) in field.in_role(Role::Subject) {
            bench.judge(library, "collector: mean speed, inline / Boehm's", 1.0 / time.mean(column), AtLeast(2.8));
        }
    }
}

fn compare_markers(bench: &mut Bench, field: &Field) {
    const FIGURE: &str = "collect_ms";
    let jobs = [1, 2].map(|count| field.jobs(|contestant| contestant.collects("collector/graph").markers(count)));
    let Some(samples) = bench.measure("markers", &jobs.concat(), &bench.plan(InTurn)) else { return };
    let (one, two) = samples.split_at(field.0.len());
    let speed = |column: usize| one[field.baseline().0].ratio_to(&one[column], FIGURE);
    let gain = |column: usize| one[column].ratio_to(&two[column], FIGURE);

    let headings = ["Collector", "1 marker, ms", "2 markers, ms", "Speed with 1, Boehm = 1", "Gain from the second"];
    let mut table = Table::new("collector: markers, on one collection of graph", headings);
    for (column, name) in field.names().enumerate() {
        let [one, two] = [one, two].map(|samples| amount(samples[column].median(FIGURE)));
        table.row(name, [one, two, ratio(speed(column)), ratio(gain(column))]);
    }
    table.print();
    for (row, samples) in [("collector: markers, one", one), ("collector: markers, two", two)] {
        bench.compare_builds(row, field, |column| samples[column].ratio_to(&samples[field.baseline().0], FIGURE));
    }
    for (column, library) in field.in_role(Role::Subject) {
        bench.judge(library, "collector: speed of one collection of graph / Boehm's", speed(column), AtLeast(5.0));
        bench.judge(library, "collector: gain from a second marker on graph", gain(column), AtLeast(1.6));
    }
}
