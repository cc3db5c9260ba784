//! SARIF 2.1.0, which code hosts read to show a leak on its line in a pull request.
//!
//! All processes go into one run, where equal leaks are one result. Source files are named from the checkout's root.

use super::json;
use crate::report::path::bare_name;
use crate::report::{Amount, Code, Frame, Group, Report};
use crate::suppress::write::suggestion;
use crate::terminal::{clean, count, is_unprintable};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

const RULE: &str = "memory-leak";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// A function with one of these in its name is taken to allocate for its caller, whose line is the one to show.
const WRAPPER_WORDS: &[&str] = &["alloc", "memalign", "strdup", "strndup", "memdup"];

struct Finding<'a> {
    report: &'a Report,
    group: &'a Group,
    kind: &'static str,
    amount: Amount,
    place: Value,
    fingerprint: String,
}

/// `root` is the checkout's, with no links in it.
pub fn render(reports: &[Report], root: &Path) -> String {
    let (mut findings, mut positions) = (Vec::<Finding>::new(), HashMap::new());
    for report in reports {
        for (kind, group, amount) in leaks(report) {
            let (code, stack) = (&report.code, &group.origin.stack);
            let place = blamed(code, stack, root).and_then(|frame| place(code, frame, root));
            // A host refuses a result that has no place.
            let place = place.unwrap_or_else(|| artifact(report.program.as_ref(), root));
            let fingerprint = suggestion(code, stack).unwrap_or_else(|| code.site(&group.origin));
            let position = *positions.entry((place.to_string(), fingerprint.clone())).or_insert(findings.len());
            if position == findings.len() {
                findings.push(Finding { report, group, kind, amount: Amount::default(), place, fingerprint });
            }
            findings[position].amount += amount;
        }
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.amount));
    let rule = json!({
        "id": RULE,
        "name": "MemoryLeak",
        "shortDescription": { "text": "Memory leak" },
        "fullDescription": { "text": "A block was allocated here, and nothing pointed to it when the program was checked." },
        "help": { "text": "Free the block, or hide the leak with the line that `hunkgc run` suggests for it." },
        "defaultConfiguration": { "level": "error" },
    });
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "hunkgc", "version": env!("CARGO_PKG_VERSION"), "rules": [rule] } },
            "originalUriBaseIds": { "SRCROOT": { "uri": format!("file://{}", uri(&root.join(""))) } },
            "results": Vec::from_iter(findings.iter().map(|finding| result(finding, root))),
        }],
    });
    json::escaped(&log, is_unprintable) + "\n"
}

/// Each direct leak with all that it holds. Where only the indirect ones are new, each of those.
fn leaks(report: &Report) -> Vec<(&'static str, &Group, Amount)> {
    let mut all = Vec::new();
    for leak in &report.leaks {
        match leak.direct.amount.blocks {
            0 => all.extend(leak.indirect.iter().map(|group| ("Indirect leak", group, group.amount))),
            _ => all.push(("Leak", &leak.direct, leak.total())),
        }
    }
    all
}

fn result(finding: &Finding, root: &Path) -> Value {
    let Finding { report, group, kind, amount, .. } = finding;
    let (code, stack) = (&report.code, &group.origin.stack);
    let origin = match blamed(code, stack, root) {
        Some(frame) => format!("allocated from {}", code.describe(frame)),
        None => format!("in {}", code.site(&group.origin)),
    };
    let (bytes, blocks) = (count(amount.bytes, "byte"), count(amount.blocks, "block"));
    let mut result = json!({
        "ruleId": RULE,
        "ruleIndex": 0,
        "level": "error",
        "message": message(&format!("{kind} of {bytes} in {blocks} in {}, {origin}.", report.program)),
        "locations": [{ "physicalLocation": finding.place }],
        "partialFingerprints": { "hunkgcStack/v1": finding.fingerprint },
        "properties": amount,
    });
    let step = |frame: &Frame| {
        let place = place(code, frame, root)?;
        Some(json!({ "location": { "physicalLocation": place, "message": message(&code.describe(frame)) } }))
    };
    let steps = Vec::from_iter(code.identifying_frames(stack).into_iter().rev().filter_map(step));
    if !steps.is_empty() {
        result["codeFlows"] = json!([{ "threadFlows": [{ "locations": steps }] }]);
    }
    result
}

/// The innermost frame in the checkout that is no allocation wrapper, or the nearest thing to that.
fn blamed<'a>(code: &'a Code, stack: &'a [usize], root: &Path) -> Option<&'a Frame> {
    code.identifying_frames(stack).into_iter().min_by_key(|frame| {
        let source = frame.file.as_ref().map(|file| resolve(file.as_ref(), root));
        let name = bare_name(frame.function.as_deref().unwrap_or_default()).to_lowercase();
        (
            !source.as_ref().is_some_and(|path| path.starts_with(root) && path.is_file()),
            source.is_none(),
            WRAPPER_WORDS.iter().any(|word| name.contains(word)),
        )
    })
}

/// A frame's line, or failing that its module.
fn place(code: &Code, frame: &Frame, root: &Path) -> Option<Value> {
    let mut place = artifact(frame.file.as_deref().or(code.module_path(frame))?.as_ref(), root);
    if let Some(line) = frame.line.filter(|&line| line > 0 && frame.file.is_some()) {
        place["region"] = json!({ "startLine": line });
    }
    Some(place)
}

fn artifact(path: &Path, root: &Path) -> Value {
    let path = resolve(path, root);
    let location = match path.strip_prefix(root) {
        Ok(inside) => json!({ "uri": uri(inside), "uriBaseId": "SRCROOT" }),
        Err(_) => json!({ "uri": format!("file://{}", uri(&path)) }),
    };
    json!({ "artifactLocation": location })
}

/// An absolute path with no `..`, and with no links if the file is here.
fn resolve(path: &Path, root: &Path) -> PathBuf {
    let path = root.join(path);
    path.canonicalize().unwrap_or_else(|_| {
        let mut plain = PathBuf::new();
        path.components()
            .for_each(|part| if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) });
        plain
    })
}

fn uri(path: &Path) -> String {
    percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string()
}

/// In a message, braces would be placeholders and square brackets links.
fn message(text: &str) -> Value {
    json!({ "text": clean(text).replace('{', "{{").replace('}', "}}").replace('[', "\\[").replace(']', "\\]") })
}
