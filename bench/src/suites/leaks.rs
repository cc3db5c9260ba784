//! What leak checking costs real programs, and how long a check takes, beside the usual checkers.

use super::malloc::{expected, workloads};
use crate::Result;
use crate::bench::Bench;
use crate::contestant::Contestant;
use crate::job::{Job, Run};
use crate::measure::Schedule::{InTurn, Together};
use crate::measure::{PEAK_MIB, Plan, SECONDS, Samples};
use crate::paths::{self, Flavour, installed};
use crate::stats::geometric_mean;
use crate::table::{Table, amount, ratio};
use crate::target::Bound::{AtLeast, AtMost};

pub const SCRIPTS: [&str; 4] = ["lua", "python", "sqlite", "jq"];
const MODES: [&str; 3] = ["off", "sample", "all"];
const PEERS: [&str; 3] = ["LeakSanitizer", "heaptrack", "valgrind"];
const LIVE_BLOCKS: usize = 8_000_000;

pub fn run(bench: &mut Bench) -> Result<()> {
    for subject in bench.subjects.clone() {
        overhead(bench, &subject);
        if bench.wants("check") {
            check(bench, &subject);
        }
        if bench.wants("million") {
            million(bench, &subject);
        }
        if bench.wants("growth") {
            growth(bench, &subject);
        }
    }
    Ok(())
}

fn checked(subject: &Contestant, job: Job, mode: &str) -> Job {
    subject.runs(job).env("HUNKGC_OPTIONS", &format!("leaks=1:exitcode=0:stacks={mode}"))
}

fn under_lsan(job: Job, options: &str) -> Result<Job> {
    let probe = Job::new(paths::program(Flavour::Plain, "serves_malloc")).env("LD_PRELOAD", "liblsan.so.0");
    if !probe.env("LSAN_OPTIONS", "detect_leaks=0").run(None).is_ok_and(|run| run.output.contains("liblsan")) {
        return Err("LeakSanitizer is missing: install liblsan0".into());
    }
    Ok(Job { label: PEERS[0].into(), ..job }.env("LD_PRELOAD", "liblsan.so.0").env("LSAN_OPTIONS", options))
}

/// The job as the last arguments of a tool.
pub fn under_tool(tool: &str, arguments: &[&str], job: &Job) -> Result<Job> {
    let line = arguments.iter().map(|&argument| argument.into()).chain([job.program.display().to_string()]);
    let arguments = line.chain(job.arguments.clone()).collect();
    Ok(Job { label: tool.into(), program: installed(tool, tool)?, arguments, ..job.clone() })
}

/// One run under each peer, which is missing, has crashed, or has figures. They are too slow for more.
fn peer_runs(bench: &mut Bench, job: &Job) -> [Option<Result<Run>>; 3] {
    let profile = paths::scratch("heaptrack");
    let jobs = [
        under_lsan(job.clone(), "exitcode=0"),
        under_tool("heaptrack", &["--output", &profile], job),
        under_tool("valgrind", &["--quiet", "--leak-check=full"], job),
    ];
    let mut peers = PEERS.iter();
    let runs = jobs.map(|job| {
        let is_wanted = peers.next().is_some_and(|peer| bench.wants(&peer.to_lowercase()));
        bench.unless_missing(job).filter(|_| is_wanted).map(|job| job.run(None))
    });
    ["zst", "gz"].iter().for_each(|suffix| _ = std::fs::remove_file(format!("{profile}.{suffix}")));
    runs
}

