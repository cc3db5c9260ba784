//! Instructions per operation on each fast path, counted by callgrind: a guard that does not depend on timing.

use std::fs;

use crate::Result;
use crate::job::Job;
use crate::paths::{self, Flavour, INSTRUCTION_COUNTS};
use crate::table::Table;

const FAST_PATHS: [&str; 10] = [
    "malloc_free",
    "malloc_free_many",
    "free_remote",
    "realloc",
    "calloc_free",
    "aligned_alloc_free",
    "posix_memalign_free",
    "new_delete",
    "gc_alloc",
    "gc_heap_alloc",
];
/// Counted at this many operations and at twice as many, so that start-up cancels.
const OPERATIONS: u64 = 200_000;
/// Refills vary by a fraction with the C library's `memset`; an instruction added to a fast path adds a whole one.
const TOLERANCE: f64 = 0.5;
const REMEDY: &str = "make instruction-counts UPDATE=1";

pub fn check() -> Result<()> {
    let recorded = fs::read_to_string(INSTRUCTION_COUNTS)?;
    let mut table = Table::new("Instructions per operation", ["Fast path", "Recorded", "Now", "Verdict"]);
    let mut failed = Vec::new();
    for name in FAST_PATHS {
        let (before, now) = (recorded_count(&recorded, name), per_operation(name)?);
        let (holds, verdict) = compare(before, now);
        if !holds {
            failed.push(format!("{name} {verdict}"));
        }
        table.row(
            name,
            [before.map_or("none".into(), |count| format!("{count:.1}")), format!("{now:.1}"), verdict.into()],
        );
    }
    table.print();
    if failed.is_empty() { Ok(()) } else { Err(format!("{}; to accept that, run {REMEDY}", failed.join(", ")).into()) }
}

pub fn update() -> Result<()> {
    let mut text = format!("# Instructions per operation under callgrind, loop included. Rewrite with: {REMEDY}\n");
    for name in FAST_PATHS {
        text += &format!("{name} {:.1}\n", per_operation(name)?);
    }
    print!("{text}");
    Ok(fs::write(INSTRUCTION_COUNTS, text)?)
}

fn compare(recorded: Option<f64>, now: f64) -> (bool, &'static str) {
    match recorded {
        None => (false, "has no record"),
        Some(before) if now > before + TOLERANCE => (false, "rose"),
        Some(before) if now < before - TOLERANCE => (true, "fell"),
        Some(_) => (true, "held"),
    }
}

fn recorded_count(text: &str, name: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.trim().parse().ok())
}

fn per_operation(name: &str) -> Result<f64> {
    Ok((count(name, 2 * OPERATIONS)? - count(name, OPERATIONS)?) / OPERATIONS as f64)
}

fn count(name: &str, operations: u64) -> Result<f64> {
    let profile = paths::scratch("callgrind");
    let program = paths::program(Flavour::Hunkgc, &format!("fast_paths/{name}"));
    let job = Job { label: name.into(), ..Job::new(paths::installed("valgrind", "valgrind")?) }
        .args(["--quiet", "--tool=callgrind", &format!("--callgrind-out-file={profile}")])
        .args([program.display().to_string(), operations.to_string()])
        .env("HUNKGC_OPTIONS", "");
    let run = job.run(None);
    let text = fs::read_to_string(&profile).and_then(|text| fs::remove_file(&profile).map(|()| text));
    run?;
    recorded_count(&text?, "summary:").ok_or_else(|| "callgrind's profile has no summary".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_more_instruction_fails_and_fewer_pass() {
        let recorded = recorded_count("# note\ngc_alloc_leaf 9.0\ngc_alloc 20.0\n", "gc_alloc");
        assert_eq!([21.0, 20.1, 18.0].map(|now| compare(recorded, now).0), [false, true, true]);
        assert!(!compare(None, 20.0).0);
    }
}
