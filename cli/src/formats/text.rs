//! The report for people. Scripts add up the `leak of` headers, so each leaked block is in exactly one of them.

use super::{BLUE, BOLD, DIM, Lines, RED, Style, lsan};
use crate::report::{Amount, Code, Cycle, Group, Leak, Origin, Report};
use crate::suppress::write::suggestion;
use crate::terminal::{count, size};

pub fn render(report: &Report, style: Style) -> String {
    let mut out = Lines::new(style.colour);
    if !report.leaks.is_empty() {
        out.paint(RED, format!("=={}==ERROR: hunkgc: detected memory leaks in {}", report.pid, report.program));
        out.add("");
    }
    let (shown, omitted) = report.leaks.split_at(style.top.unwrap_or(usize::MAX).min(report.leaks.len()));
    for leak in shown {
        add_leak(&mut out, &report.code, leak, style);
    }
    if !omitted.is_empty() {
        out.add(format!("Omitting {} more leak(s).", omitted.len()));
        out.add("");
    }
    if report.stacks != "all" && shown.iter().any(|leak| leak.direct.origin.stack.is_empty()) {
        out.add(advice(report.occasion == "live", report.pid));
        out.add("");
    }
    lsan::add_suppressions(&mut out, report, style);
    if style.summary && !report.leaks.is_empty() {
        out.paint(BOLD, lsan::summary("hunkgc", report));
    }
    out.text
}

/// How to get the stacks that are missing.
pub fn advice(live: bool, pid: u32) -> String {
    if live {
        format!("To see where new blocks are allocated, run `hunkgc stacks --pid {pid} all` and check again later.")
    } else {
        "To see where blocks are allocated, add stacks=all to HUNKGC_OPTIONS.".into()
    }
}

fn add_leak(out: &mut Lines, code: &Code, leak: &Leak, style: Style) {
    out.paint(BLUE, format!("{}:", lsan::header("Direct", &leak.direct)));
    add_origin(out, code, &leak.direct.origin);
    if let Some(cycle) = leak.cycle {
        out.add(format!("  {}", describe_cycle(cycle)));
    }
    add_details(out, "  ", &leak.direct, style);
    for group in &leak.indirect {
        let unknown = if group.origin.stack.is_empty() { "an unrecorded site: " } else { "" };
        out.add(format!("  {} {unknown}{}", lsan::header("Indirect", group), group.site));
        add_details(out, "    ", group, style);
    }
    if let Some(line) = suggestion(code, &leak.direct.origin.stack) {
        out.paint(DIM, format!("  To suppress: {line}"));
    }
    out.add("");
}

pub fn add_origin(out: &mut Lines, code: &Code, origin: &Origin) {
    for (depth, frame) in code.own_frames(&origin.stack).enumerate() {
        out.add(format!("    #{depth} {}", code.describe(frame)));
    }
    if origin.stack.is_empty() {
        out.add(format!("    an unrecorded site: {}", code.site(origin)));
    } else if let Some(name) = &origin.type_name {
        out.add(format!("  Its type is {name}."));
    }
}

fn describe_cycle(cycle: Cycle) -> String {
    match (cycle.blocks, cycle.offset) {
        (1, Some(offset)) => format!("It points to itself through offset {offset}."),
        (1, None) => "It points to itself.".into(),
        (blocks, Some(offset)) => format!("It is in a cycle of {blocks} blocks, each linked through offset {offset}."),
        (blocks, None) => format!("It is in a cycle of {blocks} blocks."),
    }
}

pub fn describe_estimate(group: &Group) -> Option<String> {
    let Amount { bytes, blocks } = group.estimate?;
    Some(format!("As a sample, that stands for about {} in {}.", size(bytes), count(blocks, "block")))
}

fn add_details(out: &mut Lines, indent: &str, group: &Group, style: Style) {
    describe_estimate(group).inspect(|sentence| out.add(format!("{indent}{sentence}")));
    if let Some(contents) = &group.contents {
        let subject = if group.amount.blocks == 1 { "It" } else { "One" };
        if let Some(class) = &contents.class {
            out.add(format!("{indent}{subject} is an object of class {class}."));
        } else if let Some(text) = &contents.text {
            out.add(format!("{indent}{subject} holds the text \"{text}\"."));
        } else if style.words || group.origin.stack.is_empty() {
            out.add(format!("{indent}{subject} starts with {}.", contents.words.join(", ")));
        }
    }
    for object in &group.objects {
        out.add(format!("{indent}{:#x} ({})", object.address, count(object.size, "byte")));
    }
}
