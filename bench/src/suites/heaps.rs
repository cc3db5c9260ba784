//! What exact heaps add: packs, roads, many private heaps, audits and ephemerons.

use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, TIME};
use crate::contestant::{Contestant, Role};
use crate::job::Job;
use crate::measure::Samples;
use crate::measure::Schedule::{InTurn, Together};
use crate::paths::{self, Flavour};
use crate::table::{Table, amount};
use crate::target::Bound::{AtLeast, AtMost, Under};

/// How much the cost per block may grow over a tenfold size and still count as linear. Caches account for some growth;
/// quadratic work would show as 10.
const LINEAR: f64 = 2.0;

pub fn run(bench: &mut Bench) -> Result<()> {
    if bench.wants("fragment") {
        fragment(bench);
    }
    if bench.wants("road") {
        road(bench)?;
    }
    for subject in bench.subjects.clone() {
        if bench.wants("many-heaps") {
            many_heaps(bench, &subject);
        }
        if bench.wants("passes") {
            passes(bench, &subject);
        }
        if bench.wants("ephemerons") {
            ephemerons(bench, &subject);
        }
    }
    Ok(())
}

fn medians<const N: usize>(samples: &Samples, figures: [&str; N]) -> [String; N] {
    figures.map(|figure| amount(samples.median(figure)))
}

fn fragment(bench: &mut Bench) {
    let field = bench.beside_boehm();
    let jobs = field.jobs(|contestant| contestant.collects("collector/fragment"));
    let Some(samples) = bench.measure("fragment", &jobs, &bench.plan(InTurn)) else { return };
    let headings = ["Collector", "Live", "Full", "After a collection", "After a pack", "Pack, ms"];
    let mut table = Table::new("heaps: fragment, resident MiB", headings);
    for (name, samples) in field.names().zip(&samples) {
        table.row(
            name,
            medians(samples, ["live_mib", "rss_full_mib", "rss_collected_mib", "rss_packed_mib", "pack_ms"]),
        );
    }
    table.print();
    let pack_time = |column: usize| samples[column].ratio_to(&samples[field.baseline().0], "pack_ms");
    bench.compare_builds("heaps: pack time, fragment", &field, pack_time);
    for (column, library) in field.in_role(Role::Subject) {
        let [live, packed] = ["live_mib", "rss_packed_mib"].map(|figure| samples[column].median(figure));
        bench.judge(library, "heaps: fragment's MiB after a pack (1.25 x live + 8)", packed, AtMost(1.25 * live + 8.0));
    }
}

fn road(bench: &mut Bench) -> Result<()> {
    let field = bench.beside_allocators(&["mimalloc"])?;
    for (mode, function) in [("one", "gc_heap_alloc"), ("inline", "gc_inline_alloc"), ("many", "gc_heap_alloc_many")] {
        let mut time = Comparison::new(&field, TIME);
        for blocks in [4_000, 20_000, 100_000] {
            let jobs = field.jobs(|contestant| match contestant.role {
                Role::Subject => contestant.collects("heaps/road").args([mode]).args([blocks]),
                _ => contestant
                    .runs(Job::new(paths::program(Flavour::Plain, "heaps/road")))
                    .args(["malloc"])
                    .args([blocks]),
            });
            if let Some(samples) = bench.measure("road", &jobs, &bench.plan(Together)) {
                time.add(&format!("{blocks} blocks a road"), &samples);
            }
        }
        time.print(&format!("heaps: road, by {function}, against malloc and free"));
        bench.compare_builds_on(&format!("heaps: road, by {function}"), &time);
        for (column, library) in field.subjects_against("mimalloc").filter(|_| !time.is_empty() && mode != "one") {
            let what = format!("heaps: mean speed of roads by {function} / mimalloc's");
            bench.judge(library, what, 1.0 / time.mean(column), AtLeast(3.0));
        }
    }
    Ok(())
}

