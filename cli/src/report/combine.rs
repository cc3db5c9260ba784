//! Operations on several reports.

use super::{Amount, Code, Group, Leak, Origin, Report};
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

/// What an earlier report had from each origin, and has yet to be taken from a later one.
#[derive(Default)]
struct Known<'a>(HashMap<Key<'a>, [Amount; 2]>);

impl<'a> Known<'a> {
    fn add(&mut self, code: &'a Code, group: &Group, indirect: bool) {
        let [amount, estimate] = self.0.entry(key(code, &group.origin, indirect)).or_default();
        *amount += group.amount;
        *estimate += group.estimate.unwrap_or_default();
    }

    /// Returns whether any block is left.
    fn reduce(&mut self, code: &'a Code, group: &mut Group, indirect: bool) -> bool {
        let known = self.0.get_mut(&key(code, &group.origin, indirect)).into_iter().flatten();
        for (known, own) in known.zip(std::iter::once(&mut group.amount).chain(&mut group.estimate)) {
            (*own, *known) = (own.less(*known), known.less(*own));
        }
        group.amount.blocks > 0
    }
}

impl Code {
    /// Takes in the frames of `other`, and returns where the first of them now is.
    pub(super) fn absorb(&mut self, mut other: Code) -> usize {
        let first_frame = self.frames.len();
        for frame in &mut other.frames {
            frame.module = frame.module.map(|id| id + self.modules.len());
        }
        self.frames.extend(other.frames);
        self.modules.extend(other.modules);
        first_frame
    }
}

impl Report {
    /// Leaves only the leaks beyond those that an earlier report had from the same origins.
    pub fn subtract(&mut self, earlier: &Report) {
        let mut known = Known::default();
        for (position, group) in earlier.leaks.iter().flat_map(|leak| leak.groups().enumerate()) {
            known.add(&earlier.code, group, position > 0);
        }
        self.leaks.retain_mut(|leak| {
            leak.indirect.retain_mut(|group| known.reduce(&self.code, group, true));
            known.reduce(&self.code, &mut leak.direct, false) || !leak.indirect.is_empty()
        });
        self.settle();
    }

    /// Does the same for the reachable heap.
    pub fn subtract_live(&mut self, earlier: &Report) {
        let mut known = Known::default();
        earlier.live.iter().for_each(|group| known.add(&earlier.code, group, false));
        self.live.retain_mut(|group| known.reduce(&self.code, group, false));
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
        let first_frame = self.code.absorb(other.code);
        let leaked = other.leaks.iter_mut().flat_map(Leak::groups_mut);
        for group in leaked.chain(&mut other.live) {
            group.origin.stack.iter_mut().for_each(|id| *id += first_frame);
        }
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
