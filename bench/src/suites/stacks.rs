//! Garbage made beside stacks that are dear to find or to scan, against the same garbage on a plain stack.
//!
//! Boehm takes no part, since it cannot collect on a coroutine that it was not told of. The control is the first build.

use crate::Result;
use crate::bench::Bench;
use crate::contestant::{Field, Role};
use crate::job::Job;
use crate::measure::Schedule;
use crate::paths::{self, Flavour};
use crate::table::{Table, amount, ratio};
use crate::target::Bound::AtMost;

const STACKS: [&str; 3] = ["deep", "arena", "mappings"];

pub fn run(bench: &mut Bench) -> Result<()> {
    let control = bench.options.control.then(|| bench.subjects[0].control());
    let field = Field(bench.subjects.iter().cloned().chain(control).collect());
    let headings = ["Stack", "Library", "Plain, ms", "There, ms", "Ratio", "Collections", "One collection, ms"];
    let mut table = Table::new("stacks: CPU time for 64 MiB of garbage", headings);
    for name in STACKS {
        if !bench.wants(name) {
            continue;
        }
        let job = Job::new(paths::program(Flavour::Hunkgc, "stacks/costly")).args([name]);
        let jobs = field.jobs(|contestant| contestant.runs(job.clone()));
        let Some(samples) = bench.measure(name, &jobs, &bench.plan(Schedule::InTurn)) else { continue };
        for (contestant, samples) in field.0.iter().zip(&samples) {
            let [plain, there, count, one] =
                ["plain_ms", "garbage_ms", "collections", "collect_ms"].map(|figure| samples.median(figure));
            let library = contestant.name.clone();
            table.row(
                name,
                [library, amount(plain), amount(there), ratio(there / plain), count.to_string(), amount(one)],
            );
            if contestant.role == Role::Subject {
                let what = format!("stacks: ms for {name} (5 x plain + 4 collections)");
                bench.judge(&contestant.name, what, there, AtMost(5.0 * plain + 4.0 * one));
            }
        }
        let cost = |column: usize| samples[column].ratio_to(&samples[0], "garbage_ms");
        bench.compare_builds(&format!("stacks: time, {name}"), &field, cost);
    }
    table.print();
    Ok(())
}
