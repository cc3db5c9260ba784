//! Programs of other kinds. They show whether tuning carries over, for as long as nobody tunes on them.

use super::malloc::judge_worst_time;
use crate::bench::Bench;
use crate::comparison::{Comparison, MEMORY, TIME};
use crate::job::Job;
use crate::measure::Schedule;
use crate::paths::{self, Flavour, installed};
use crate::target::Bound::AtMost;
use crate::{Result, redis};

pub fn run(bench: &mut Bench) -> Result<()> {
    let field = bench.beside_allocators(&["mimalloc"])?;
    let (mut time, mut memory) = (Comparison::new(&field, TIME), Comparison::new(&field, MEMORY));
    let source = paths::scratch("generated.c");
    std::fs::write(&source, generated_c(60))?;
    let compile = ["-O2", "-S", "-o", "-", &source];
    let workloads: [(&str, &dyn Fn() -> Result<Job>); 4] = [
        ("containers", &|| Ok(Job::new(paths::program(Flavour::Plain, "untuned/containers")))),
        ("gcc", &|| Ok(Job::new(installed("gcc", "gcc")?).args(compile))),
        ("redis", &|| Ok(redis::job(&installed("redis-server", "redis-server")?))),
        ("perl", &|| {
            let perl = Job::new(installed("perl", "perl")?).env("PERL_HASH_SEED", "0");
            Ok(perl.args([paths::source("untuned/report.pl")]))
        }),
    ];
    for (name, make_job) in workloads.into_iter().filter(|(name, _)| bench.wants(name)).collect::<Vec<_>>() {
        let jobs: Result<Vec<Job>> = field.0.iter().map(|contestant| Ok(contestant.runs(make_job()?))).collect();
        let Some(jobs) = bench.unless_missing(jobs) else { continue };
        if let Some(samples) = bench.measure(name, &jobs, &bench.plan(Schedule::Together)) {
            time.add(name, &samples);
            memory.add(name, &samples);
        }
    }
    std::fs::remove_file(&source)?;

    time.print("untuned");
    memory.print("untuned");
    bench.compare_builds_on("untuned", &time);
    for (column, library) in field.subjects_against("mimalloc").filter(|_| !time.is_empty()) {
        bench.judge(library, "untuned: mean time / mimalloc's", time.mean(column), AtMost(0.94));
    }
    judge_worst_time(bench, &time);
    Ok(())
}

/// Functions with loops, branches and calls, each a little different so that the compiler cannot merge them.
fn generated_c(functions: usize) -> String {
    let function = |id: usize| {
        let case = |case: usize| {
            let (factor, field) = (id * 7 + case + 3, (id + case) % 8);
            format!(
                "    case {case}: if (r->v[{field}] > sum) sum += r->v[i & 7] * {factor}; \
                 else r->v[{field}] ^= sum; break;\n"
            )
        };
        format!(
            "long f{next}(struct record *r, int n) {{\n  long sum = {id};\n  for (; r; r = r->next)\n  \
             for (int i = 0; i < n; i++) switch ((sum + i) % 13) {{\n{cases}    default: sum -= f{id}(r->next, i);\n  \
             }}\n  return sum;\n}}\n",
            next = id + 1,
            cases = (0..6 + id % 7).map(case).collect::<String>(),
        )
    };
    let prelude = "struct record { struct record *next; long v[8]; };\nlong f0(struct record *r, int n);\n";
    (0..functions).map(function).fold(prelude.into(), |text, function| text + &function)
}
