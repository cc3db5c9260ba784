//! The roots outside threads: static data, the client's ranges, and whatever it pushes when asked.

use core::ffi::c_int;

use hunkgc::embed::{
    Address, AddressMap, Fork, Lock, Marker, Pause, Span, StopError, WORD, World, address_map, fallible,
    for_each_static, probe,
};

use super::threads::in_heap;
use super::world;
use crate::base::lock;
use crate::base::messages::fail;
use crate::base::settings::{GC_no_dls, GC_push_other_roots, Text, Variable};

/// A range up to this size is scanned at once, which seldom needs a probe for unreadable pages.
const SHORT: usize = 1024;

struct Roots {
    /// The end of the range at each start.
    ranges: AddressMap<Address>,
    /// By their starts. They may overlap.
    excluded: Vec<Span>,
    /// Atomic uncollectable blocks.
    kept: AddressMap<()>,
}

static ROOTS: Lock<Roots> = Lock::new(Roots { ranges: address_map(), excluded: Vec::new(), kept: address_map() });

/// It gets an object's path and a segment's start and size, and says whether that holds roots.
type Filter = extern "C" fn(Text, Address, usize) -> c_int;

static FILTER: Variable<Option<Filter>> = Variable::new(None);

/// The marker, while the client pushes other roots.
static LENT: Variable<Address> = Variable::new(Address::NULL);

/// Runs `work` with that marker, if the client is pushing on this thread.
pub fn with_lent<T>(work: impl FnOnce(&mut Marker) -> T) -> Option<T> {
    // SAFETY: the marker is the collecting thread's, and does nothing else until the client returns.
    lock::is_mine().then(|| unsafe { LENT.get().as_ptr::<Marker>().as_mut() })?.map(work)
}

fn push(marker: &mut Marker, span: Span) {
    if span.len() <= SHORT { marker.visit_range(span) } else { marker.add_range(span) }
}

impl Roots {
    /// Pushes the parts of `span` that are not excluded, and returns their bytes.
    fn push_included(&self, span: Span, mut push: impl FnMut(Span)) -> usize {
        let (mut start, mut bytes) = (span.start, 0);
        let gaps = self.excluded.iter().filter(|gap| gap.start < span.end).cloned();
        for gap in gaps.chain(core::iter::once(Span::sized(span.end, 0))) {
            if start < gap.start {
                push(Span::new(start, gap.start));
                bytes += gap.start - start;
            }
            start = start.max(gap.end);
        }
        bytes
    }
}

/// Calls `each` with the static data of the loaded objects, as far as the client wants it scanned.
fn for_each_found(world: &World, each: impl FnMut(Span)) -> Result<(), StopError> {
    let wants = |span: Span, path| FILTER.get().is_none_or(|wants| wants(path, span.start, span.len()) != 0);
    if GC_no_dls.get() == 0 { for_each_static(world, wants, each) } else { Ok(()) }
}

/// Visits all but those that the client pushes, with the world stopped. Returns the bytes of those that are static.
pub fn visit_known(pause: &Pause, marker: &mut Marker) -> usize {
    let (world, mut bytes) = (pause.world().expect("the process heap"), 0);
    // The client's filter runs with the table unlocked, since it may add to it.
    let outcome =
        for_each_found(world, |span| bytes += ROOTS.lock().push_included(span, |it| pause.add_static(marker, it)));
    let _ = outcome.inspect_err(|&error| marker.tracer().fail(error));
    let roots = ROOTS.lock();
    roots
        .ranges
        .iter()
        .for_each(|(&start, &end)| bytes += roots.push_included(Span::new(start, end), |it| push(marker, it)));
    roots.kept.keys().for_each(|&block| _ = marker.mark(block));
    bytes
}

/// The same, with those that the client pushes.
pub fn visit(pause: &Pause, marker: &mut Marker) -> usize {
    let bytes = visit_known(pause, marker);
    LENT.set(Address::of(marker.as_c()));
    GC_push_other_roots.get().inspect(|push_others| push_others());
    LENT.set(Address::NULL);
    bytes
}

/// Keeps a block until it is [`release`]d, unless memory is short.
pub fn keep(block: Address) -> Option<()> {
    let mut roots = ROOTS.lock();
    roots.kept.try_reserve(1).ok().map(|()| _ = roots.kept.insert(block, ()))
}

pub fn release(block: Address) {
    ROOTS.lock().kept.remove(&block);
}

pub fn at_fork(step: Fork) {
    ROOTS.at_fork(step);
}

#[unsafe(no_mangle)]
extern "C" fn GC_add_roots(start: Address, end: Address) {
    let mut roots = ROOTS.lock();
    if roots.ranges.try_reserve(1).is_err() {
        drop(roots);
        fail(format_args!("no memory to add the roots at {start}"));
    }
    let known = roots.ranges.entry(start).or_insert(start);
    *known = end.max(*known);
}

#[unsafe(no_mangle)]
extern "C" fn GC_remove_roots(low: Address, high: Address) {
    ROOTS.lock().ranges.retain(|&start, &mut end| start < low || end > high);
}

/// Static data is found afresh by each collection, so only `GC_no_dls` removes that.
#[unsafe(no_mangle)]
extern "C" fn GC_clear_roots() {
    ROOTS.lock().ranges.clear();
}

/// Short of memory the range stays a root, which can only keep garbage.
#[unsafe(no_mangle)]
extern "C" fn GC_exclude_static_roots(start: Address, end: Address) {
    let excluded = &mut ROOTS.lock().excluded;
    if start < end && fallible::try_push(excluded, Span::new(start, end)).is_some() {
        excluded.sort_unstable_by_key(|span| span.start);
    }
}

#[unsafe(no_mangle)]
extern "C" fn GC_clear_exclusion_table() {
    ROOTS.lock().excluded.clear();
}

#[unsafe(no_mangle)]
extern "C" fn GC_push_all(start: Address, end: Address) {
    with_lent(|marker| push(marker, Span::new(start, end.max(start))));
}

/// Writes to what the client pushes are not tracked, so every page counts as dirty.
#[unsafe(no_mangle)]
extern "C" fn GC_push_conditional(start: Address, end: Address, _all: c_int) {
    GC_push_all(start, end)
}

/// The range is taken for a stack, so a pointer counts at any offset.
#[unsafe(no_mangle)]
extern "C" fn GC_push_all_eager(start: Address, end: Address) {
    with_lent(|marker| {
        probe::for_each_readable(Span::new(start, end.max(start)).aligned_inward(WORD), |part| {
            // SAFETY: the part is readable, and its ends are aligned.
            part.step_by(WORD).for_each(|place| _ = marker.mark(unsafe { place.read() }))
        })
    });
}

/// Every collection marks from the finalizers' tables in any case.
#[unsafe(no_mangle)]
extern "C" fn GC_push_finalizer_structures() {}

#[unsafe(no_mangle)]
extern "C" fn GC_register_has_static_roots_callback(filter: Option<Filter>) {
    FILTER.set(filter);
}

/// Whether `pointer` is in a root that collections find by themselves, and not in one that the client has added.
#[unsafe(no_mangle)]
extern "C" fn GC_is_tmp_root(pointer: Address) -> c_int {
    let mut is_found = false;
    let mut search = |world: &World| for_each_found(world, |span| is_found |= span.contains(pointer));
    let _ = in_heap(|| world::at_rest(&lock::hold(), "GC_is_tmp_root", |_, world| search(world)));
    is_found.into()
}
