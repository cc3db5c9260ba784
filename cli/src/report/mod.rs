//! The report: findings with names, after suppressions. Every format is made from it, and JSON is its exact image.
//!
//! Every index in a report is in range, and its lists of leaks and live groups are sorted, largest first.

pub mod account;
mod baseline;
mod build;
mod combine;
mod contents;
pub mod growth;
mod later;
mod naming;
pub mod path;
pub mod profile;
mod site;
mod turnover;

pub use baseline::Baseline;
pub use build::build;
pub use naming::Namer;
use serde::{Deserialize, Serialize};

/// Raised when a field changes its meaning or goes away; not when one is added.
pub const VERSION: u32 = 1;
pub const FORMAT_NAME: &str = "hunkgc-report";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: String,
    pub version: u32,
    pub program: String,
    #[serde(default)]
    pub executable: String,
    pub pid: u32,
    /// Seconds since 1970.
    pub time: u64,
    pub occasion: String,
    pub stacks: String,
    pub leaked: Amount,
    pub leaks: Vec<Leak>,
    pub suppressions: Vec<Suppressed>,
    pub live: Vec<Group>,
    #[serde(flatten)]
    pub code: Code,
}

/// The frames that stacks are made of, each stored once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Code {
    pub frames: Vec<Frame>,
    pub modules: Vec<Module>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Module {
    pub path: String,
    pub build_id: String,
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    pub symbol: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub module: Option<usize>,
    /// Of the call, in the module's file and in the process. Both are 0 for the allocator's own frame.
    pub offset: u64,
    pub address: u64,
    /// Whether it was inlined into the next frame.
    pub inlined: bool,
    /// Whether it lies below `main` or a thread's start routine.
    pub startup: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Amount {
    pub bytes: u64,
    pub blocks: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Origin {
    /// Positions in [`Code::frames`], from the allocator outwards. Empty if no stack was recorded.
    pub stack: Vec<usize>,
    /// The size of each block, if there is no stack.
    pub size: Option<u64>,
    #[serde(rename = "type")]
    pub type_name: Option<String>,
}

/// Blocks of one origin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// [`Code::site`] of the origin, for readers of the JSON.
    pub site: String,
    #[serde(flatten)]
    pub amount: Amount,
    #[serde(flatten)]
    pub origin: Origin,
    /// If the blocks have their stack because they were sampled: all that they stand for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Amount>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contents: Option<Contents>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Object>,
}

/// Direct leaks of one origin, and the indirect leaks that they hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leak {
    #[serde(flatten)]
    pub direct: Group,
    pub cycle: Option<Cycle>,
    pub indirect: Vec<Group>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cycle {
    pub blocks: u64,
    pub offset: Option<u64>,
}

/// What one block of a group starts with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub class: Option<String>,
    pub text: Option<String>,
    pub words: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub address: u64,
    pub size: u64,
}

/// A suppression that was used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suppressed {
    pub pattern: String,
    #[serde(flatten)]
    pub amount: Amount,
}

impl Frame {
    /// Whether it stands for the function that the program called to allocate.
    pub fn is_allocator(&self) -> bool {
        self.module.is_none() && self.address == 0
    }
}

impl Leak {
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        std::iter::once(&self.direct).chain(&self.indirect)
    }

    fn groups_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        std::iter::once(&mut self.direct).chain(&mut self.indirect)
    }

    pub fn total(&self) -> Amount {
        self.groups().map(|group| group.amount).sum()
    }
}

impl Amount {
    /// What is left after taking `other` away, and never less than nothing.
    pub fn less(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_sub(other.bytes), blocks: self.blocks.saturating_sub(other.blocks) }
    }
}

impl From<hunkgc_report_format::Amount> for Amount {
    fn from(amount: hunkgc_report_format::Amount) -> Self {
        Self { bytes: amount.bytes, blocks: amount.blocks }
    }
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.blocks = self.blocks.saturating_add(other.blocks);
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        let mut total = Self::default();
        amounts.for_each(|amount| total += amount);
        total
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
