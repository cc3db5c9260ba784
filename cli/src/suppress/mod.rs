//! Suppressions, in LeakSanitizer's format, valgrind's and our own. One file may mix them.

mod allocators;
mod apply;
mod glob;
mod matcher;
mod parse;
#[cfg(test)]
mod tests;
mod valgrind;
pub mod write;

use crate::files;
use crate::report::path::Call;
use anyhow::{Context, Result};
pub use apply::apply;
use glob::Glob;
use matcher::Matcher;
use std::fs::File;
use std::path::Path;

/// Far above any real file, and low enough that a wrong path (a core dump, a device) fails at once.
const LARGEST_FILE: u64 = 16 << 20;

#[derive(Clone, Default)]
pub struct Suppressions {
    rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    /// The pattern of a `leak:` or `stack:` line, or the name of a valgrind entry.
    name: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    AnyFrame(Glob),
    /// A whole path, where `None` stands for any number of calls.
    Path(Vec<Option<Call>>),
    Valgrind(valgrind::Entry),
}

impl Suppressions {
    /// Adds the rules in a file, looking for a relative path in each directory in turn. Returns a message for each
    /// line that could not be read.
    pub fn add_file(&mut self, path: &Path, directories: &[&Path]) -> Result<Vec<String>> {
        let found = directories.iter().map(|directory| directory.join(path)).find(|path| path.exists());
        let bytes = read(found.as_deref().unwrap_or(path));
        let bytes = bytes.with_context(|| format!("cannot read the suppressions in {}", path.display()))?;
        Ok(self.add_text(&path.to_string_lossy(), &bytes))
    }

    /// As [`Suppressions::add_file`], for text that came from `source`.
    pub fn add_text(&mut self, source: &str, bytes: &[u8]) -> Vec<String> {
        let (rules, problems) = parse::parse(bytes);
        self.rules.extend(rules);
        parse::messages(source, &problems)
    }

    fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    fn name(&self, rule: usize) -> &str {
        &self.rules[rule].name
    }

    pub fn matcher(&self) -> Matcher<'_> {
        Matcher::new(&self.rules)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    files::protect(&file.metadata()?);
    files::read_at_most(file, LARGEST_FILE)
}
