//! Finalizers and weak references beside Boehm's: through `hunkgc.h`, and through `libgc.so.1`.

use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, MEMORY, Quantity, TIME};
use crate::contestant::Contestant;
use crate::job::Job;
use crate::measure::Schedule::Together;
use crate::paths::{self, Flavour};
use crate::target::Bound::AtMost;

const PROGRAM: &str = "finalizers/attached";
const WORKLOADS: [&str; 4] = ["finalizers-short", "finalizers-million", "weak-short", "weak-million"];
const COLLECTION: Quantity = Quantity { title: "one collection", figure: "collect_ms", unit: "ms", scale: 1.0 };

pub fn run(bench: &mut Bench) -> Result<()> {
    compare(bench, "finalizers", |contestant| Ok(contestant.collects(PROGRAM)))?;
    compare(bench, "finalizers, libgc", |contestant| {
        contestant.serves_libgc(Job::new(paths::program(Flavour::Boehm, PROGRAM)).markers(1))
    })
}

fn compare(bench: &mut Bench, title: &str, job_for: impl Fn(&Contestant) -> Result<Job>) -> Result<()> {
    let field = bench.beside_boehm();
    let mut tables = [TIME, MEMORY, COLLECTION].map(|quantity| Comparison::new(&field, quantity));
    for name in WORKLOADS {
        if !bench.wants(name) {
            continue;
        }
        let jobs = field.0.iter().map(|contestant| Ok(job_for(contestant)?.args(name.split('-'))));
        let Some(samples) = bench.measure(name, &jobs.collect::<Result<Vec<_>>>()?, &bench.plan(Together)) else {
            continue;
        };
        tables.iter_mut().for_each(|table| table.add(name, &samples));
    }
    let [time, memory, _] = &tables;
    if time.is_empty() {
        return Ok(());
    }
    tables.iter().for_each(|table| table.print(title));
    bench.compare_builds_on(title, time);
    for (column, library) in field.subjects_against("Boehm") {
        for (name, ratio) in time.column(column) {
            bench.judge(library, format!("{title}: {name}'s time / Boehm's"), ratio, AtMost(1.0));
        }
        for (name, ratio) in memory.column(column).filter(|(name, _)| name.ends_with("million")) {
            bench.judge(library, format!("{title}: {name}'s peak memory / Boehm's"), ratio, AtMost(1.5));
        }
    }
    Ok(())
}
