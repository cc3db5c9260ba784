//! One figure over several workloads, as ratios to the baseline.

use crate::contestant::Field;
use crate::measure::{PEAK_MIB, SECONDS, Samples};
use crate::stats::geometric_mean;
use crate::table::{Table, amount, ratio};

#[derive(Clone, Copy)]
pub struct Quantity {
    pub title: &'static str,
    pub figure: &'static str,
    pub unit: &'static str,
    /// From the figure to the unit.
    pub scale: f64,
}

pub const TIME: Quantity = Quantity { title: "time", figure: SECONDS, unit: "ms", scale: 1e3 };
pub const MEMORY: Quantity = Quantity { title: "peak memory", figure: PEAK_MIB, unit: "MiB", scale: 1.0 };

#[derive(Clone)]
struct Row {
    workload: String,
    baseline: f64,
    ratios: Vec<f64>,
}

pub struct Comparison {
    pub field: Field,
    pub quantity: Quantity,
    rows: Vec<Row>,
}

impl Comparison {
    pub fn new(field: &Field, quantity: Quantity) -> Self {
        Self { field: field.clone(), quantity, rows: Vec::new() }
    }

    /// `samples` are in the field's order.
    pub fn add(&mut self, workload: &str, samples: &[Samples]) {
        let Quantity { figure, scale, .. } = self.quantity;
        let baseline = &samples[self.field.baseline().0];
        let ratios = samples.iter().map(|samples| samples.ratio_to(baseline, figure)).collect();
        self.rows.push(Row { workload: workload.into(), baseline: baseline.median(figure) * scale, ratios });
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Each workload with one contestant's ratio.
    pub fn column(&self, column: usize) -> impl Iterator<Item = (&str, f64)> {
        self.rows.iter().map(move |row| (row.workload.as_str(), row.ratios[column]))
    }

    pub fn ratio(&self, workload: &str, column: usize) -> Option<f64> {
        self.column(column).find(|&(name, _)| name == workload).map(|(_, ratio)| ratio)
    }

    /// Each workload with every contestant's ratio.
    pub fn rows(&self) -> impl Iterator<Item = (&str, &[f64])> {
        self.rows.iter().map(|row| (row.workload.as_str(), &row.ratios[..]))
    }

    pub fn without(&self, workloads: &[&str]) -> Self {
        let rows = self.rows.iter().filter(|row| !workloads.contains(&row.workload.as_str()));
        Self { rows: rows.cloned().collect(), ..Self::new(&self.field, self.quantity) }
    }

    pub fn mean(&self, column: usize) -> f64 {
        geometric_mean(self.column(column).map(|(_, ratio)| ratio))
    }

    /// The baseline's column holds its absolute figure, since its ratio is always 1.
    pub fn print(&self, suite: &str) {
        let (baseline, baseline_name) = self.field.baseline();
        let Quantity { title, unit, .. } = self.quantity;
        let headings = std::iter::once("Workload").chain(self.field.names());
        let mut table = Table::new(format!("{suite}: {title}, {baseline_name} = 1"), headings);
        for row in &self.rows {
            let mut cells: Vec<String> = row.ratios.iter().copied().map(ratio).collect();
            cells[baseline] = format!("{} {unit}", amount(row.baseline));
            table.row(&row.workload, cells);
        }
        if self.rows.len() > 1 {
            table.row("**geometric mean**", (0..self.field.0.len()).map(|column| ratio(self.mean(column))));
        }
        table.print();
    }
}
