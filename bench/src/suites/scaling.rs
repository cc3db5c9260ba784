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
    live_blocks: usize,
    /// The row that its growth is measured from.
    from: usize,
}

/// Each thread keeps as many blocks whatever their number: smaller shares of one set would fit a cache better, and
/// that gain would hide what the threads cost.
const REPLACE: &[Shape] = &[
    Shape { name: "200,000 blocks", threads: 2, live_blocks: 200_000, from: 0 },
    Shape { name: "10 times the heap", threads: 2, live_blocks: 2_000_000, from: 0 },
    Shape { name: "2 threads", threads: 2, live_blocks: 2 * 2000, from: 2 },
    Shape { name: "16 threads", threads: 16, live_blocks: 16 * 2000, from: 2 },
    Shape { name: "200 threads", threads: 200, live_blocks: 200 * 2000, from: 2 },
];

/// A collection marks the whole heap, so here the total stays the same.
const MARK: &[Shape] = &[
    Shape { name: "2 threads", threads: 2, live_blocks: 400_000, from: 0 },
    Shape { name: "10 times the heap", threads: 2, live_blocks: 4_000_000, from: 0 },
    Shape { name: "16 threads", threads: 16, live_blocks: 400_000, from: 0 },
    Shape { name: "200 threads", threads: 200, live_blocks: 400_000, from: 0 },
];

struct Grid {
    shapes: &'static [Shape],
    /// By shape, then by contestant.
    samples: Vec<Vec<Samples>>,
}

pub fn run(bench: &mut Bench) -> Result<()> {
    if bench.wants("replace") {
        let field = bench.beside_all_allocators()?;
        let job =
            |contestant: &Contestant| contestant.runs(Job::new(paths::program(Flavour::Plain, "scaling/replace")));
        if let Some(grid) = measure_shapes(bench, "replace", &field.jobs(job), REPLACE) {
            report(bench, &field, &grid, "replace, per free and malloc", "operation_ns");
        }
    }
    if bench.wants("mark") {
        let field = bench.beside_boehm();
        let jobs = field.jobs(|contestant| contestant.collects("scaling/mark"));
        if let Some(grid) = measure_shapes(bench, "mark", &jobs, MARK) {
            report(bench, &field, &grid, "mark, per allocation", "operation_ns");
            report(bench, &field, &grid, "mark, per marked byte", "marked_byte_ns");
        }
    }
    Ok(())
}

fn measure_shapes(bench: &mut Bench, workload: &str, jobs: &[Job], shapes: &'static [Shape]) -> Option<Grid> {
    let measure = |shape: &Shape| {
        let arguments = [shape.threads, shape.live_blocks];
        let jobs: Vec<Job> = jobs.iter().map(|job| job.clone().args(arguments)).collect();
        bench.measure(workload, &jobs, &bench.plan(Schedule::InTurn))
    };
    Some(Grid { shapes, samples: shapes.iter().map(measure).collect::<Option<_>>()? })
}

fn report(bench: &mut Bench, field: &Field, grid: &Grid, what: &str, figure: &str) {
    let cost = |shape: usize, column: usize| grid.samples[shape][column].median(figure);
    let growth = |shape: usize, column| cost(shape, column) / cost(grid.shapes[shape].from, column);
    let title = format!("scaling: {what}, ns (and growth)");
    let mut table = Table::new(title, std::iter::once("Shape").chain(field.names()));
    for (shape, Shape { name, .. }) in grid.shapes.iter().enumerate() {
        let cell = |column| format!("{} ({:.2})", amount(cost(shape, column)), growth(shape, column));
        table.row(*name, (0..field.0.len()).map(cell));
        let ratio = |column| cost(shape, column) / cost(shape, field.baseline().0);
        bench.compare_builds(&format!("scaling: {what}, {name}"), field, ratio);
    }
    table.print();
    for (shape, Shape { name, .. }) in grid.shapes.iter().enumerate().filter(|(row, shape)| shape.from != *row) {
        let best_peer =
            field.in_role(Role::Peer).map(|(column, _)| growth(shape, column)).fold(f64::INFINITY, f64::min);
        for (column, library) in field.in_role(Role::Subject) {
            let bound = AtMost(best_peer.max(ALLOWED_GROWTH));
            bench.judge(library, format!("scaling: growth of {what}, {name}"), growth(shape, column), bound);
        }
    }
}
