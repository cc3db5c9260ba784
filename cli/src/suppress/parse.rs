//! Reads suppression files as editors save them. A bad line costs only itself, or the valgrind entry that it is in.

use super::glob::Glob;
use super::valgrind::{Entry, FramePattern};
use super::{Rule, Test};
use crate::files;
use crate::report::path::{Call, has_stray_bracket};

/// Room for the longest C++ names, while it bounds the time of a match.
pub const LONGEST_LINE: usize = 64 << 10;
/// Enough to fix a file by, without pages of messages about a file of another sort.
const MOST_MESSAGES: usize = 10;

/// A line's number, and what is wrong with it.
pub type Problem = (usize, &'static str);
type Line<'a> = (usize, &'a str);

pub fn parse(bytes: &[u8]) -> (Vec<Rule>, Vec<Problem>) {
    let text = files::decode(bytes).replace("\r\n", "\n");
    // Files joined with `cat` have byte-order marks in the middle.
    let lines = text.split(['\n', '\r']).map(|line| line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'));
    let mut lines = (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).peekable();
    let (mut rules, mut problems) = (Vec::new(), Vec::new());
    while let Some((number, line)) = lines.next() {
        let rule = if line == "{" {
            let body: Vec<_> = std::iter::from_fn(|| lines.next_if(|(_, line)| !["{", "}"].contains(line))).collect();
            match lines.next_if(|(_, line)| *line == "}") {
                Some((end, _)) => valgrind_entry(&body, end),
                None => Err((number, "this `{` has no `}`")),
            }
        } else {
            one_line((number, line)).map(Some)
        };
        match rule {
            Ok(rule) => rules.extend(rule),
            Err(problem) => problems.push(problem),
        }
    }
    (rules, problems)
}

pub fn messages(source: &str, problems: &[Problem]) -> Vec<String> {
    let shown = problems.iter().take(MOST_MESSAGES).map(|(line, problem)| format!("{source}:{line}: {problem}"));
    let more = problems.len().saturating_sub(MOST_MESSAGES);
    shown.chain((more > 0).then(|| format!("{source}: {more} more lines cannot be read"))).collect()
}

/// Splits `key: value`.
fn field<'a>((number, line): Line<'a>, expected: &'static str) -> Result<(&'a str, &'a str), Problem> {
    if line.len() > LONGEST_LINE {
        return Err((number, "the line is longer than the limit of 64 KiB"));
    }
    if line.contains(['\0', '\u{fffd}']) {
        return Err((number, "the line is not UTF-8 text; save the file as UTF-8"));
    }
    line.split_once(':').map(|(key, value)| (key.trim(), value.trim())).ok_or((number, expected))
}

fn one_line(line: Line) -> Result<Rule, Problem> {
    let expected = "expected `leak:PATTERN`, `stack:FUNCTION < CALLER`, or `{` alone to open a valgrind entry";
    match field(line, expected)? {
        ("leak", "") => Err((line.0, "the pattern after `leak:` is missing")),
        ("leak", pattern) => Ok(Rule { name: pattern.into(), test: Test::AnyFrame(Glob::substring(pattern)) }),
        ("stack", calls) => path_rule(calls).map_err(|problem| (line.0, problem)),
        _ => Err((line.0, expected)),
    }
}

fn path_rule(text: &str) -> Result<Rule, &'static str> {
    let words = Vec::from_iter(text.split_whitespace());
    let call = |words: &[&str]| match words {
        [] => Err("a function is missing; expected `stack:FUNCTION < CALLER < ...`"),
        // Editors make one character of the three.
        ["..." | "\u{2026}"] => Ok(None),
        _ if has_stray_bracket(&words.concat()) => Err("put a space on each side of the `<` between two functions"),
        _ => Ok(Some(Call::parse(&words.join(" ")))),
    };
    let calls = words.split(|&word| word == "<").map(call).collect::<Result<_, _>>()?;
    Ok(Rule { name: words.join(" "), test: Test::Path(calls) })
}

/// `None` for an entry about something other than leaks. `end` is the line of its `}`.
fn valgrind_entry(body: &[Line], end: usize) -> Result<Option<Rule>, Problem> {
    let [(_, name), kind, rest @ ..] = body else { return Err((end, "an entry needs a name, a kind and frames")) };
    let expected = "expected a kind such as `Memcheck:Leak` after the entry's name";
    let (tools, error) = field(*kind, expected)?;
    if ["fun", "obj", "src", "match-leak-kinds"].contains(&tools) {
        return Err((kind.0, expected));
    }
    if error != "Leak" || !tools.split(',').any(|tool| tool.trim() == "Memcheck") {
        return Ok(None);
    }
    let mut entry = Entry { direct: true, indirect: true, frames: Vec::new() };
    for &line in rest {
        if line.1 == "..." {
            entry.frames.push(FramePattern::Any);
            continue;
        }
        let expected = "expected `fun:NAME`, `obj:PATH`, `src:FILE[:LINE]`, `...` or `}`";
        match field(line, expected)? {
            (_, "") => return Err((line.0, expected)),
            ("match-leak-kinds", kinds) => (entry.direct, entry.indirect) = leak_kinds(kinds, line.0)?,
            ("fun", name) => entry.frames.push(FramePattern::function(name)),
            ("obj", path) => entry.frames.push(FramePattern::Module(Glob::whole(path))),
            ("src", place) => {
                let numbered = place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
                let (file, line) = numbered.map_or((place, None), |(file, line)| (file, Some(line)));
                entry.frames.push(FramePattern::Source(Glob::whole(file), line));
            }
            _ => return Err((line.0, expected)),
        }
    }
    if entry.frames.is_empty() {
        return Err((end, "the entry has no frames"));
    }
    // An entry describes only the top of a stack.
    entry.frames.push(FramePattern::Any);
    Ok(Some(Rule { name: (*name).into(), test: Test::Valgrind(entry) }))
}

/// Whether direct and indirect leaks are meant. What valgrind calls possible or reachable is no leak here.
fn leak_kinds(list: &str, number: usize) -> Result<(bool, bool), Problem> {
    list.split(',').try_fold((false, false), |(direct, indirect), kind| match kind.trim() {
        "all" => Ok((true, true)),
        "definite" => Ok((true, indirect)),
        "indirect" => Ok((direct, true)),
        "possible" | "reachable" | "none" => Ok((direct, indirect)),
        _ => Err((number, "expected leak kinds among definite, indirect, possible, reachable, all and none")),
    })
}
