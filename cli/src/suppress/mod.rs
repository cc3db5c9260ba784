//! Suppressions, in LeakSanitizer's and valgrind's formats. One file may mix the two.

mod glob;
mod parse;
#[cfg(test)]
mod tests;
mod valgrind;
pub mod write;

use crate::report::{Code, Frame};
use anyhow::{Context, Result, ensure};
use glob::Glob;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Far above any real file, and low enough that a wrong path (a core dump, a device) fails at once.
const LARGEST_FILE: u64 = 16 << 20;

#[derive(Clone, Default)]
pub struct Suppressions {
    rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    /// The pattern of a `leak:` line, or the name of a valgrind entry.
    name: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    AnyFrame(Glob),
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

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn name(&self, rule: usize) -> &str {
        &self.rules[rule].name
    }

    pub fn matcher(&self) -> Matcher<'_> {
        Matcher { rules: &self.rules, by_frame: Default::default() }
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is larger than the limit of {} MiB", LARGEST_FILE >> 20);
    Ok(bytes)
}

/// Matches the stacks of one report. Stacks share most of their frames, so each frame is judged once.
pub struct Matcher<'a> {
    rules: &'a [Rule],
    by_frame: std::collections::HashMap<usize, Option<usize>>,
}

impl Matcher<'_> {
    /// The first rule that hides a leak from this stack.
    pub fn first_match(&mut self, code: &Code, stack: &[usize], indirect: bool) -> Option<usize> {
        let rules = self.rules;
        let by_frame = stack.iter().filter_map(|&id| {
            *self.by_frame.entry(id).or_insert_with(|| rules.iter().position(|rule| rule.hides(code, &code.frames[id])))
        });
        let by_stack = rules
            .iter()
            .position(|rule| matches!(&rule.test, Test::Valgrind(entry) if entry.matches(code, stack, indirect)));
        by_frame.chain(by_stack).min()
    }
}

impl Rule {
    fn hides(&self, code: &Code, frame: &Frame) -> bool {
        let Test::AnyFrame(glob) = &self.test else { return false };
        let names = [frame.function.as_deref(), frame.file.as_deref(), code.module_path(frame)];
        !frame.startup && names.into_iter().flatten().any(|name| glob.matches(name))
    }
}
