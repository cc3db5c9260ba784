//! A threaded Rust program, built with each allocator's crate. hunkgc's is that of this checkout, whatever `--library` says.

use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, MEMORY, TIME};
use crate::contestant::{Contestant, Field, Role};
use crate::job::Job;
use crate::measure::{PEAK_MIB, Schedule};
use crate::paths;
use crate::target::Bound::AtMost;

const WORKLOAD: &str = "index";

pub fn run(bench: &mut Bench) -> Result<()> {
    let mut field = vec![Contestant::built_in("hunkgc", Role::Subject)];
    field.extend(["mimalloc", "jemalloc", "glibc"].map(|name| Contestant::built_in(name, Role::Peer)));
    field.extend(bench.options.control.then(|| field[1].control()));
    let field = Field(field);
    let jobs = field.jobs(|contestant| {
        let allocator = if contestant.role == Role::Control { field.baseline().1 } else { &contestant.name };
        contestant.runs(Job::new(format!("{}/{allocator}", paths::RUST_PROGRAMS)))
    });
    let plan = bench.plan(Schedule::InTurn);
    let Some(samples) = bench.wants(WORKLOAD).then(|| bench.measure(WORKLOAD, &jobs, &plan)).flatten() else {
        return Ok(());
    };
    let (mut time, mut memory) = (Comparison::new(&field, TIME), Comparison::new(&field, MEMORY));
    for comparison in [&mut time, &mut memory] {
        comparison.add(WORKLOAD, &samples);
        comparison.print("rust");
    }
    bench.judge("hunkgc", "rust: time / mimalloc's", time.mean(0), AtMost(1.0));
    bench.judge("hunkgc", "rust: peak memory / jemalloc's", samples[0].ratio_to(&samples[2], PEAK_MIB), AtMost(1.0));
    Ok(())
}
