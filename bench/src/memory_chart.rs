//! The chart of resident memory over time: a panel for each workload, and a line for each contestant.

use crate::contestant::{Contestant, Field, Role};
use crate::measure::Samples;
use crate::stats::median;
use crate::svg::{self, text};
use crate::timeline::Point;

const WIDTH: f64 = 900.0;
const COLUMNS: usize = 2;
const CELL_WIDTH: f64 = WIDTH / COLUMNS as f64;
const CELL_HEIGHT: f64 = 240.0;
const PLOT_WIDTH: f64 = CELL_WIDTH - 80.0;
const PLOT_HEIGHT: f64 = CELL_HEIGHT - 70.0;
const LEGEND_COLUMNS: usize = 4;
/// A peak above this many times the median one is cut off and named, since it would flatten all the other lines.
const TALLEST: f64 = 4.0;
/// A program frees everything as it exits, which would look as if the allocator had given memory back.
const TEARDOWN_SECONDS: f64 = 1.0;
const SUBJECT_COLOURS: [&str; 3] = ["#0b62b0", "#56b4e9", "#6a3d9a"];
const PEER_COLOURS: [(&str, &str); 5] = [
    ("glibc", "#333333"),
    ("jemalloc", "#009e73"),
    ("mimalloc", "#d55e00"),
    ("tcmalloc", "#cc79a7"),
    ("snmalloc", "#e69f00"),
];

struct Line {
    name: String,
    /// Attributes of an SVG path.
    style: String,
    points: Vec<Point>,
}

struct Panel {
    title: String,
    lines: Vec<Line>,
}

#[derive(Default)]
pub struct MemoryChart(Vec<Panel>);

impl MemoryChart {
    /// `samples` are in the field's order, and every panel has the same field.
    pub fn add(&mut self, title: &str, field: &Field, samples: &[Samples]) {
        let shown = field.0.iter().zip(samples).filter(|(contestant, _)| contestant.role != Role::Control);
        let lines = shown.map(|(contestant, samples)| Line {
            name: contestant.name.clone(),
            style: style(field, contestant),
            points: before_teardown(&samples.timeline),
        });
        self.0.push(Panel { title: title.into(), lines: lines.collect() });
    }

    pub fn draw(&self) -> Option<String> {
        let legend = &self.0.first()?.lines;
        let heading = "Resident memory in MiB: each program works, then sits idle (lower is better)";
        let mut shapes = vec![text(16.0, 26.0, "start", true, heading)];
        for (index, Line { name, style, .. }) in legend.iter().enumerate() {
            let (column, row) = ((index % LEGEND_COLUMNS) as f64, (index / LEGEND_COLUMNS) as f64);
            let (x, y) = (56.0 + column * 200.0, 48.0 + row * 18.0);
            shapes.push(format!("<path d='M{x} {y}h30' {style}/>"));
            shapes.push(text(x + 36.0, y + 4.0, "start", false, name));
        }
        let top = 50.0 + 18.0 * legend.len().div_ceil(LEGEND_COLUMNS) as f64;
        for (index, panel) in self.0.iter().enumerate() {
            let (column, row) = ((index % COLUMNS) as f64, (index / COLUMNS) as f64);
            panel.draw(column * CELL_WIDTH + 56.0, top + row * CELL_HEIGHT + 30.0, &mut shapes);
        }
        Some(svg::document(WIDTH, top + CELL_HEIGHT * self.0.len().div_ceil(COLUMNS) as f64, &shapes))
    }
}

impl Line {
    fn peak(&self) -> f64 {
        self.points.iter().map(|point| point.mib).fold(0.0, f64::max)
    }
}

impl Panel {
    fn draw(&self, left: f64, top: f64, shapes: &mut Vec<String>) {
        let peaks = || self.lines.iter().map(Line::peak);
        let limit = TALLEST * median(peaks());
        let highest = peaks().filter(|&peak| peak <= limit).fold(1.0, f64::max);
        let longest = self.lines.iter().filter_map(|line| Some(line.points.last()?.seconds)).fold(1.0, f64::max);
        let ceiling = 1.08 * highest;
        let x = |seconds: f64| PLOT_WIDTH * seconds / longest;
        let y = |mib: f64| PLOT_HEIGHT * (1.0 - mib / ceiling);

        shapes.push(text(left, top - 10.0, "start", true, &self.title));
        for mib in ticks(ceiling) {
            let colour = if mib == 0.0 { "#444" } else { "#e4e4e4" };
            shapes.push(format!("<path d='M{left} {:.1}h{PLOT_WIDTH}' stroke='{colour}'/>", top + y(mib)));
            shapes.push(text(left - 6.0, top + y(mib) + 4.0, "end", false, &mib.to_string()));
        }
        for seconds in ticks(longest) {
            shapes.push(text(left + x(seconds), top + PLOT_HEIGHT + 16.0, "middle", false, &format!("{seconds} s")));
        }
        // An inner picture clips its lines. They are drawn last to first, which leaves hunkgc's on top.
        shapes.push(format!("<svg x='{left}' y='{top}' width='{PLOT_WIDTH}' height='{PLOT_HEIGHT}'>"));
        for Line { style, points, .. } in self.lines.iter().rev() {
            let points =
                Vec::from_iter(points.iter().map(|point| format!("{:.1},{:.1}", x(point.seconds), y(point.mib))));
            shapes.push(format!("<polyline points='{}' fill='none' {style}/>", points.join(" ")));
        }
        shapes.push("</svg>".into());
        for (index, line) in self.lines.iter().filter(|line| line.peak() > ceiling).enumerate() {
            let note = format!("{} rises to {:.0}", line.name, line.peak());
            shapes.push(text(left + PLOT_WIDTH, top - 10.0 + 14.0 * index as f64, "end", false, &note));
        }
    }
}

fn before_teardown(timeline: &[Point]) -> Vec<Point> {
    let end = timeline.last().map_or(0.0, |last| last.seconds - TEARDOWN_SECONDS);
    timeline.iter().copied().filter(|point| point.seconds <= end).collect()
}

/// An allocator with its background thread has the same colour as without, but dashed.
fn style(field: &Field, contestant: &Contestant) -> String {
    let builds = field.0.iter().filter(|other| other.role == contestant.role);
    let place = builds.take_while(|other| other.name != contestant.name).count();
    let (colour, width) = match PEER_COLOURS.iter().find(|(name, _)| contestant.name.starts_with(name)) {
        Some(&(_, colour)) => (colour, 1.3),
        None => (SUBJECT_COLOURS[place % SUBJECT_COLOURS.len()], 2.4),
    };
    let dashes = if contestant.setting.is_some() { " stroke-dasharray='6 4'" } else { "" };
    format!("stroke='{colour}' stroke-width='{width}' stroke-linejoin='round'{dashes}")
}

/// At most seven round numbers from zero to `end`, which is at least 1.
fn ticks(end: f64) -> impl Iterator<Item = f64> {
    let mut steps = (0..).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
    let step = steps.find(|step| end / step < 7.0).expect("the steps grow without end");
    (0..=(end / step) as u32).map(move |count| f64::from(count) * step)
}
