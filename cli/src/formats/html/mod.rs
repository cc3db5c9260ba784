//! One page that needs no other file.
//!
//! The report goes in as JSON without a single `<`, and the script puts it on the page only as text, so nothing from
//! the checked program can become markup.

use super::{json, text};
use crate::report::profile::{Profile, State};
use crate::report::{Code, Group, Report};
use crate::suppress::write::suggestion;
use crate::terminal::{clean, is_unprintable};
use serde_json::{Value, json};

const SCRIPT: &str =
    concat!(include_str!("flame.js"), include_str!("table.js"), include_str!("chart.js"), include_str!("page.js"));

/// `processes` is the number of reports that were joined to make this one.
pub fn render(report: &Report, processes: usize) -> String {
    page(&data(report, processes))
}

pub fn render_profile(profile: &Profile) -> String {
    let sites = profile.sites.iter().map(|site| {
        json!({ "site": clean(&site.site), "stack": own_frames(&profile.code, &site.stack), "figures": site.figures })
    });
    page(&json!({
        "program": clean(&profile.program),
        "about": format!("Process {}. {}", profile.pid, super::profile::about(profile).join(" ")),
        "running": profile.state == State::Running,
        "difference": profile.difference,
        "timeline": profile.timeline,
        "frames": frames(&profile.code),
        "sites": Vec::from_iter(sites),
    }))
}

fn page(data: &Value) -> String {
    include_str!("page.html")
        .replace("/*STYLE*/", include_str!("page.css"))
        .replace("/*SCRIPT*/", SCRIPT)
        .replace("/*DATA*/", &json::escaped(data, |c| is_unprintable(c) || "<>&".contains(c)))
}

fn frames(code: &Code) -> Vec<Value> {
    let frames = code.frames.iter().map(|frame| {
        let text = clean(&code.describe(frame));
        let path = frame.file.as_deref().or(code.module_path(frame)).unwrap_or_default();
        json!({ "name": frame.function.as_deref().map_or(text.clone(), clean), "text": text, "path": clean(path) })
    });
    frames.collect()
}

fn own_frames(code: &Code, stack: &[usize]) -> Vec<usize> {
    stack.iter().copied().filter(|&id| !code.frames[id].startup).collect()
}

fn data(report: &Report, processes: usize) -> Value {
    let code = &report.code;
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
        "frames": frames(code),
        "rows": rows,
    })
}

fn row(report: &Report, kind: &str, group: &Group, mut notes: Vec<String>) -> Value {
    notes.extend(text::describe_estimate(group));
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
        "stack": own_frames(&report.code, &group.origin.stack),
        "notes": notes.iter().map(|note| clean(note)).collect::<Vec<_>>(),
    })
}
