//! The text and the JSON of `hunkgc growth`.

use super::{BLUE, BOLD, Lines, json, text};
use crate::report::Code;
use crate::report::account::{Account, Figure};
use crate::report::growth::{Both, Comparison, Growth, Holding, Step};
use crate::terminal::count;
use std::time::Duration;

/// Of the roots that hold one origin's growth; the rest are counted.
const HOLDERS_SHOWN: usize = 3;
/// A part of the resident size is named if it has grown this much. Less is the everyday drift of stacks and code.
const NOTABLE: u64 = 256 << 10;

pub fn json(comparison: &Comparison) -> String {
    json::line("hunkgc-growth", comparison)
}

pub fn text(comparison: &Comparison, top: usize, colour: bool) -> String {
    let Comparison { pid, program, code, grown, shrunk, reachable, .. } = comparison;
    let mut out = Lines::new(colour);
    let outside =
        comparison.resident.as_ref().map(|both| grown_parts(both, Account::parts_outside)).unwrap_or_default();
    let is_outside = outside.iter().map(|part| part.bytes).sum::<u64>() > grown.iter().map(|it| it.change.bytes).sum();
    let verdict = match grown.is_empty() {
        _ if is_outside => "growth outside malloc",
        true => "no growth",
        false => "growth",
    };
    let over = humantime::format_duration(Duration::from_secs_f64(comparison.seconds));
    out.paint(BOLD, format!("=={pid}==hunkgc: {verdict} in {program} over {over}"));
    out.add("");
    for part in &outside {
        out.paint(BLUE, format!("Growth of {} resident byte(s) outside malloc, in {}.", part.bytes, part.meaning));
        out.add(format!("  No block has that memory; compare `pmap -x {pid}` over time to find the mapping."));
        out.add("");
    }
    grown.iter().take(top).for_each(|growth| add_growth(&mut out, code, growth));
    if !shrunk.is_empty() && top > 0 {
        out.paint(BLUE, "What shrank:");
        shrunk.iter().take(top).for_each(|shrinking| add_shrinking(&mut out, shrinking));
        out.add("");
    }
    for note in notes(comparison, top) {
        out.add(note);
        out.add("");
    }
    let (before, after) = (reachable.before.bytes, reachable.after.bytes);
    let resident = comparison.resident.as_ref().map(|Both { before, after }| {
        format!(" Resident memory went from {} to {}.", before.resident_bytes, after.resident_bytes)
    });
    let summary = format!("SUMMARY: hunkgc: reachable memory went from {before} to {after} byte(s).");
    out.paint(BOLD, summary + &resident.unwrap_or_default());
    out.text
}

/// The notable ones among some `parts`, each with the bytes that it has gained.
fn grown_parts<T: IntoIterator<Item = Figure>>(accounts: &Both<Account>, parts: fn(&Account) -> T) -> Vec<Figure> {
    let pairs = parts(&accounts.before).into_iter().zip(parts(&accounts.after));
    let gains = pairs.map(|(before, after)| Figure { bytes: after.bytes.saturating_sub(before.bytes), ..after });
    gains.filter(|part| part.bytes >= NOTABLE).collect()
}

fn notes(comparison: &Comparison, top: usize) -> Vec<String> {
    let Comparison { pid, grown, shrunk, leaked, .. } = comparison;
    let mut notes = Vec::new();
    if let more @ 1.. = grown.len().saturating_sub(top) + shrunk.len().saturating_sub(top) {
        notes.push(format!("Omitting {more} more; --top shows them."));
    }
    if let bytes @ 1.. = comparison.turnover_bytes {
        notes.push(format!("Leaving out {bytes} byte(s) of turnover: blocks that took the place of others."));
    }
    if grown.iter().take(top).any(|growth| growth.origin.stack.is_empty()) {
        notes.push(text::advice(true, *pid));
    }
    if let bytes @ 1.. = leaked.after.less(leaked.before).bytes {
        notes.push(format!("Another {bytes} byte(s) became unreachable; `hunkgc leaks --pid {pid}` shows them."));
    }
    if let Some(Both { before, after }) = &comparison.resident {
        let unused = |account: &Account| account.idle_bytes + account.free_page_bytes;
        if let bytes @ NOTABLE.. = unused(after).saturating_sub(unused(before)) {
            notes.push(format!(
                "The heap has {bytes} more resident byte(s) in no block; see `hunkgc stats --pid {pid}`."
            ));
        }
    }
    notes
}

