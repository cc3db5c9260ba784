//! Lua in a private heap, against the same Lua on another allocator's `malloc`.

use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, MEMORY, TIME};
use crate::contestant::Role;
use crate::job::Job;
use crate::measure::Schedule;
use crate::paths::{self, Flavour};
use crate::target::Bound::Under;

const SCRIPTS: [(&str, &str); 3] = [
    ("lua-objects", "malloc/objects.lua"),
    ("lua-strings", "embedding/strings.lua"),
    ("lua-tasks", "embedding/tasks.lua"),
];

pub fn run(bench: &mut Bench) -> Result<()> {
    let field = bench.beside_allocators(&["mimalloc"])?;
    let (mut time, mut memory) = (Comparison::new(&field, TIME), Comparison::new(&field, MEMORY));
    for (name, script) in SCRIPTS {
        if !bench.wants(name) {
            continue;
        }
        let jobs = field.jobs(|contestant| {
            let flavour = if contestant.role == Role::Subject { Flavour::Hunkgc } else { Flavour::Plain };
            contestant.runs(Job::new(paths::program(flavour, "embedding/lua"))).args([paths::source(script)])
        });
        if let Some(samples) = bench.measure(name, &jobs, &bench.plan(Schedule::Together)) {
            time.add(name, &samples);
            memory.add(name, &samples);
        }
    }
    time.print("embedding");
    memory.print("embedding");
    bench.compare_builds_on("embedding", &time);
    for (column, library) in field.subjects_against("mimalloc").filter(|_| !time.is_empty()) {
        bench.judge(
            library,
            "embedding: mean time of Lua in a private heap / on mimalloc",
            time.mean(column),
            Under(1.0),
        );
    }
    Ok(())
}
