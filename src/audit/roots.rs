//! The roots of a search for leaks in the process heap.
//!
//! An unmodified program registers nothing, so beside a collection's roots these are its own anonymous mappings, and
//! every block of every private heap. Manual blocks are not roots: they are what is searched for.

use super::survey::Failure;
use crate::collect::slots;
use crate::heap::process::HEAP;
use crate::os::world::{StopError, World};
use crate::os::{Span, own, proc};
use crate::trace::pool::Roster;
use crate::trace::{Marker, roots};

pub fn visit_all(world: &World, roster: &Roster, marker: &mut Marker) -> Result<(), Failure> {
    // Marking maps memory of its own, so the mappings are listed first.
    let mappings = program_mappings(world, roster)?;
    mappings.into_iter().for_each(|span| marker.add_anonymous_range(span));
    roots::visit_program(world, marker);
    for page in slots::all().flat_map(|private| private.heap.directory.pages()) {
        page.for_each_span(|word| page.live(word), |span| marker.add_anonymous_range(span));
    }
    Ok(())
}

fn push(list: &mut Vec<Span>, span: Span) -> Result<(), Failure> {
    own::try_push(list, span).ok_or(Failure::NoMemory)
}

/// The private anonymous writable mappings, less the library's own and the dead parts of stacks.
fn program_mappings(world: &World, roster: &Roster) -> Result<Vec<Span>, Failure> {
    let mut excluded = Vec::new();
    for heap in slots::all().map(|private| &private.heap).chain([&HEAP]) {
        heap.for_each_mapping(|span| push(&mut excluded, span))?;
    }
    let mut live_stacks = Vec::new();
    for thread in world.threads() {
        let stacks = thread.stacks(&|_| None).map_err(|error| Failure::Roots(StopError::NoProc(error)))?;
        if stacks[1].is_empty() {
            own::try_push(&mut live_stacks, thread.stack_pointer).ok_or(Failure::NoMemory)?;
        }
    }
    roster.stack_tops().try_for_each(|top| own::try_push(&mut live_stacks, top)).ok_or(Failure::NoMemory)?;
    live_stacks.sort_unstable();

    // Both lists have to be of the same moment, so neither may map or unmap anything as it grows.
    let (mut mappings, mut count) = (Vec::new(), 0);
    let list = |each: &mut dyn FnMut(proc::Mapping)| {
        proc::for_each_mapping(each).map_err(|error| Failure::Roots(StopError::NoProc(error)))
    };
    list(&mut |_| count += 1)?;
    mappings.try_reserve(count + 16).map_err(|_| Failure::NoMemory)?;
    let own_mappings = own::mappings().ok_or(Failure::NoMemory)?;
    list(&mut |mapping| {
        if mapping.is_private_data && mapping.is_anonymous {
            mappings.push(mapping.span);
        }
    })?;
    own_mappings.into_iter().try_for_each(|span| push(&mut excluded, span))?;
    // A thread's own stack starts its mapping, since a guard page lies below it.
    for span in &mappings {
        let lowest = live_stacks.get(live_stacks.partition_point(|&pointer| pointer < span.start));
        lowest
            .filter(|&pointer| span.contains(pointer))
            .map_or(Ok(()), |&pointer| push(&mut excluded, span.start..pointer))?;
    }
    subtract(&mappings, excluded)
}

/// The parts of `spans`, which are in order, that lie in none of the `excluded`.
fn subtract(spans: &[Span], mut excluded: Vec<Span>) -> Result<Vec<Span>, Failure> {
    excluded.sort_unstable_by_key(|span| span.start);
    let (mut parts, mut excluded, mut from) = (Vec::new(), excluded.into_iter().peekable(), 0);
    for span in spans {
        from = from.max(span.start);
        while let Some(gap) = excluded.next_if(|gap| gap.start < span.end) {
            if from < gap.start {
                push(&mut parts, from..gap.start)?;
            }
            from = from.max(gap.end);
        }
        if from < span.end {
            push(&mut parts, from..span.end)?;
        }
    }
    Ok(parts)
}

#[cfg(test)]
mod tests {
    #[test]
    fn subtraction_handles_gaps_that_overlap_or_bridge_spans() {
        let parts = super::subtract(&[10..20, 30..40, 50..60], vec![18..32, 0..5, 12..14, 13..15, 50..60]);
        assert_eq!(parts.unwrap(), [10..12, 15..18, 32..40]);
    }
}
