//! Telling direct leaks from indirect ones, with one head for each leaked cycle.
//!
//! The first pass marks from each leak that is still unmarked, and remembers those. The second starts over and takes
//! them last to first. Nothing that came earlier can reach a later one, or it would have marked it, so each that is
//! still unmarked is in a group that no other leak refers to. Both passes are linear.
//!
//! A leak report builds a graph instead (`leaks/search/graph.rs`), since it also needs each cycle's members and all the
//! sites that reach a block. An audit cannot use that graph: a weak reference keeps its value only together with its key,
//! which no edge can say, and here a whole private heap may be garbage, for which one bit a block is far less than a node.

use crate::base::fallible;
use crate::collect::attached::Attachments;
use crate::collect::visitors::{MarkVisitor, Observer};
use crate::heap::page::Page;
use crate::heap::page::block::Block;
use crate::heap::rest::SavedMarks;
use crate::leaks::search::reachability::{Failure, Reachability};
use crate::runtime::lock::Lock;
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
    reachability: &Reachability,
    attachments: &Attachments,
    is_leak: &'a (dyn Fn(Block) -> bool + Sync),
    report: Report<'a>,
) -> Result<(), Failure> {
    let (pause, tracer) = (reachability.pause, reachability.pause.tracer());
    let unmarked = || pause.pages().flat_map(Page::unmarked_blocks);
    if unmarked().next().is_none() {
        return Ok(());
    }
    let reachable = SavedMarks::of(tracer.rest()).ok_or(Failure::NoMemory)?;
    let flood = |visitor: &MarkVisitor, marker: &mut Marker, block: Block| {
        marker.work_alone();
        visitor.keep(marker, block.address());
        marker.drain();
    };

    let visitor = MarkVisitor::new(tracer, false).with_ephemerons(attachments);
    let (mut starts, mut has_room) = (Vec::new(), true);
    let first = tracer.trace(&visitor, |marker| {
        for block in unmarked().filter(|&block| !block.survives() && is_leak(block)) {
            has_room &= fallible::try_push(&mut starts, block.address()).is_some();
            flood(&visitor, marker, block);
        }
    });
    reachable.restore();

    let reporter = Reporter { is_leak, report: Lock::new((report, Directness::Direct)) };
    let visitor = visitor.observed_by(Some(&reporter));
    let second = tracer.trace(&visitor, |marker| {
        for block in starts.iter().rev().filter_map(|&start| tracer.heap.directory.hunk_at(start)) {
            reporter.report.lock().1 = Directness::Direct;
            flood(&visitor, marker, block);
        }
    });
    reachable.restore();
    if has_room && [first, second] == [Thoroughness::Once; 2] { Ok(()) } else { Err(Failure::NoMemory) }
}
