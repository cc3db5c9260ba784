//! Runs one workload's jobs against each other.
//!
//! A shared machine changes speed from second to second, so contestants must meet the same conditions: they run at
//! once on one core where that is fair, and otherwise take turns. Each round starts with a different one.

use std::collections::HashMap;

use crate::Result;
use crate::job::{Job, Run};
use crate::stats::{geometric_mean, median};
use crate::timeline::Point;

#[derive(Clone, Copy, PartialEq)]
pub enum Schedule {
    /// All at once on one core, compared by CPU time. For single-threaded work that reads no clock itself.
    Together,
    /// One at a time on any core, compared by wall time.
    InTurn,
    /// All at once on any core. For figures of memory, which the contestants do not share.
    SideBySide,
}

pub struct Plan<'a> {
    pub schedule: Schedule,
    pub rounds: usize,
    pub core: usize,
    /// Without it, all jobs must only agree.
    pub expected: Option<&'a str>,
}

/// One job's figures, a value per round. Beside the workload's own there are `SECONDS`, `CPU_SECONDS` and `PEAK_MIB`.
#[derive(Default)]
pub struct Samples {
    figures: HashMap<String, Vec<f64>>,
    /// The last round's, if the job asked for one.
    pub timeline: Vec<Point>,
}

pub const SECONDS: &str = "seconds";
pub const CPU_SECONDS: &str = "cpu_seconds";
pub const PEAK_MIB: &str = "peak_mib";

impl Samples {
    fn add(&mut self, run: Run, schedule: Schedule) {
        let seconds = if schedule == Schedule::Together { run.cpu_seconds } else { run.wall_seconds };
        let costs = [(SECONDS, seconds), (CPU_SECONDS, run.cpu_seconds), (PEAK_MIB, run.peak_mib)];
        for (name, value) in run.figures.into_iter().chain(costs.map(|(name, value)| (name.into(), value))) {
            self.figures.entry(name).or_default().push(value);
        }
        self.timeline = run.timeline;
    }

    /// One figure of several jobs, averaged round by round.
    pub fn geometric_mean(parts: &[&Self], figure: &str) -> Self {
        let mean = |round: usize| geometric_mean(parts.iter().map(|part| part.values(figure)[round]));
        let means = (0..parts[0].values(figure).len()).map(mean).collect();
        Self { figures: HashMap::from([(figure.into(), means)]), ..Self::default() }
    }

    fn values(&self, figure: &str) -> &[f64] {
        self.figures.get(figure).unwrap_or_else(|| panic!("the workload printed no figure '{figure}'"))
    }

    pub fn median(&self, figure: &str) -> f64 {
        median(self.values(figure).iter().copied())
    }

    /// The median of each round's ratio, which cancels whatever slowed that whole round.
    pub fn ratio_to(&self, baseline: &Self, figure: &str) -> f64 {
        median(self.values(figure).iter().zip(baseline.values(figure)).map(|(value, base)| value / base))
    }
}

pub fn measure(jobs: &[Job], plan: &Plan) -> Result<Vec<Samples>> {
    let mut samples: Vec<Samples> = jobs.iter().map(|_| Samples::default()).collect();
    let mut expected = plan.expected.map(String::from);
    for round in 0..plan.rounds {
        let order: Vec<usize> = (0..jobs.len()).map(|place| (place + round) % jobs.len()).collect();
        for (&index, run) in order.iter().zip(run_round(order.iter().map(|&index| &jobs[index]), plan)) {
            let run = run?;
            let output = run.output.trim_end();
            let expected = expected.get_or_insert_with(|| output.into());
            if output != expected {
                return Err(format!("{} printed '{output:.80}', not '{expected:.80}'", jobs[index].label).into());
            }
            samples[index].add(run, plan.schedule);
        }
    }
    Ok(samples)
}

fn run_round<'a>(jobs: impl Iterator<Item = &'a Job>, plan: &Plan) -> Vec<Result<Run>> {
    let core = match plan.schedule {
        Schedule::InTurn => return jobs.map(|job| job.run(None)).collect(),
        Schedule::Together => Some(plan.core),
        Schedule::SideBySide => None,
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = jobs.map(|job| scope.spawn(move || job.run(core))).collect();
        threads.into_iter().map(|thread| thread.join().expect("running a job does not panic")).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: Plan = Plan { schedule: Schedule::InTurn, rounds: 3, core: 0, expected: None };

    fn shell(script: &str) -> Job {
        Job::new("sh").args(["-c", script])
    }

    #[test]
    fn figures_stay_with_their_job_as_the_order_turns() {
        let samples = measure(&[shell("echo size=2 >&2"), shell("echo size=6 >&2")], &PLAN).unwrap();
        assert_eq!(samples[0].values("size"), [2.0; 3]);
        assert_eq!(samples[1].ratio_to(&samples[0], "size"), 3.0);
    }

    #[test]
    fn a_wrong_or_differing_output_is_an_error() {
        assert!(measure(&[shell("echo 1"), shell("echo 2")], &PLAN).is_err());
        assert!(measure(&[shell("echo 1")], &Plan { expected: Some("2"), ..PLAN }).is_err());
    }
}