fn many_heaps(bench: &mut Bench, subject: &Contestant) {
    const HEAPS: usize = 10_000;
    let job = subject.collects("heaps/many_heaps").args([HEAPS]);
    let Some(samples) = bench.measure("many-heaps", &[job], &bench.plan(InTurn)) else { return };
    let headings = ["Library", "Resident, KiB", "Page tables, KiB", "Make, fill and collect, µs", "Destroy, µs"];
    let mut table = Table::new(format!("heaps: many-heaps, each of {HEAPS}"), headings);
    table.row(&subject.name, medians(&samples[0], ["resident_kib", "page_tables_kib", "start_us", "destroy_us"]));
    table.print();
    let what = format!("heaps: resident KiB for each of {HEAPS} heaps");
    bench.judge(&subject.name, what, samples[0].median("resident_kib"), Under(128.0));
}

fn passes(bench: &mut Bench, subject: &Contestant) {
    const PASSES: [&str; 3] = ["collect", "pack", "audit"];
    /// Millions of blocks, of which one in so many is live. The first two differ only in size.
    const HEAPS: [(usize, usize); 3] = [(1, 2), (10, 2), (10, 10)];
    /// The kernel counts resident pages in batches, so less working memory than this cannot be told from none.
    const RESOLUTION_MIB: f64 = 0.25;

    let headings = ["Pass", "Heap, MiB", "Time, ms", "Per block, ns", "Working memory, MiB"];
    let mut table = Table::new(format!("heaps: passes, {}", subject.name), headings);
    let mut results = Vec::new();
    for (millions, keep_one_in) in HEAPS {
        let job = |pass| subject.collects("heaps/pass").args([pass]).args([millions * 1_000_000, keep_one_in]);
        let Some(samples) = bench.measure("passes", &PASSES.map(job), &bench.plan(InTurn)) else { return };
        let heap = format!("{millions}M blocks, 1 in {keep_one_in} live");
        for (pass, samples) in PASSES.iter().zip(&samples) {
            let [size, time, working] = ["heap_mib", "pass_ms", "working_mib"].map(|figure| samples.median(figure));
            table.row(format!("{pass}, {heap}"), [size, time, time / millions as f64, working].map(amount));
        }
        let (collect, pack) = (&samples[0], &samples[1]);
        let (cost, share) = (pack.ratio_to(collect, "pass_ms"), pack.median("working_mib") / pack.median("heap_mib"));
        bench.judge(&subject.name, format!("heaps: pack time / a collection's, {heap}"), cost, AtMost(4.0));
        bench.judge(&subject.name, format!("heaps: pack's working memory in %, {heap}"), 100.0 * share, Under(3.0));
        results.push(samples);
    }
    table.print();
    for (pass, (small, large)) in PASSES.iter().zip(results[0].iter().zip(&results[1])) {
        let time = large.median("pass_ms") / small.median("pass_ms");
        let memory = large.median("working_mib") / small.median("working_mib").max(RESOLUTION_MIB);
        for (what, growth) in [("time", time), ("working memory", memory)] {
            bench.judge(
                &subject.name,
                format!("heaps: {pass}'s {what} per block, 10M / 1M"),
                growth / 10.0,
                AtMost(LINEAR),
            );
        }
    }
}

fn ephemerons(bench: &mut Bench, subject: &Contestant) {
    let mut table = Table::new(format!("heaps: ephemerons, {}", subject.name), ["Chain", "Time, ms", "Per link, ns"]);
    let mut per_link = Vec::new();
    // Both are too long for a second-level cache, so that the ratio shows the algorithm and not the cache.
    for length in [200_000, 2_000_000] {
        let job = subject.collects("heaps/ephemerons").args([length]);
        let Some(samples) = bench.measure("ephemerons", &[job], &bench.plan(InTurn)) else { return };
        let time = samples[0].median("collect_ms");
        let nanoseconds = time * 1e6 / f64::from(length);
        table.row(length.to_string(), [time, nanoseconds].map(amount));
        per_link.push(nanoseconds);
    }
    table.print();
    let growth = per_link[1] / per_link[0];
    bench.judge(&subject.name, "heaps: time per ephemeron, 10 times the chain", growth, AtMost(LINEAR));
}
