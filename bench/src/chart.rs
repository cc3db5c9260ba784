//! The chart: hunkgc's time and peak memory on each workload, as bars that start from its peer's.
//!
//! The scale is logarithmic, so that half and double are equally long.

use crate::comparison::Comparison;
use crate::svg::{self, text};

const WIDTH: f64 = 900.0;
const ROW: f64 = 20.0;
const TOP: f64 = 64.0;
const PANELS: [(&str, f64); 2] = [("Time", 330.0), ("Peak memory", 705.0)];
const PIXELS_PER_DOUBLING: f64 = 66.0;
/// A bar stops at this factor either way; its label still gives the true ratio.
const LONGEST: f64 = 4.0;

struct Row {
    name: String,
    ratios: [f64; 2],
}

struct Group {
    title: String,
    /// The last is the mean.
    rows: Vec<Row>,
}

#[derive(Default)]
pub struct Chart(Vec<Group>);

impl Chart {
    /// Adds the first subject's ratios.
    pub fn add(&mut self, suite: &str, time: &Comparison, memory: &Comparison) {
        let row = |name: &str, ratios| Row { name: name.into(), ratios };
        let pairs = time.column(0).zip(memory.column(0));
        let mut rows: Vec<Row> = pairs.map(|((name, time), (_, memory))| row(name, [time, memory])).collect();
        rows.push(row("geometric mean", [time.mean(0), memory.mean(0)]));
        self.0.push(Group { title: format!("{suite}, against {}", time.field.baseline().1), rows });
    }

    pub fn draw(&self) -> Option<String> {
        if self.0.is_empty() {
            return None;
        }
        let mut shapes = vec![text(16.0, 26.0, "start", true, "hunkgc as a ratio to its peer (left of 1 is better)")];
        shapes.extend(PANELS.map(|(title, centre)| text(centre, TOP - 10.0, "middle", true, title)));
        let mut y = TOP;
        for group in &self.0 {
            y = group.draw(y, &mut shapes);
        }
        Some(svg::document(WIDTH, y, &shapes))
    }
}

impl Group {
    /// Returns where the next group starts.
    fn draw(&self, top: f64, shapes: &mut Vec<String>) -> f64 {
        shapes.push(text(16.0, top + 12.0, "start", true, &self.title));
        let (first, end) = (top + ROW, top + ROW * (self.rows.len() + 1) as f64);
        for (_, centre) in PANELS {
            for tick in [0.25, 0.5, 1.0, 2.0, 4.0] {
                let (x, colour) = (centre + offset(tick), if tick == 1.0 { "#444" } else { "#e4e4e4" });
                shapes.push(format!("<path d='M{x} {first}V{end}' stroke='{colour}'/>"));
                shapes.push(text(x, end + 14.0, "middle", false, &tick.to_string()));
            }
        }
        for (index, row) in self.rows.iter().enumerate() {
            row.draw(first + ROW * index as f64, index + 1 == self.rows.len(), shapes);
        }
        end + 1.5 * ROW
    }
}

impl Row {
    fn draw(&self, top: f64, bold: bool, shapes: &mut Vec<String>) {
        shapes.push(text(140.0, top + 14.0, "end", bold, &self.name));
        for ((_, centre), ratio) in PANELS.into_iter().zip(self.ratios) {
            let tip = centre + offset(ratio);
            let (colour, gap, anchor) = if ratio <= 1.0 { ("#2a7ab9", -4.0, "end") } else { ("#d9772b", 4.0, "start") };
            shapes.push(format!("<path d='M{centre} {}H{tip:.1}' stroke='{colour}' stroke-width='13'/>", top + 10.0));
            shapes.push(text(tip + gap, top + 14.0, anchor, bold, &format!("{ratio:.2}")));
        }
    }
}

fn offset(ratio: f64) -> f64 {
    ratio.clamp(1.0 / LONGEST, LONGEST).log2() * PIXELS_PER_DOUBLING
}
