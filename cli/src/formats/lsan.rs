//! LeakSanitizer's lines, as gcc 12's library prints them.

use super::{Lines, Style};
use crate::report::{Amount, Code, Frame, Group, Origin, Report};
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub fn render(report: &Report, style: Style) -> String {
    let mut out = Lines::new(false);
    let indirect = indirect_by_origin(report);
    let direct = report.leaks.iter().map(|leak| ("Direct", &leak.direct)).filter(|(_, group)| group.amount.blocks > 0);
    let mut groups: Vec<_> = direct.chain(indirect.values().map(|group| ("Indirect", group))).collect();
    groups.sort_by_key(|(kind, group)| (*kind, Reverse(group.amount)));
    let shown = style.top.unwrap_or(usize::MAX).min(groups.len());

    if !groups.is_empty() {
        out.add("");
        out.add("=".repeat(65));
        out.add(format!("=={}==ERROR: LeakSanitizer: detected memory leaks", report.pid));
        out.add("");
    }
    if shown < groups.len() {
        out.add(format!("The {shown} top leak(s):"));
    }
    for (kind, group) in &groups[..shown] {
        add_group(&mut out, &report.code, kind, group);
    }
    if shown < groups.len() {
        out.add(format!("Omitting {} more leak(s).", groups.len() - shown));
    }
    add_suppressions(&mut out, report, style);
    if style.summary && !groups.is_empty() {
        out.add(summary("LeakSanitizer", report));
    }
    out.text
}

/// LeakSanitizer does not say which direct leak holds an indirect one.
fn indirect_by_origin(report: &Report) -> BTreeMap<&Origin, Group> {
    let mut groups = BTreeMap::<&Origin, Group>::new();
    for group in report.leaks.iter().flat_map(|leak| &leak.indirect) {
        let sum = groups.entry(&group.origin).or_default();
        sum.origin.clone_from(&group.origin);
        sum.amount += group.amount;
        sum.objects.extend(&group.objects);
    }
    groups
}

pub fn header(kind: &str, group: &Group) -> String {
    format!("{kind} leak of {} byte(s) in {} object(s) allocated from", group.amount.bytes, group.amount.blocks)
}

pub fn summary(tool: &str, report: &Report) -> String {
    format!("SUMMARY: {tool}: {} byte(s) leaked in {} allocation(s).", report.leaked.bytes, report.leaked.blocks)
}

fn add_group(out: &mut Lines, code: &Code, kind: &str, group: &Group) {
    out.add(format!("{}:", header(kind, group)));
    for (depth, &id) in group.origin.stack.iter().enumerate() {
        out.add(format!("    #{depth} {}", describe(code, &code.frames[id])));
    }
    if group.origin.stack.is_empty() {
        out.add("    <empty stack>");
    }
    out.add("");
    if !group.objects.is_empty() {
        out.add("Objects leaked above:");
        for object in &group.objects {
            out.add(format!("{:#014x} ({} bytes)", object.address, object.size));
        }
        out.add("");
    }
}

fn describe(code: &Code, frame: &Frame) -> String {
    let function = frame.function.as_ref().map(|name| format!("in {name}")).unwrap_or_default();
    let place = match (&frame.file, frame.line, code.module_path(frame)) {
        (Some(file), Some(line), _) => format!("{}:{line}", file.trim_start_matches("./")),
        (_, _, Some(module)) => format!("({module}+{:#x})", frame.offset),
        _ if frame.function.is_some() && frame.address == 0 => "(libhunkgc.so+0x0)".into(),
        _ => "(<unknown module>)".into(),
    };
    format!("{:#x} {function} {place}", frame.address)
}

pub fn add_suppressions(out: &mut Lines, report: &Report, style: Style) {
    if !style.suppressions || report.suppressions.is_empty() {
        return;
    }
    out.add("-".repeat(53));
    out.add("Suppressions used:");
    out.add("  count      bytes template");
    for used in &report.suppressions {
        let Amount { blocks, bytes } = used.amount;
        out.add(format!("{blocks:7} {bytes:10} {}", used.pattern));
    }
    out.add("-".repeat(53));
    out.add("");
}
