//! The roots of a search for leaks in the process heap.
//!
//! An unmodified program registers nothing, so beside a collection's roots these are its own anonymous mappings, and
//! every block of every private heap. Manual blocks are not roots: they are what is searched for.

use hunkgc_report_format::Root;

use super::origins::records;
use super::survey::Failure;
use super::{area, inherited};
use crate::collect::slots;
use crate::heap::block::Block;
use crate::heap::kind::Kind;
use crate::heap::process::HEAP;
use crate::os::descriptors::{List, ThreadLayout};
use crate::os::stack::Context;
use crate::os::world::{StopError, World};
use crate::os::{Span, arch, glibc, objects, own, proc};
use crate::trace::{Marker, Reference, roots};

/// Ranges of words, each with what a report calls it. Static data comes first, and the program's before any library's.
pub struct Roots(pub Vec<(Root, Span)>);

impl Roots {
    pub fn find(world: &World) -> Result<Roots, Failure> {
        let layout = ThreadLayout::get().ok_or(Failure::Roots(StopError::UnknownLibc))?;
        let (mut roots, mut dead, mut has_room) = (Vec::new(), Vec::new(), true);
        let mut add =
            |root, span: Span| has_room &= span.is_empty() || own::try_push(&mut roots, (root, span)).is_some();
        // The heap's own record has addresses that lie in large blocks.
        let heap = &raw const HEAP as usize..&raw const HEAP as usize + size_of_val(&HEAP);
        let is_complete = objects::for_each_data_segment(|span| {
            for part in [span.start..span.end.min(heap.start), span.start.max(heap.end)..span.end] {
                add(Root::Static { address: part.start as u64 }, part);
            }
        });
        is_complete.then_some(()).ok_or(Failure::Roots(StopError::HiddenObject))?;
        roots::for_each_range(|span| add(Root::Registered { address: span.start as u64 }, span));
        for thread in world.threads() {
            add(Root::ThreadLocal { tid: thread.id.0 }, layout.descriptor(thread.thread_pointer).with_locals());
        }
        for thread in world.threads() {
            let stacks = thread.stacks(&|address| HEAP.directory.block_at(address).map(Block::span));
            let stacks = stacks.map_err(|error| Failure::Roots(StopError::NoProc(error)))?;
            if stacks[1].is_empty() {
                push(&mut dead, below_pointer(thread, layout))?;
            }
            stacks
                .into_iter()
                .chain(thread.registers.clone())
                .for_each(|span| add(Root::Stack { tid: thread.id.0 }, span));
        }
        let mut unnamed = |span: Span| add(Root::Mapping { address: span.start as u64 }, span);
        unnamed(glibc::first_stack_arguments());
        ended_threads(world, layout, &mut dead, &mut unnamed)?;
        program_mappings(world, dead)?.into_iter().for_each(unnamed);
        for private in slots::all() {
            let root = Root::Mapping { address: private.heap.directory.span().start as u64 };
            private
                .heap
                .directory
                .pages()
                .for_each(|page| page.for_each_span(|word| page.live(word), |span| add(root, span)));
        }
        if has_room { Ok(Roots(roots)) } else { Err(Failure::NoMemory) }
    }

    pub fn visit(&self, world: &World, marker: &mut Marker) {
        for (root, span) in self.0.iter().cloned() {
            match root {
                Root::Stack { .. } => marker.visit_frames(span),
                Root::Mapping { .. } => marker.add_anonymous_range(span),
                _ => marker.add_range(span),
            }
        }
        // A stack may itself be a block.
        world
            .threads()
            .for_each(|thread| _ = marker.visit(thread.stack_pointer + arch::RED_ZONE, Reference::Conservative));
        for_each_kept(|block| _ = marker.mark(block.address()));
    }
}

/// Calls `each` with the blocks that this process does not answer for: the ignored ones, and its parent's.
pub fn for_each_kept(mut each: impl FnMut(Block)) {
    let is_child = records::is_in_fork_child();
    let pages = HEAP.directory.pages().filter(|page| page.kind() == Kind::Manual);
    for page in pages.filter(|page| is_child || (page.is_recorded() && records::has_ignored())) {
        let blocks = page.blocks(|word| page.live(word));
        blocks
            .filter(|&block| records::of(block).is_ignored() || (is_child && inherited::includes(block)))
            .for_each(&mut each);
    }
}

