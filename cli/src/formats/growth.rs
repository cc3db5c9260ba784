//! The text of `hunkgc growth`.

use super::{BLUE, BOLD, Lines, text};
use crate::report::growth::{Growth, Holding, Step};
use crate::report::{Amount, Code};
use crate::terminal::count;
use std::time::Duration;

/// Of the roots that hold one origin's growth; the rest are counted.
const HOLDERS_SHOWN: usize = 3;

pub struct Comparison<'a> {
    pub pid: u32,
    pub program: &'a str,
    pub over: Duration,
    pub code: &'a Code,
    pub growths: &'a [Growth],
    /// Before and after.
    pub reachable: [Amount; 2],
    pub leaked: [Amount; 2],
}

pub fn render(comparison: &Comparison, top: usize, colour: bool) -> String {
    let &Comparison { pid, program, over, code, growths, reachable, leaked } = comparison;
    let mut out = Lines::new(colour);
    let verdict = if growths.is_empty() { "no growth" } else { "growth" };
    out.paint(BOLD, format!("=={pid}==hunkgc: {verdict} in {program} over {}", humantime::format_duration(over)));
    out.add("");
    for growth in growths.iter().take(top) {
        let Growth { grown, now, .. } = growth;
        out.paint(BLUE, format!("Growth of {} byte(s) in {} object(s) allocated from:", grown.bytes, grown.blocks));
        text::add_origin(&mut out, code, &growth.origin);
        out.add(format!("  There are now {} byte(s) in {} object(s).", now.bytes, now.blocks));
        for holding in growth.holders.iter().take(HOLDERS_SHOWN) {
            add_holding(&mut out, code, holding);
        }
        if let Some(more @ 1..) = growth.holders.len().checked_sub(HOLDERS_SHOWN) {
            out.add(format!("  The rest is held by {}.", count(more as u64, "other root")));
        }
        out.add("");
    }
    let mut notes = Vec::new();
    if growths.len() > top {
        notes.push(format!("Omitting {} more; --top shows them.", growths.len() - top));
    }
    if growths.iter().take(top).any(|growth| growth.origin.stack.is_empty()) {
        notes.push(text::advice(true, pid));
    }
    if let bytes @ 1.. = leaked[1].less(leaked[0]).bytes {
        notes.push(format!("Another {bytes} byte(s) became unreachable; `hunkgc leaks --pid {pid}` shows them."));
    }
    for note in notes {
        out.add(note);
        out.add("");
    }
    let [before, after] = reachable.map(|amount| amount.bytes);
    out.paint(BOLD, format!("SUMMARY: hunkgc: reachable memory went from {before} to {after} byte(s)."));
    out.text
}

fn add_holding(out: &mut Lines, code: &Code, holding: &Holding) {
    out.add(format!("  {} more byte(s) are held by {}", holding.grown.bytes, holding.root));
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
    use crate::report::{Namer, growth::compare};
    use crate::symbols::Symbols;
    use hunkgc_report_format::{self as raw, Findings, Holder, LiveGroup, Root};

    fn held(size: u64, blocks: u64, root: Root) -> LiveGroup {
        let origin = raw::Origin { size, ..Default::default() };
        let path = vec![raw::Step { origin: origin.clone(), blocks, offset: Some(8) }];
        let holder = Some(Holder { root, path, shortened: false });
        LiveGroup { origin, amount: raw::Amount { blocks, bytes: blocks * size }, holder }
    }

    #[test]
    fn growth_is_blamed_on_the_root_that_grew_and_not_the_largest() {
        let (worker, large) = (Root::Stack { tid: 5 }, Root::Mapping { address: 4096 });
        let snapshot = |live| Findings { live, ..Default::default() };
        let before = snapshot(vec![held(32, 10, worker), held(32, 900, large), held(64, 9, worker)]);
        let after = snapshot(vec![held(32, 30, worker), held(32, 900, large), held(64, 9, large)]);
        let mut symbols = Symbols::under("/".into());
        let mut namer = Namer::new(&mut symbols);
        let growths = &compare(&before, &after, &[(5, "worker".into())].into(), &mut namer);
        let (over, reachable, leaked) = (Duration::from_secs(1), Default::default(), Default::default());
        let comparison = Comparison { pid: 1, program: "a", over, code: &namer.code, growths, reachable, leaked };
        let expected = "\
==1==hunkgc: growth in a over 1s

Growth of 640 byte(s) in 20 object(s) allocated from:
    an unrecorded site: 32-byte blocks
  There are now 29760 byte(s) in 930 object(s).
  640 more byte(s) are held by the stack of thread 5 (worker)
    -> a chain of 30 blocks of 32 bytes, through offset 8

To see";
        assert_eq!(&render(&comparison, 10, false)[..expected.len()], expected);
    }
}
