//! What the project aims for, against what was measured.

use crate::table::{Table, amount};

#[derive(Clone, Copy)]
pub enum Bound {
    AtMost(f64),
    Under(f64),
    AtLeast(f64),
}

impl Bound {
    fn is_met_by(self, measured: f64) -> bool {
        match self {
            Self::AtMost(bound) => measured <= bound,
            Self::Under(bound) => measured < bound,
            Self::AtLeast(bound) => measured >= bound,
        }
    }

    fn describe(self) -> String {
        match self {
            Self::AtMost(bound) => format!("at most {}", amount(bound)),
            Self::Under(bound) => format!("under {}", amount(bound)),
            Self::AtLeast(bound) => format!("at least {}", amount(bound)),
        }
    }
}

pub struct Target {
    pub library: String,
    pub what: String,
    /// Where the figure is the worst of several, the workload that gave it.
    pub worst: Option<String>,
    pub measured: f64,
    pub bound: Bound,
}

/// Adds a target for the worst of several workloads, or replaces its figure with a worse one.
pub fn keep_worst(targets: &mut Vec<Target>, new: Target) {
    match targets.iter_mut().find(|old| old.library == new.library && old.what == new.what) {
        Some(old) if new.measured > old.measured => *old = new,
        Some(_) => {}
        None => targets.push(new),
    }
}

pub fn print(targets: &[Target]) {
    let met = targets.iter().filter(|target| target.bound.is_met_by(target.measured)).count();
    let title = format!("Targets: {met} met, {} missed", targets.len() - met);
    let mut table = Table::new(title, ["Figure", "Library", "Measured", "Target", "Verdict"]);
    for Target { library, what, worst, measured, bound } in targets {
        let verdict = if bound.is_met_by(*measured) { "met" } else { "**missed**" };
        let what = worst.as_ref().map_or(what.clone(), |workload| format!("{what} ({workload})"));
        table.row(what, [library.clone(), amount(*measured), bound.describe(), verdict.into()]);
    }
    table.print();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_library_keeps_its_worst_workload() {
        let mut targets = Vec::new();
        for (library, workload, measured) in [("a", "x", 1.1), ("b", "x", 0.9), ("a", "y", 1.3), ("a", "z", 1.2)] {
            let (library, worst) = (library.into(), Some(workload.into()));
            keep_worst(
                &mut targets,
                Target { library, what: "time".into(), worst, measured, bound: Bound::AtMost(1.0) },
            );
        }
        let kept = Vec::from_iter(targets.iter().map(|target| (target.worst.as_deref(), target.measured)));
        assert_eq!(kept, [(Some("y"), 1.3), (Some("x"), 0.9)]);
    }

    #[test]
    fn no_figure_meets_no_target() {
        assert!([Bound::AtMost(1.0), Bound::Under(1.0), Bound::AtLeast(1.0)].iter().all(|b| !b.is_met_by(f64::NAN)));
    }
}