fn add_growth(out: &mut Lines, code: &Code, growth: &Growth) {
    let Growth { change, now, .. } = growth;
    out.paint(BLUE, format!("Growth of {} byte(s) in {} object(s) allocated from:", change.bytes, change.blocks));
    text::add_origin(out, code, &growth.origin);
    out.add(format!("  There are now {} byte(s) in {} object(s).", now.bytes, now.blocks));
    for holding in growth.holders.iter().take(HOLDERS_SHOWN) {
        add_holding(out, code, holding);
    }
    if let Some(more @ 1..) = growth.holders.len().checked_sub(HOLDERS_SHOWN) {
        out.add(format!("  The rest is held by {}.", count(more as u64, "other root")));
    }
    out.add("");
}

fn add_shrinking(out: &mut Lines, Growth { site, change, holders, .. }: &Growth) {
    let roots = match &holders[..] {
        [] => String::new(),
        [only] => format!(", under {}", only.root),
        [first, rest @ ..] => format!(", under {} and {}", first.root, count(rest.len() as u64, "other root")),
    };
    out.add(format!("  {} fewer byte(s) in {} object(s) from {site}{roots}", change.bytes, change.blocks));
}

fn add_holding(out: &mut Lines, code: &Code, holding: &Holding) {
    out.add(format!("  {} more byte(s) are held by {}", holding.change.bytes, holding.root));
    for (position, step) in holding.path.iter().enumerate() {
        if holding.shortened && position + 1 == holding.path.len() {
            out.add("    -> ...");
        }
        out.add(format!("    -> {}", describe(code, step)));
    }
}

fn describe(code: &Code, step: &Step) -> String {
    let chain = if step.blocks > 1 { format!("a chain of {} blocks", step.blocks) } else { "a block".into() };
    let origin = match (step.origin.size, &step.origin.type_name) {
        (Some(size), Some(name)) => format!("of {size} bytes (type {name})"),
        (Some(size), None) => format!("of {size} bytes"),
        (None, _) => format!("from {}", code.site(&step.origin)),
    };
    let link = step.offset.map(|offset| format!(", through offset {offset}")).unwrap_or_default();
    format!("{chain} {origin}{link}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Namer;
    use crate::report::growth::{Snapshot, compare};
    use crate::symbols::Symbols;
    use hunkgc_report_format::{self as raw, Findings, Holder, LiveGroup, Root};

    fn held(size: u64, blocks: u64, root: Root) -> LiveGroup {
        let origin = raw::Origin { size, ..Default::default() };
        let path = vec![raw::Step { origin: origin.clone(), blocks, offset: Some(8) }];
        let holder = Some(Holder { root, size_class: size, path, shortened: false });
        LiveGroup { origin, amount: raw::Amount { blocks, bytes: blocks * size }, holder, ..Default::default() }
    }

    #[test]
    fn growth_is_blamed_on_the_root_that_grew_and_not_the_largest() {
        let (worker, large) = (Root::Stack { tid: 5 }, Root::Mapping { address: 4096 });
        let snapshot = |live| Snapshot {
            findings: Findings { pid: 1, program: "a".into(), live, ..Default::default() },
            account: None,
        };
        let before = snapshot(vec![held(32, 10, worker), held(32, 900, large), held(64, 9, worker)]);
        let after = snapshot(vec![held(32, 30, worker), held(32, 900, large), held(64, 9, large)]);
        let mut symbols = Symbols::under("/".into());
        let (over, threads) = (Duration::from_secs(1), [(5, "worker".into())].into());
        let comparison = compare(Both { before, after }, over, &threads, Namer::new(&mut symbols));
        let expected = "\
==1==hunkgc: growth in a over 1s

Growth of 640 byte(s) in 20 object(s) allocated from:
    an unrecorded site: 32-byte blocks
  There are now 29760 byte(s) in 930 object(s).
  640 more byte(s) are held by the stack of thread 5 (worker)
    -> a chain of 30 blocks of 32 bytes, through offset 8

To see";
        assert_eq!(&text(&comparison, 10, false)[..expected.len()], expected);
    }
}