fn overhead(bench: &mut Bench, subject: &Contestant) {
    let headings = || ["Workload", "glibc", "control"].into_iter().chain(MODES).chain(PEERS);
    let mut tables = [("time", SECONDS, "s"), ("peak memory", PEAK_MIB, "MiB")].map(|(what, figure, unit)| {
        let title = format!("leaks: {what} of {} by `stacks`, glibc = 1", subject.name);
        (what, figure, unit, Table::new(title, headings()), Vec::new())
    });
    for (name, _, job) in workloads().into_iter().filter(|workload| SCRIPTS.contains(&workload.0)) {
        let Some(job) = bench.wants(name).then(|| bench.unless_missing(job)).flatten() else { continue };
        let plain = Job { label: "glibc".into(), ..job.clone() };
        let modes = MODES.map(|mode| checked(subject, job.clone(), mode));
        let jobs = Vec::from_iter([plain.clone(), plain].into_iter().chain(modes));
        let plan = Plan { expected: expected(name), ..bench.plan(Together) };
        let Some(samples) = bench.measure(name, &jobs, &plan) else { continue };
        let time = |samples_of: &Samples| samples_of.ratio_to(&samples[0], SECONDS);
        for (mode, checked) in MODES.iter().zip(&samples[2..]) {
            bench.regressions.note(format!("leaks: time, {name}, stacks={mode}"), time(checked), time(&samples[1]));
        }
        let peers = peer_runs(bench, &job);
        for (_, figure, unit, table, rows) in &mut tables {
            let baseline = samples[0].median(figure);
            let ratios = Vec::from_iter(samples[1..].iter().map(|it| it.ratio_to(&samples[0], figure)));
            let peer_cell = |run: &Option<Result<Run>>| match run {
                Some(Ok(run)) => ratio(if *figure == SECONDS { run.cpu_seconds } else { run.peak_mib } / baseline),
                Some(Err(_)) => "fails".into(),
                None => "not run".into(),
            };
            let own = [format!("{} {unit}", amount(baseline))].into_iter().chain(ratios.iter().copied().map(ratio));
            table.row(name, own.chain(peers.iter().map(peer_cell)));
            rows.push(ratios);
        }
    }
    for (what, figure, _, mut table, rows) in tables.into_iter().filter(|table| !table.4.is_empty()) {
        let means = [0, 1, 2, 3].map(|column| geometric_mean(rows.iter().map(|row| row[column])));
        let cells = [String::new()].into_iter().chain(means.map(ratio)).chain(PEERS.map(|_| String::new()));
        table.row("**geometric mean**", cells);
        table.print();
        let bounds: &[_] = if figure == SECONDS { &[(0, 1.0), (1, 1.0), (2, 2.0)] } else { &[(2, 1.5)] };
        for &(mode, bound) in bounds {
            let target = format!("leaks: mean {what} with stacks={} / glibc's", MODES[mode]);
            bench.judge(&subject.name, target, means[mode + 1], AtMost(bound));
        }
    }
}

fn timed_check(blocks: &[usize]) -> Job {
    Job::new(paths::program(Flavour::Plain, "leaks/check")).args(blocks)
}

fn check(bench: &mut Bench, subject: &Contestant) {
    const ONCE: &str = "leak_check_at_exit=0";
    let Some(peer) = bench.unless_missing(under_lsan(timed_check(&[LIVE_BLOCKS]), ONCE)) else { return };
    let jobs = [checked(subject, timed_check(&[LIVE_BLOCKS]), "all").env("LSAN_OPTIONS", ONCE), peer];
    let Some(samples) = bench.measure("check", &jobs, &Plan { expected: Some("clean"), ..bench.plan(InTurn) }) else {
        return;
    };
    let mut table = Table::new("leaks: one check, ms", ["Live blocks", &subject.name, PEERS[0]]);
    table.row("8 million", samples.iter().map(|samples| amount(samples.median("check_ms"))));
    table.print();
    let speed = samples[1].ratio_to(&samples[0], "check_ms");
    bench.judge(&subject.name, "leaks: speed of a check / LeakSanitizer's", speed, AtLeast(3.0));
}

fn million(bench: &mut Bench, subject: &Contestant) {
    const LOST: [usize; 2] = [100_000, 1_000_000];
    let job = |lost| checked(subject, timed_check(&[1, lost]), "all").env("LSAN_OPTIONS", "leak_check_at_exit=0");
    let plan = Plan { expected: Some("leaks"), ..bench.plan(InTurn) };
    let Some(samples) = bench.measure("million", &LOST.map(job), &plan) else { return };
    let time = |samples: &Samples| samples.median("check_ms");
    let mut table = Table::new("leaks: a check and its report, ms", ["Leaks from one site", &subject.name]);
    LOST.iter().zip(&samples).for_each(|(lost, samples)| table.row(lost.to_string(), [amount(time(samples))]));
    table.print();
    let growth = time(&samples[1]) / time(&samples[0]) / 10.0;
    bench.judge(&subject.name, "leaks: growth of the time per leak, over ten times as many", growth, AtMost(2.0));
}

fn growth(bench: &mut Bench, subject: &Contestant) {
    const LIVE: [usize; 2] = [1_000_000, 10_000_000];
    let job = |live| subject.runs(Job::new(paths::program(Flavour::Plain, "leaks/growth")).args([live]));
    let plan = Plan { expected: Some("compared"), ..bench.plan(InTurn) };
    let Some(samples) = bench.measure("growth", &LIVE.map(job), &plan) else { return };
    let mut table =
        Table::new("leaks: one snapshot of `hunkgc growth`", ["Live blocks", "bytes a block", "ns a block"]);
    for (live, samples) in LIVE.iter().zip(&samples) {
        let [bytes, time] = ["block_bytes", "block_ns"].map(|figure| samples.median(figure));
        table.row(live.to_string(), [amount(bytes), amount(time)]);
        bench.judge(&subject.name, format!("leaks: bytes a block in a snapshot of {live}"), bytes, AtMost(16.0));
    }
    table.print();
    let growth = samples[1].ratio_to(&samples[0], "block_ns");
    bench.judge(&subject.name, "leaks: a snapshot's time a block, over ten times as many", growth, AtMost(2.0));
}
