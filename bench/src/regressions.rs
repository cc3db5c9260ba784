//! Two builds of hunkgc against each other: the rows in which the second is worse by more than the noise.

use crate::table::{Table, ratio};

struct Row {
    name: String,
    /// Each build's cost, in the order of `--library`. All are in one unit, which cancels.
    costs: Vec<f64>,
    /// The control's ratio. Where the builds were measured apart, this is the one further from 1.
    control: f64,
}

#[derive(Default)]
pub struct Regressions(Vec<Row>);

/// Ratios are compared as the tables print them, so that a difference too small to see is never listed.
fn hundredths_over_one(ratio: f64) -> f64 {
    ((ratio - 1.0) * 100.0).round()
}

impl Regressions {
    /// Adds the next build's cost to the row of that name.
    pub fn note(&mut self, name: String, cost: f64, control: f64) {
        let Some(row) = self.0.iter_mut().find(|row| row.name == name) else {
            return self.0.push(Row { name, costs: vec![cost], control });
        };
        row.costs.push(cost);
        if (control - 1.0).abs() > (row.control - 1.0).abs() {
            row.control = control;
        }
    }

    /// Each row that both builds finished, with the second's cost over the first's.
    fn compared(&self) -> impl Iterator<Item = (&Row, f64)> {
        self.0.iter().filter_map(|row| Some((row, row.costs.get(1)? / row.costs[0])))
    }

    /// The worst comes first.
    fn worse(&self) -> Vec<(&Row, f64)> {
        let is_worse =
            |&(row, change): &(&Row, f64)| hundredths_over_one(change) > hundredths_over_one(row.control).abs();
        let mut worse: Vec<_> = self.compared().filter(is_worse).collect();
        worse.sort_by(|a, b| b.1.total_cmp(&a.1));
        worse
    }

    pub fn print(&self) {
        let (worse, compared) = (self.worse(), self.compared().count());
        let title = format!("The second build is worse, beyond the control, in {} of {compared} rows", worse.len());
        if compared == 0 {
            println!("The builds were not compared: no workload ran beside a control.");
        } else if worse.is_empty() {
            println!("{title}.");
        }
        let mut table = Table::new(title, ["Row", "Second / first", "Control"]);
        worse.iter().for_each(|(row, change)| table.row(&row.name, [*change, row.control].map(ratio)));
        table.print();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loss_beyond_the_control_is_listed() {
        let mut regressions = Regressions::default();
        for (name, second, controls) in [
            ("slower", 2.2, [1.05, 1.05]),
            ("faster", 1.0, [1.0, 1.0]),
            ("control below 1", 2.2, [0.85, 0.85]),
            ("one noisy control", 2.2, [1.0, 1.2]),
            ("too small to see", 2.004, [1.0, 1.0]),
            ("much slower", 4.0, [0.9, 0.9]),
        ] {
            regressions.note(name.into(), 2.0, controls[0]);
            regressions.note(name.into(), second, controls[1]);
        }
        regressions.note("one build failed".into(), 9.0, 1.0);
        let listed = Vec::from_iter(regressions.worse().iter().map(|(row, _)| row.name.as_str()));
        assert_eq!(listed, ["much slower", "slower"]);
        assert_eq!(regressions.compared().count(), 6);
    }
}
