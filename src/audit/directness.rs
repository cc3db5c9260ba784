//! Telling direct leaks from indirect ones, with one head for each leaked cycle.
//!
//! The first pass marks from each leak that is still unmarked, and remembers those. The second starts over and takes
//! them last to first. Nothing that came earlier can reach a later one, or it would have marked it, so each that is
//! still unmarked is in a group that no other leak refers to. Both passes are linear.

use super::survey::{Failure, Survey};
use crate::collect::attachments::Attachments;
use crate::collect::keeper::{Keeper, Observer};
use crate::heap::block::Block;
use crate::os::lock::Lock;
use crate::os::own;
use crate::os::relaxed::Relaxed;
use crate::trace::{Marker, Thoroughness};

/// Told of each leaked block. A direct leak comes first, then the indirect ones that it is the first to reach.
pub type Report<'a> = &'a mut (dyn FnMut(Block, Directness) + Send);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Directness {
    Direct,
    Indirect,
}

struct Reporter<'a> {
    is_leak: &'a (dyn Fn(Block) -> bool + Sync),
    report: Lock<(Report<'a>, Directness)>,
}

impl Observer for Reporter<'_> {
    fn marked(&self, block: Block) {
        if (self.is_leak)(block) {
            let (report, directness) = &mut *self.report.lock();
            report(block, core::mem::replace(directness, Directness::Indirect));
        }
    }
}

/// Reports the unmarked blocks for which `is_leak` holds. Afterwards the marks are as they were.
pub fn classify<'a>(
    survey: &Survey,
    attachments: &Attachments,
    is_leak: &'a (dyn Fn(Block) -> bool + Sync),
    report: Report<'a>,
) -> Result<(), Failure> {
    let tracer = &survey.halt.tracer;
    let words = || survey.pages().flat_map(|page| (0..page.words()).map(|word| page.marks(word)));
    if words().all(|marks| marks.get() == u64::MAX) {
        return Ok(());
    }
    let mut reachable = Vec::new();
    reachable.try_reserve_exact(words().count()).map_err(|_| Failure::NoMemory)?;
    reachable.extend(words().map(Relaxed::get));
    let start_over = || words().zip(&reachable).for_each(|(marks, &saved)| marks.set(saved));
    let flood = |keeper: &Keeper, marker: &mut Marker, block: Block| {
        marker.work_alone();
        keeper.keep(marker, block.address());
        marker.drain();
    };

    let keeper = Keeper::new(tracer, false).with_ephemerons(attachments);
    let (mut starts, mut has_room) = (Vec::new(), true);
    let first = tracer.trace(&keeper, |marker| {
        let unmarked = survey.pages().flat_map(|page| page.blocks(|word| !page.marks(word).get()));
        for block in unmarked.filter(|&block| !block.survives() && is_leak(block)) {
            has_room &= own::try_push(&mut starts, block.address()).is_some();
            flood(&keeper, marker, block);
        }
    });
    start_over();

    let reporter = Reporter { is_leak, report: Lock::new((report, Directness::Direct)) };
    let keeper = keeper.observed_by(Some(&reporter));
    let second = tracer.trace(&keeper, |marker| {
        for block in starts.iter().rev().filter_map(|&start| tracer.heap.directory.hunk_at(start)) {
            reporter.report.lock().1 = Directness::Direct;
            flood(&keeper, marker, block);
        }
    });
    start_over();
    if has_room && [first, second] == [Thoroughness::Once; 2] { Ok(()) } else { Err(Failure::NoMemory) }
}
