//! Large heaps with `pause=2ms`, beside Boehm's collector and beside stopping the world.

use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, MEMORY, Quantity};
use crate::contestant::{Field, Role};
use crate::job::options_with;
use crate::measure::Schedule::InTurn;
use crate::target::Bound::AtMost;

const WORKLOADS: [&str; 4] = ["old_heap", "window", "splay", "mutate"];
const STALL: Quantity = Quantity { title: "longest stall", figure: "stall_max_ms", unit: "ms", scale: 1.0 };
const PROCESSOR: Quantity = Quantity { title: "processor time", figure: "steady_cpu_s", unit: "s", scale: 1.0 };
/// Ends the name of a contestant that collects in slices.
const SLICED: &str = ", pause=2ms";

pub fn run(bench: &mut Bench) -> Result<()> {
    let mut contestants = bench.beside_boehm().0;
    let mut sliced = bench.subjects.clone();
    sliced.iter_mut().for_each(|contestant| contestant.name += SLICED);
    contestants.splice(0..0, sliced);
    let field = Field(contestants);
    let mut comparisons = [STALL, PROCESSOR, MEMORY].map(|quantity| Comparison::new(&field, quantity));
    for name in WORKLOADS {
        let jobs = field.jobs(|contestant| {
            // The thread's own clock leaves out the time that the machine gives to others.
            let job = contestant.collects(&format!("pauses/{name}")).env("STALL_CLOCK", "cpu");
            let is_sliced = contestant.name.ends_with(SLICED);
            if is_sliced { job.env("HUNKGC_OPTIONS", &options_with("markers=1 pause=2ms")) } else { job }
        });
        if bench.wants(name)
            && let Some(samples) = bench.measure(name, &jobs, &bench.plan(InTurn))
        {
            comparisons.iter_mut().for_each(|comparison| comparison.add(name, &samples));
        }
    }
    let targets = [("longest stall", 0.02), ("processor time", 1.1), ("peak memory", 1.1)];
    for (comparison, (what, most)) in comparisons.iter().zip(targets).filter(|(it, _)| !it.is_empty()) {
        comparison.print("pauses");
        for (column, library) in field.in_role(Role::Subject).filter(|(_, name)| name.ends_with(SLICED)) {
            bench.judge(library, format!("pauses: mean {what} / Boehm's"), comparison.mean(column), AtMost(most));
        }
    }
    Ok(())
}
