//! What preloading costs a program that does nothing: from `fork` to the end of `/bin/true`.

use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, Quantity, TIME};
use crate::job::Job;
use crate::measure::{Plan, Schedule};
use crate::target::Bound::AtMost;

/// One start takes under a millisecond, so it needs many more rounds than other workloads.
const STARTS_PER_ROUND: usize = 200;

pub fn run(bench: &mut Bench) -> Result<()> {
    if !bench.wants("true") {
        return Ok(());
    }
    let field = bench.beside_all_allocators()?;
    let jobs = field.jobs(|contestant| contestant.runs(Job::new("/bin/true")));
    let usual = bench.plan(Schedule::InTurn);
    let plan = Plan { rounds: usual.rounds * STARTS_PER_ROUND, ..usual };
    let Some(samples) = bench.measure("true", &jobs, &plan) else { return Ok(()) };

    let mut time = Comparison::new(&field, Quantity { unit: "µs", scale: 1e6, ..TIME });
    time.add("true", &samples);
    time.print("startup");
    bench.compare_builds_on("startup", &time);
    for (column, library) in field.subjects_against("mimalloc") {
        bench.judge(library, "startup: time / mimalloc's", time.mean(column), AtMost(1.0));
    }
    Ok(())
}
