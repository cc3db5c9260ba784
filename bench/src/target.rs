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
    pub measured: f64,
    pub bound: Bound,
}

pub fn print(targets: &[Target]) {
    let met = targets.iter().filter(|target| target.bound.is_met_by(target.measured)).count();
    let title = format!("Targets: {met} met, {} missed", targets.len() - met);
    let mut table = Table::new(title, ["Figure", "Library", "Measured", "Target", "Verdict"]);
    for Target { library, what, measured, bound } in targets {
        let verdict = if bound.is_met_by(*measured) { "met" } else { "**missed**" };
        table.row(what, [library.clone(), amount(*measured), bound.describe(), verdict.into()]);
    }
    table.print();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_figure_meets_no_target() {
        assert!([Bound::AtMost(1.0), Bound::Under(1.0), Bound::AtLeast(1.0)].iter().all(|b| !b.is_met_by(f64::NAN)));
    }
}
