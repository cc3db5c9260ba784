//! One page that needs no other file.
//!
//! The report goes in as JSON without a single `<`, and the script puts it on the page only as text, so nothing from
//! the checked program can become markup.

use super::json;
use crate::report::{Group, Report};
use crate::suppress::write::suggestion;
use crate::terminal::{clean, is_unprintable};
use serde_json::{Value, json};

/// `processes` is the number of reports that were joined to make this one.
pub fn render(report: &Report, processes: usize) -> String {
    let data = json::escaped(&data(report, processes), |c| is_unprintable(c) || "<>&".contains(c));
    include_str!("page.html")
        .replace("/*STYLE*/", include_str!("page.css"))
        .replace("/*SCRIPT*/", concat!(include_str!("flame.js"), include_str!("table.js"), include_str!("page.js")))
        .replace("/*DATA*/", &data)
}

fn data(report: &Report, processes: usize) -> Value {
    let code = &report.code;
    let frames = code.frames.iter().map(|frame| {
        let text = clean(&code.describe(frame));
        let path = frame.file.as_deref().or(code.module_path(frame)).unwrap_or_default();
        json!({ "name": frame.function.as_deref().map_or(text.clone(), clean), "text": text, "path": clean(path) })
    });
    let mut rows = Vec::new();
    for leak in &report.leaks {
        let cycle = leak.cycle.map(|cycle| format!("In a cycle of {} block(s).", cycle.blocks));
        let suppress = suggestion(code, &leak.direct.origin.stack).map(|line| format!("To suppress: {line}"));
        rows.push(row(report, "direct", &leak.direct, cycle.into_iter().chain(suppress).collect()));
        let held = format!("Held by the leak from {}.", leak.direct.site);
        rows.extend(leak.indirect.iter().map(|group| row(report, "indirect", group, vec![held.clone()])));
    }
    rows.extend(report.live.iter().map(|group| row(report, "live", group, Vec::new())));
    json!({
        "program": clean(&report.program),
        "pid": report.pid,
        "processes": processes,
        "time": report.time,
        "occasion": clean(&report.occasion),
        "stacks": clean(&report.stacks),
        "suppressed": report.suppressions.iter().map(|used| used.amount).sum::<crate::report::Amount>(),
        "frames": frames.collect::<Vec<_>>(),
        "rows": rows,
    })
}

fn row(report: &Report, kind: &str, group: &Group, mut notes: Vec<String>) -> Value {
    if let Some(contents) = &group.contents {
        let class = contents.class.as_ref().map(|class| format!("Class: {class}"));
        let text = contents.text.as_ref().map(|text| format!("Text: \"{text}\""));
        notes.insert(0, class.or(text).unwrap_or_else(|| format!("First words: {}", contents.words.join(", "))));
    }
    json!({
        "kind": kind,
        "site": clean(&group.site),
        "bytes": group.amount.bytes,
        "blocks": group.amount.blocks,
        "stack": group.origin.stack.iter().filter(|&&id| !report.code.frames[id].startup).collect::<Vec<_>>(),
        "notes": notes.iter().map(|note| clean(note)).collect::<Vec<_>>(),
    })
}
