//! Wren with its collector replaced in the two ways of `examples/wren`, against the original on glibc's `malloc`.

use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, MEMORY, Quantity, TIME};
use crate::contestant::{Contestant, Field, Role};
use crate::job::Job;
use crate::measure::CPU_SECONDS;
use crate::measure::Schedule::{InTurn, SideBySide};
use crate::paths;
use crate::table::{Table, amount};
use crate::target::Bound::AtMost;

const CPU_TIME: Quantity = Quantity { title: "CPU time", figure: CPU_SECONDS, ..TIME };
const SCRIPTS: [&str; 5] = ["trees", "strings", "records", "closures", "fibers"];
/// Wren's own benchmarks. They have no target: some allocate next to nothing, and show what a port costs.
const UNTUNED: [&str; 6] = ["binary_trees", "map_string", "map_numeric", "delta_blue", "fib", "binary_trees_gc"];

pub fn run(bench: &mut Bench) -> Result<()> {
    let field = bench.beside_built_in("Wren");
    for port in ["conservative", "exact"] {
        let title = format!("wren: {port} port");
        let [time, memory] = compare(bench, &field, port, &title, &SCRIPTS, our_script);
        for (column, library) in field.in_role(Role::Subject).filter(|_| !time.is_empty()) {
            bench.judge(library, format!("{title}'s mean time / the original's"), time.mean(column), AtMost(0.7));
            bench.judge(library, format!("{title}'s mean memory / the original's"), memory.mean(column), AtMost(1.2));
        }
        compare(bench, &field, port, &format!("{title}, on Wren's own benchmarks"), &UNTUNED, paths::wren_benchmark);
    }
    if bench.wants("wren-fragment") {
        fragment(bench, &field);
    }
    Ok(())
}

fn our_script(name: &str) -> String {
    paths::source(&format!("wren/{name}.wren"))
}

/// The original has one thread, so the ports get one marker.
fn job(contestant: &Contestant, port: &str, script: &str) -> Job {
    let program = if contestant.role == Role::Subject { port } else { "original" };
    contestant.runs(Job::new(paths::wren(program))).args([script]).markers(1)
}

/// Prints and returns the time and the memory. Scripts that shared a core would evict each other's objects, which
/// slows the original's sweep far more than the ports, so they take turns.
fn compare(
    bench: &mut Bench,
    field: &Field,
    port: &str,
    title: &str,
    scripts: &[&str],
    path_of: fn(&str) -> String,
) -> [Comparison; 2] {
    let mut comparisons = [CPU_TIME, MEMORY].map(|quantity| Comparison::new(field, quantity));
    for script in scripts {
        let name = format!("wren-{script}");
        let jobs = field.jobs(|contestant| job(contestant, port, &path_of(script)));
        if bench.wants(&name)
            && let Some(samples) = bench.measure(&name, &jobs, &bench.plan(InTurn))
        {
            comparisons.iter_mut().for_each(|comparison| comparison.add(&name, &samples));
        }
    }
    comparisons.iter().filter(|comparison| !comparison.is_empty()).for_each(|comparison| comparison.print(title));
    bench.compare_builds_on(title, &comparisons[0]);
    comparisons
}

fn fragment(bench: &mut Bench, field: &Field) {
    let jobs = field.jobs(|contestant| job(contestant, "exact", &our_script("fragment")));
    let Some(samples) = bench.measure("wren-fragment", &jobs, &bench.plan(SideBySide)) else { return };
    let resident = |column: usize| ["full_mib", "later_mib"].map(|figure| samples[column].median(figure));
    let mut table = Table::new("wren: exact port, resident MiB in fragment", ["Collector", "Full", "A sixteenth kept"]);
    for (column, name) in field.names().enumerate() {
        table.row(name, resident(column).map(amount));
    }
    table.print();
    for (column, library) in field.in_role(Role::Subject) {
        let [full, later] = resident(column);
        bench.judge(library, "wren: exact port's resident share with a sixteenth kept", later / full, AtMost(0.25));
    }
}
