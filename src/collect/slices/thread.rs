//! The marking thread: a helper that does a collection's backlog while the program runs.
//!
//! It works in short *bursts*, under the lock of the collection's state. So it is busy during each, and between two of
//! them it is stopped like any thread, with all its work back in the backlog. What it does puts the next slice off.

use crate::base::relaxed::Relaxed;
use crate::collect::heaps::AnyHeap;
use crate::collect::progress::{Phase, Sliced};
use crate::collect::visitors::MarkVisitor;
use crate::heap::process::HEAP;
use crate::os::kernel::{process, time};
use crate::runtime::stop::context::Context;
use crate::trace::{Beside, Tracer};

/// A stop waits up to this long for the thread. Shorter bursts spend more on taking their work up again.
const BURST_NS: u64 = 100_000;

/// Marks until there is nothing that it can do.
pub(super) fn run() {
    let progress = &AnyHeap::Process.collector().progress;
    Context::with_own(|own| {
        while !progress.is_awaited.get()
            && let Some(sliced) = &mut progress.lock().sliced
            && sliced.backlog.has_work_for_thread()
            && !sliced.is_broken
        {
            let ns = burst(sliced, own);
            progress.credit(sliced, ns, AnyHeap::Process.spent());
        }
    })
}

/// Returns its time.
fn burst(sliced: &mut Sliced, own: &Context) -> u64 {
    let (start_ns, held) = (time::now_ns(), HEAP.hold_pages());
    // Another thread may put a filter on this one at any time.
    let beside = Beside { may_copy: process::is_unfiltered() };
    // SAFETY: the slice that sent this thread has shared the marks, and any other marker runs in a pause.
    let tracer = unsafe { Tracer::beside(&held, beside, own) };
    let visitor = MarkVisitor::new(&tracer, false).at_offsets(sliced.offsets);
    let outcome =
        tracer.trace_until(start_ns + BURST_NS, &visitor, &mut sliced.backlog, |marker, it| _ = marker.catch_up(it));
    let ns = time::now_ns() - start_ns;
    sliced.is_broken = outcome.is_none();
    [&mut sliced.round_ns, &mut sliced.spent_ns, &mut sliced.thread_ns].into_iter().for_each(|total| *total += ns);
    if sliced.phase == Phase::Drain && sliced.backlog.is_empty() {
        sliced.end_round();
    }
    ns
}
