//! Stock programs, and two of ours, that link `libgc.so.1`, on Boehm's and on ours.

use std::fs;

use crate::Result;
use crate::bench::Bench;
use crate::comparison::{Comparison, MEMORY, TIME};
use crate::job::Job;
use crate::measure::{Plan, Schedule};
use crate::paths::{self, Flavour, installed};
use crate::target::Bound::{AtLeast, AtMost};

/// A child's peak is at least the harness's own size, so w3m, whose page and outputs swell that, comes last.
const CLIENTS: [&str; 5] = ["neko", "poke", "ecl", "guile", "w3m"];
/// Programs of ours: one built with `GC_DEBUG`, and one with so many fibers. Each has a target of its own, and stays out
/// of the clients' means.
const OWN: [&str; 4] = ["gc-debug", "crystal-1", "crystal-1000", "crystal-10000"];
const SETTINGS: [(&str, Schedule, Option<usize>); 2] =
    [("libgc, one marker", Schedule::Together, Some(1)), ("libgc, default markers", Schedule::InTurn, None)];

pub fn run(bench: &mut Bench) -> Result<()> {
    let scratch = paths::scratch("libgc");
    fs::create_dir_all(&scratch)?;
    let compared = compare(bench, &scratch);
    fs::remove_dir_all(&scratch)?;
    compared
}

fn compare(bench: &mut Bench, scratch: &str) -> Result<()> {
    let (own, clients) = (measure(bench, &OWN, scratch)?, measure(bench, &CLIENTS, scratch)?);
    for (((title, ..), [time, memory]), [own_time, own_memory]) in SETTINGS.into_iter().zip(&clients).zip(&own) {
        [time, memory, own_time, own_memory].iter().for_each(|comparison| comparison.print(title));
        [time, own_time].iter().for_each(|comparison| bench.compare_builds_on(title, comparison));
        for (column, library) in time.field.subjects_against("Boehm") {
            if !time.is_empty() {
                bench.judge(library, format!("{title}: mean speed / Boehm's"), 1.0 / time.mean(column), AtLeast(1.3));
                bench.judge(library, format!("{title}: mean peak memory / Boehm's"), memory.mean(column), AtMost(1.1));
            }
            for (name, ratio) in own_time.column(column) {
                bench.judge(library, format!("{title}: {name}'s time / Boehm's"), ratio, AtMost(1.0));
            }
        }
    }
    Ok(())
}

/// Time and memory, for each of the settings.
fn measure(bench: &mut Bench, names: &[&str], scratch: &str) -> Result<[[Comparison; 2]; 2]> {
    let field = bench.beside_boehm();
    let mut tables = SETTINGS.map(|_| [TIME, MEMORY].map(|quantity| Comparison::new(&field, quantity)));
    for name in names.iter().copied().filter(|name| bench.wants(name)).collect::<Vec<_>>() {
        let Some(job) = bench.unless_missing(client(name, scratch)) else { continue };
        // The layout of w3m's page depends on its version, and our programs check themselves or print a sum, so there the
        // contestants need only agree.
        let has_record = name != "w3m" && !OWN.contains(&name);
        let expected = has_record.then(|| fs::read_to_string(source(&format!("{name}.expected")))).transpose()?;
        for ((_, schedule, markers), tables) in SETTINGS.into_iter().zip(&mut tables) {
            let job = markers.into_iter().fold(job.clone(), Job::markers);
            let jobs: Result<Vec<_>> = field.0.iter().map(|contestant| contestant.serves_libgc(job.clone())).collect();
            let plan = Plan { expected: expected.as_deref().map(str::trim_end), ..bench.plan(schedule) };
            if let Some(samples) = bench.measure(name, &jobs?, &plan) {
                tables.iter_mut().for_each(|table| table.add(name, &samples));
            }
        }
    }
    Ok(tables)
}

fn source(name: &str) -> String {
    paths::source(&format!("libgc/{name}"))
}

/// The job for a client, with any files that it needs made in `scratch`.
fn client(name: &str, scratch: &str) -> Result<Job> {
    if name == "gc-debug" {
        return Ok(Job::new(paths::program(Flavour::Boehm, "libgc/debug")));
    }
    if let Some(fibers) = name.strip_prefix("crystal-") {
        // The program is built only where the compiler is installed.
        installed("crystal", "crystal")?;
        return Ok(Job::new(paths::program(Flavour::Boehm, "libgc/fibers")).args([fibers]));
    }
    let program = Job::new(installed(name, if name == "guile" { "guile-3.0" } else { name })?);
    Ok(match name {
        "w3m" => {
            let page = format!("{scratch}/page.html");
            fs::write(&page, Job::new("awk").args(["-f", &source("w3m.awk")]).run(None)?.output)?;
            let home = fs::canonicalize(scratch)?;
            let job = program.args(["-dump", "-T", "text/html", "-cols", "120", "-O", "ascii"]);
            Job { input: Some(page), ..job.env("HOME", &home.to_string_lossy()) }
        }
        "poke" => program.args(["-q", "-L", &source("churn.pk")]),
        "neko" => {
            // The compiler writes beside its source.
            let copy = format!("{scratch}/churn.neko");
            fs::copy(source("churn.neko"), &copy)?;
            Job::new(installed("nekoc", "neko")?).args([copy]).run(None)?;
            program.args([format!("{scratch}/churn.n")])
        }
        "ecl" => program.args(["--norc", "--shell", &source("ecl.lisp")]),
        _ => program.args(["--no-auto-compile", &source("guile.scm")]),
    })
}