fn push(list: &mut Vec<Span>, span: Span) -> Result<(), Failure> {
    own::try_push(list, span).ok_or(Failure::NoMemory)
}

/// The dead part of the stack that glibc gave a thread, or that the program gave glibc.
fn below_pointer(thread: &Context, layout: ThreadLayout) -> Span {
    let stack = layout.descriptor(thread.thread_pointer).stack();
    stack.filter(|stack| stack.contains(&thread.stack_pointer)).map_or(0..0, |stack| stack.start..thread.stack_pointer)
}

/// Adds the stacks of threads that are not the program's running ones to `dead`, and passes on what lives on in them.
fn ended_threads(
    world: &World,
    layout: ThreadLayout,
    dead: &mut Vec<Span>,
    mut root: impl FnMut(Span),
) -> Result<(), Failure> {
    let mut running = own::try_collect(world.threads().map(|thread| thread.thread_pointer)).ok_or(Failure::NoMemory)?;
    running.sort_unstable();
    let mut outcome = Ok(());
    layout.for_each_descriptor(|descriptor, list| {
        if running.binary_search(&descriptor.thread_pointer).is_ok() {
            return;
        }
        let kept = match list {
            List::Cached => Some(descriptor.table_pointer()).filter(|_| !inherited::is_unknown()),
            _ if descriptor.has_ended() => Some(descriptor.span()),
            // It is one of the library's markers, or is about to start.
            _ => Some(descriptor.with_locals()),
        };
        if let Some(kept) = kept {
            root(kept);
            outcome = outcome.and(descriptor.stack().map_or(Ok(()), |stack| push(dead, stack)));
        }
    });
    outcome
}

/// The dead part of the process's first stack, which is the mapping `stack`.
fn below_first_pointer(world: &World, stack: &Span) -> Span {
    let is_at_home = |thread: &&Context| thread.stacks(&|_| None).is_ok_and(|stacks| stacks[1].is_empty());
    let uses_it =
        |thread: &Context| thread.stacks(&|_| None).is_ok_and(|all| all.iter().any(|it| stack.contains(&it.end)));
    match world.threads().filter(|thread| stack.contains(&thread.stack_pointer)).find(is_at_home) {
        Some(thread) => stack.start..thread.stack_pointer,
        None if inherited::is_unknown() || world.threads().any(uses_it) => 0..0,
        None => stack.start..glibc::first_stack_arguments().start,
    }
}

/// The private anonymous writable mappings, less the library's own and the `excluded`.
fn program_mappings(world: &World, mut excluded: Vec<Span>) -> Result<Vec<Span>, Failure> {
    push(&mut excluded, area::stack())?;
    for heap in slots::all().map(|private| &private.heap).chain([&HEAP]) {
        heap.for_each_mapping(|span| push(&mut excluded, span))?;
    }
    // Both lists have to be of the same moment, so neither may map or unmap anything as it grows.
    let (mut mappings, mut count, mut has_room) = (Vec::new(), 0, true);
    let list = |each: &mut dyn FnMut(proc::Mapping)| {
        proc::for_each_mapping(each).map_err(|error| Failure::Roots(StopError::NoProc(error)))
    };
    list(&mut |_| count += 1)?;
    mappings.try_reserve(count + 16).map_err(|_| Failure::NoMemory)?;
    let own_mappings = own::mappings().ok_or(Failure::NoMemory)?;
    list(&mut |mapping| {
        if mapping.is_private_data && mapping.is_anonymous {
            has_room &= mappings.len() < mappings.capacity();
            mappings.extend(has_room.then_some(mapping.span));
        }
    })?;
    if !has_room {
        return Err(Failure::NoMemory);
    }
    own_mappings.into_iter().try_for_each(|span| push(&mut excluded, span))?;
    if let Some(stack) = mappings.iter().find(|span| span.contains(&glibc::first_stack_top())) {
        push(&mut excluded, below_first_pointer(world, stack))?;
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
