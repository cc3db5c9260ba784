//! The benchmark harness. Run it from the top of the repository, through `make bench`.
//!
//! A *suite* (`suites/`) turns each of its workloads into one `Job` per `Contestant`, has `measure` run them, prints
//! tables, and judges its targets. A missed target is a result; only a wrong output or a crash fails the run.

mod bench;
mod chart;
mod comparison;
mod contestant;
mod instructions;
mod job;
mod measure;
mod memory_chart;
mod options;
mod os;
mod paths;
mod redis;
mod regressions;
mod stats;
mod suites;
mod svg;
mod table;
mod target;
mod timeline;

use std::process::ExitCode;

use bench::Bench;
use options::Options;

/// Every error here is a message for the person who runs the benchmarks.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let outcome = match arguments[..] {
        _ if arguments.contains(&"--help") => {
            print!("{}", options::usage());
            Ok(())
        }
        ["instruction-counts"] => instructions::check(),
        ["instruction-counts", "--update"] => instructions::update(),
        _ => Options::parse(&arguments).and_then(run_suites),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("hunkgc-bench: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run_suites(options: Options) -> Result<()> {
    let suites = options.suites.clone();
    let mut bench = Bench::start(options)?;
    for suite in suites {
        (suite.run)(&mut bench)?;
    }
    bench.finish()
}
