//! The compiled allocation workloads on musl, beside mimalloc and musl's own allocator. hunkgc's build is that of this
//! checkout, whatever `--library` says.

use super::malloc::{self, OUTSIDE_THE_MEANS};
use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, MEMORY, TIME};
use crate::contestant::{Contestant, Field, Role};
use crate::job::Job;
use crate::measure::Plan;
use crate::paths::{self, Flavour};
use crate::target::Bound::Under;

fn field(bench: &Bench) -> Result<Field> {
    let mut field = vec![
        Contestant::on_musl("hunkgc", Role::Subject, paths::MUSL_LIBRARY)?,
        Contestant::on_musl("mimalloc", Role::Peer, paths::MUSL_MIMALLOC)?,
        Contestant::built_in("musl", Role::Peer),
    ];
    field.extend(bench.options.control.then(|| field[1].control()));
    Ok(Field(field))
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let field = field(bench)?;
    let (mut time, mut memory) = (Comparison::new(&field, TIME), Comparison::new(&field, MEMORY));
    for (name, schedule, job) in malloc::workloads() {
        // The interpreters are the system's, and need its C library.
        let Some(job) = job.ok().and_then(for_musl).filter(|_| bench.wants(name)) else { continue };
        let plan = Plan { expected: malloc::expected(name), ..bench.plan(schedule) };
        if let Some(samples) = bench.measure(name, &field.jobs(|contestant| contestant.runs(job.clone())), &plan) {
            time.add(name, &samples);
            memory.add(name, &samples);
        }
    }
    if !time.is_empty() {
        time.print("musl");
        memory.print("musl");
    }
    for comparison in [time, memory].map(|all| all.without(&OUTSIDE_THE_MEANS)).iter().filter(|it| !it.is_empty()) {
        let what = format!("musl: mean of {}, {} / mimalloc's", comparison.rows().count(), comparison.quantity.title);
        bench.judge("hunkgc", what, comparison.mean(0), Under(1.0));
    }
    Ok(())
}

/// The same job with the program that was built for musl, if it is a compiled workload.
fn for_musl(job: Job) -> Option<Job> {
    let name = job.program.strip_prefix(paths::program(Flavour::Plain, "")).ok()?.to_str()?;
    Some(Job { program: paths::program(Flavour::Musl, name), ..job })
}
