//! Operations on several reports.

use super::{Amount, Code, Group, Origin, Report};
use std::collections::HashMap;

/// An origin, in terms that hold from one report to the next wherever the modules were loaded.
#[derive(PartialEq, Eq, Hash)]
struct Key<'a> {
    stack: Vec<(Option<&'a str>, u64)>,
    size: Option<u64>,
    type_name: Option<String>,
    indirect: bool,
}

fn key<'a>(code: &'a Code, origin: &Origin, indirect: bool) -> Key<'a> {
    let frames = origin.stack.iter().map(|&id| &code.frames[id]).filter(|frame| !frame.inlined);
    let stack = frames.map(|frame| (code.module_path(frame), frame.offset)).collect();
    Key { stack, size: origin.size, type_name: origin.type_name.clone(), indirect }
}

impl Report {
    /// Leaves only the leaks beyond those that an earlier report had from the same origins.
    pub fn subtract(&mut self, earlier: &Report) {
        let mut known = HashMap::<Key, Amount>::new();
        for (position, group) in earlier.leaks.iter().flat_map(|leak| leak.groups().enumerate()) {
            *known.entry(key(&earlier.code, &group.origin, position > 0)).or_default() += group.amount;
        }
        let mut reduce = |group: &mut Group, indirect| {
            if let Some(known) = known.get_mut(&key(&self.code, &group.origin, indirect)) {
                (group.amount, *known) = (group.amount.less(*known), known.less(group.amount));
            }
            group.amount.blocks > 0
        };
        self.leaks.retain_mut(|leak| {
            leak.indirect.retain_mut(|group| reduce(group, true));
            reduce(&mut leak.direct, false) || !leak.indirect.is_empty()
        });
        self.settle();
    }

    /// The reports of several processes as one. The top process reports last, and gives the whole its name.
    pub fn join(mut reports: Vec<Report>) -> Report {
        let mut whole = reports.pop().unwrap_or_default();
        reports.into_iter().for_each(|report| whole.absorb(report));
        whole.settle();
        whole
    }

    fn absorb(&mut self, mut other: Report) {
        let leaked =
            other.leaks.iter_mut().flat_map(|leak| std::iter::once(&mut leak.direct).chain(&mut leak.indirect));
        for group in leaked.chain(&mut other.live) {
            group.origin.stack.iter_mut().for_each(|id| *id += self.code.frames.len());
        }
        for frame in &mut other.code.frames {
            frame.module = frame.module.map(|id| id + self.code.modules.len());
        }
        self.code.frames.extend(other.code.frames);
        self.code.modules.extend(other.code.modules);
        self.leaks.extend(other.leaks);
        self.live.extend(other.live);
        self.suppressions.extend(other.suppressions);
    }
}

#[cfg(test)]
mod tests {
    use crate::report::{Amount, Report};

    #[test]
    fn joined_reports_keep_their_own_frames_and_come_largest_first() {
        let child: Report = serde_json::from_str(include_str!("../../tests/data/shop.json")).unwrap();
        let mut top = Report { program: "top".into(), ..child.clone() };
        top.code.frames.iter_mut().for_each(|frame| frame.function = Some("elsewhere".into()));
        top.leaks.drain(..1);
        let whole = Report::join(vec![child.clone(), top]);
        assert_eq!((&*whole.program, whole.leaks.len()), ("top", 2 * child.leaks.len() - 1));
        assert_eq!(whole.code.site(&whole.leaks[0].direct.origin), child.leaks[0].direct.site);
    }

    #[test]
    fn subtracting_leaves_what_is_new_wherever_the_program_was_loaded() {
        let earlier: Report = serde_json::from_str(include_str!("../../tests/data/shop.json")).unwrap();
        let mut later = earlier.clone();
        later.code.frames.iter_mut().for_each(|frame| frame.address += 4096);
        let more = Amount { bytes: 96, blocks: 2 };
        later.leaks[1].direct.amount += more;
        later.subtract(&earlier);
        assert_eq!((later.leaked, later.leaks.len()), (more, 1));
        assert_eq!(later.leaks[0].direct.site, earlier.leaks[1].direct.site);
    }
}
