//! How the cost of an operation grows with the heap and with the number of threads.

use crate::Result;
use crate::bench::Bench;
use crate::contestant::{Contestant, Field, Role};
use crate::job::Job;
use crate::measure::{Samples, Schedule};
use crate::paths::{self, Flavour};
use crate::table::{Table, amount};
use crate::target::Bound::AtMost;

/// Growth up to this is fine whatever the peers do.
const ALLOWED_GROWTH: f64 = 1.5;

struct Shape {
    name: &'static str,
    threads: usize,
    heap_factor: usize,
}

/// The others are compared with the first.
const SHAPES: [Shape; 4] = [
    Shape { name: "2 threads", threads: 2, heap_factor: 1 },
    Shape { name: "10 times the heap", threads: 2, heap_factor: 10 },
    Shape { name: "16 threads", threads: 16, heap_factor: 1 },
    Shape { name: "200 threads", threads: 200, heap_factor: 1 },
];

/// Samples by shape, then by contestant.
type Grid = Vec<Vec<Samples>>;

pub fn run(bench: &mut Bench) -> Result<()> {
    if bench.wants("replace") {
        let field = bench.beside_all_allocators()?;
        let job =
            |contestant: &Contestant| contestant.runs(Job::new(paths::program(Flavour::Plain, "scaling/replace")));
        if let Some(grid) = measure_shapes(bench, "replace", &field.jobs(job), 200_000) {
            report(bench, &field, &grid, "replace, per free and malloc", "operation_ns");
        }
    }
    if bench.wants("mark") {
        let field = bench.beside_boehm();
        let jobs = field.jobs(|contestant| contestant.collects("scaling/mark"));
        if let Some(grid) = measure_shapes(bench, "mark", &jobs, 400_000) {
            report(bench, &field, &grid, "mark, per allocation", "operation_ns");
            report(bench, &field, &grid, "mark, per marked byte", "marked_byte_ns");
        }
    }
    Ok(())
}

fn measure_shapes(bench: &mut Bench, workload: &str, jobs: &[Job], live_blocks: usize) -> Option<Grid> {
    let measure = |shape: &Shape| {
        let arguments = [shape.threads, live_blocks * shape.heap_factor];
        let jobs: Vec<Job> = jobs.iter().map(|job| job.clone().args(arguments)).collect();
        bench.measure(workload, &jobs, &bench.plan(Schedule::InTurn))
    };
    SHAPES.iter().map(measure).collect()
}

fn report(bench: &mut Bench, field: &Field, grid: &Grid, what: &str, figure: &str) {
    let cost = |shape: usize, column: usize| grid[shape][column].median(figure);
    let growth = |shape, column| cost(shape, column) / cost(0, column);
    let title = format!("scaling: {what}, ns (and growth from the first row)");
    let mut table = Table::new(title, std::iter::once("Shape").chain(field.names()));
    for (shape, Shape { name, .. }) in SHAPES.iter().enumerate() {
        let cell = |column| format!("{} ({:.2})", amount(cost(shape, column)), growth(shape, column));
        table.row(*name, (0..field.0.len()).map(cell));
    }
    table.print();
    for (shape, Shape { name, .. }) in SHAPES.iter().enumerate().skip(1) {
        let best_peer =
            field.in_role(Role::Peer).map(|(column, _)| growth(shape, column)).fold(f64::INFINITY, f64::min);
        for (column, library) in field.in_role(Role::Subject) {
            let bound = AtMost(best_peer.max(ALLOWED_GROWTH));
            bench.judge(library, format!("scaling: growth of {what}, {name}"), growth(shape, column), bound);
        }
    }
}
