//! The ways to write a report or a profile, and to read one that was saved.

pub mod account;
pub mod growth;
pub mod html;
pub mod json;
mod lsan;
pub mod pprof;
pub mod profile;
pub mod prometheus;
pub mod sarif;
pub mod saved;
mod text;

use crate::report::Report;
use crate::terminal::clean;
use hunkgc_report_format::Options;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// For people
    Text,
    /// For programs and for `hunkgc report`; it also holds the live heap
    Json,
    /// LeakSanitizer's exact lines
    Lsan,
}

/// What the two text formats show. JSON always holds everything.
#[derive(Clone, Copy)]
pub struct Style {
    pub colour: bool,
    pub top: Option<usize>,
    pub summary: bool,
    pub suppressions: bool,
    /// Show a block's first words even where it has a stack.
    pub words: bool,
}

impl Style {
    pub fn of(options: &Options) -> Self {
        Self {
            colour: false,
            top: (options.max_leaks > 0).then_some(options.max_leaks as usize),
            summary: options.print_summary,
            suppressions: options.print_suppressions,
            words: false,
        }
    }
}

impl From<hunkgc_report_format::Format> for Format {
    fn from(format: hunkgc_report_format::Format) -> Self {
        match format {
            hunkgc_report_format::Format::Text => Self::Text,
            hunkgc_report_format::Format::Json => Self::Json,
            hunkgc_report_format::Format::Lsan => Self::Lsan,
        }
    }
}

impl Format {
    pub fn render(self, report: &Report, style: Style) -> String {
        match self {
            Self::Text => text::render(report, style),
            Self::Json => json::render(report),
            Self::Lsan => lsan::render(report, style),
        }
    }
}

const RED: &str = "1;31";
const BLUE: &str = "1;34";
const BOLD: &str = "1";
const DIM: &str = "2";

/// Text for a terminal. It is built only from whole lines, each of which is cleaned, so no format can forget to.
struct Lines {
    text: String,
    colour: bool,
}

impl Lines {
    fn new(colour: bool) -> Self {
        Self { text: String::new(), colour }
    }

    fn add(&mut self, line: impl AsRef<str>) {
        self.text += &clean(line.as_ref());
        self.text.push('\n');
    }

    fn paint(&mut self, colour: &str, line: impl AsRef<str>) {
        if self.colour {
            self.text += &format!("\x1b[{colour}m{}\x1b[0m\n", clean(line.as_ref()));
        } else {
            self.add(line);
        }
    }
}
