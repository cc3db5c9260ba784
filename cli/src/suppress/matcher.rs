//! Finds the first rule that matches a stack, without trying each rule on each stack.
//!
//! A rule is filed under its *key*: of the literal texts that a stack must hold to match it, the one that the fewest
//! other rules have. Each frame is searched once for all keys, and only the rules under those found are tried.

use super::glob::{self, Glob};
use super::valgrind::{Aliases, FramePattern};
use super::{Rule, Test, allocators};
use crate::report::path::Call;
use crate::report::{Code, Frame};
use crate::symbols::demangle;
use aho_corasick::{AhoCorasick, AhoCorasickKind};
use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashMap;

/// Longer keys tell more C++ names apart, and let more keys end at one place in a name.
const LONGEST_KEY: usize = 256;

/// Matches the stacks of one report.
pub struct Matcher<'a> {
    rules: &'a [Rule],
    keys: AhoCorasick,
    /// The rules under each key, in order. Those with no literal text are under the empty key, which every name holds.
    filed: Vec<Vec<usize>>,
    frames: HashMap<usize, Searched>,
    /// The paths of the C++ runtimes that the process had loaded.
    runtimes: Vec<String>,
}

/// What is known of one frame.
struct Searched {
    /// What LeakSanitizer's patterns are matched against.
    names: Vec<String>,
    aliases: Aliases,
    keys: Vec<usize>,
}

impl Rule {
    fn literals(&self) -> impl Iterator<Item = &[u8]> {
        let (own, frames, calls) = match &self.test {
            Test::AnyFrame(glob) => (Some(glob), &[][..], &[][..]),
            Test::Path(calls) => (None, &[][..], &calls[..]),
            Test::Valgrind(entry) => (None, &entry.frames[..], &[][..]),
        };
        let literals = own.into_iter().chain(frames.iter().filter_map(FramePattern::glob)).flat_map(Glob::literals);
        let literals = literals.chain(calls.iter().flatten().filter_map(first_word));
        literals.map(|literal| &literal[..literal.len().min(LONGEST_KEY)])
    }
}

/// The start of a call's name, as far as it is sure to be spelled in the frame as it is in the rule.
fn first_word(call: &Call) -> Option<&[u8]> {
    call.outline()
        .as_bytes()
        .split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')
        .next()
        .filter(|it| !it.is_empty())
}

impl<'a> Matcher<'a> {
    pub(super) fn new(rules: &'a [Rule]) -> Self {
        let mut uses = HashMap::<&[u8], usize>::new();
        rules.iter().flat_map(Rule::literals).for_each(|literal| *uses.entry(literal).or_default() += 1);
        let mut filed = HashMap::<&[u8], Vec<usize>>::new();
        for (position, rule) in rules.iter().enumerate() {
            let key = rule.literals().min_by_key(|literal| (uses[literal], Reverse(literal.len())));
            filed.entry(key.unwrap_or_default()).or_default().push(position);
        }
        let (keys, filed): (Vec<_>, _) = filed.into_iter().unzip();
        // The other kinds take longer to build than a report's names take to search.
        let keys = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(keys);
        Self {
            rules,
            keys: keys.expect("the rules are under 2 GiB"),
            filed,
            frames: HashMap::new(),
            runtimes: Vec::new(),
        }
    }

    /// Tells it the paths of all that the process had loaded, so that a rule may look for `operator new` in the C++ runtime.
    pub fn among(self, modules: impl Iterator<Item = String>) -> Self {
        Self { runtimes: modules.filter(|path| allocators::is_cpp_runtime(path)).collect(), ..self }
    }

    /// The first rule that hides a leak from this stack.
    pub fn first_match(&mut self, code: &Code, stack: &[usize], indirect: bool) -> Option<usize> {
        for &id in stack {
            self.frames.entry(id).or_insert_with(|| Searched::of(&self.keys, code, &code.frames[id], &self.runtimes));
        }
        let aliases: Vec<_> = stack.iter().map(|id| &self.frames[id].aliases).collect();
        let path = LazyCell::new(|| code.path(stack));
        let matches = |&rule: &usize| match &self.rules[rule].test {
            Test::AnyFrame(glob) => {
                let own = stack.iter().filter(|&&id| !code.frames[id].startup);
                own.flat_map(|id| &self.frames[id].names).any(|name| glob.matches(name))
            }
            Test::Path(calls) => glob::matches(calls, &path, Option::is_none, |wanted, (call, _)| {
                wanted.as_ref().is_some_and(|wanted| wanted.may_be(call))
            }),
            Test::Valgrind(entry) => entry.matches(&aliases, indirect),
        };
        let keys = distinct(stack.iter().flat_map(|id| &self.frames[id].keys).copied());
        keys.into_iter().filter_map(|key| self.filed[key].iter().copied().find(matches)).min()
    }
}

impl Searched {
    fn of(keys: &AhoCorasick, code: &Code, frame: &Frame, runtimes: &[String]) -> Self {
        let given = [frame.function.as_deref(), frame.file.as_deref(), code.module_path(frame)];
        let mut names = Vec::from_iter(given.into_iter().flatten().map(String::from));
        let operator = allocators::own_operator(frame);
        let runtimes = if operator.is_some() { runtimes } else { &[] };
        names.extend(operator.and_then(allocators::plain_form).map(demangle));
        names.extend_from_slice(runtimes);
        let aliases = Aliases::of(code, frame, runtimes);
        let all = names.iter().map(String::as_str).chain(aliases.all());
        let found = all.flat_map(|name| keys.find_overlapping_iter(name));
        Self { keys: distinct(found.map(|found| found.pattern().as_usize())), names, aliases }
    }
}

fn distinct(keys: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut keys = Vec::from_iter(keys);
    keys.sort_unstable();
    keys.dedup();
    keys
}

#[cfg(test)]
mod tests {
    use crate::report::{Code, Frame};
    use crate::suppress::Suppressions;

    fn code() -> Code {
        let frame = |name: &str| Frame { function: Some(name.into()), symbol: Some(name.into()), ..Frame::default() };
        Code { frames: ["malloc", "site_700", "main"].map(frame).into(), modules: Vec::new() }
    }

    fn rules(text: &str) -> Suppressions {
        let mut rules = Suppressions::default();
        assert!(rules.add_text("test", text.as_bytes()).is_empty());
        rules
    }

    #[test]
    fn of_many_rules_that_share_frames_only_those_that_could_match_are_tried() {
        let entry = |number| format!("{{\nx\nMemcheck:Leak\nfun:malloc\nfun:site_{number}\n...\nfun:main\n}}\n");
        let rules = rules(&String::from_iter((0..1000).map(entry)));
        let mut matcher = rules.matcher();
        assert_eq!(matcher.first_match(&code(), &[0, 1, 2], false), Some(700));
        let keys = matcher.frames.values().flat_map(|frame| &frame.keys);
        assert_eq!(super::distinct(keys.flat_map(|&key| matcher.filed[key].clone())), [7, 70, 700]);
    }

    #[test]
    fn the_first_rule_wins_even_with_no_literal_text() {
        for (text, first) in [
            ("leak:absent\nleak:main\nleak:malloc\nleak:*", Some(1)),
            ("leak:^ain\nleak:*\nleak:ain", Some(1)),
            ("leak:^ain\nleak:ain", Some(1)),
            ("leak:^$\n{\nx\nMemcheck:Leak\nfun:??????\n}", Some(1)),
            ("leak:^$\nleak:main*malloc", None),
        ] {
            assert_eq!(rules(text).matcher().first_match(&code(), &[0, 1, 2], false), first, "{text}");
        }
    }
}
