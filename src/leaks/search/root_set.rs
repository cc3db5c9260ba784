//! The roots of a search for leaks in the process heap.
//!
//! An unmodified program registers nothing, so beside a collection's roots these are its own anonymous mappings, every
//! block of every private heap, and what the kernel holds for it. Manual blocks are not roots: they are what is searched for.

use super::reachability::Failure;
use crate::base::address::{Address, Span};
use crate::base::fallible;
use crate::collect::heaps::{AnyHeap, slots};
use crate::collect::pause::Pause;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::heap::process::HEAP;
use crate::leaks::record::{inherited, records};
use crate::os::kernel::{held, proc, threads};
use crate::os::libc::descriptors::{ThreadLayout, ThreadList};
use crate::os::libc::internals;
use crate::roots::stacks::bounds::Home;
use crate::roots::{self, Label, Root, Source, registered, stacks};
use crate::runtime::metadata;
use crate::runtime::stop::{StopError, World};

/// The roots, in the order in which they are named as holders. The program's static data comes first.
#[derive(Default)]
pub struct RootSet {
    pub list: Vec<Root>,
    /// The memory of one of the roots.
    _kernel_words: Vec<Address>,
}

impl RootSet {
    /// `given_words` are the kernel's as the command has read them, for a snapshot, which has none of its own.
    pub fn find(world: &World, given_words: Span) -> Result<RootSet, Failure> {
        let (mut list, kernel_words) = (Some(Vec::new()), kernel_words(world).ok_or(Failure::NoMemory)?);
        let mut add = |root| _ = list.take_if(|list| fallible::try_push(list, root).is_none());
        roots::for_each(world, &[Source::Statics, Source::Registered, Source::Threads], &mut add)
            .map_err(Failure::Roots)?;
        let mut add_mapping = |span| add(Root { label: Label::Mapping, span });
        program_mappings(dead_stacks(world)?)?.into_iter().for_each(&mut add_mapping);
        slots::all().for_each(|private| private.heap.for_each_page(|page| page.for_each_live_span(&mut add_mapping)));
        [Span::of(&kernel_words[..]), given_words]
            .into_iter()
            .for_each(|span| add(Root { label: Label::Kernel, span }));
        Ok(RootSet { list: list.ok_or(Failure::NoMemory)?, _kernel_words: kernel_words })
    }
}

/// Copies of the words that the kernel holds for the process, unless memory is short.
fn kernel_words(world: &World) -> Option<Vec<Address>> {
    let mut words = fallible::try_collect(world.threads().map(|thread| thread.signal_stack_start))?;
    // A filter may kill for so rare a call. The C library's lists begin in its descriptors, which are roots anyway.
    if !threads::may_be_filtered() {
        fallible::try_extend(&mut words, world.threads().map(|thread| held::robust_list(thread.id)))?;
    }
    held::add_listed(&mut words).map(|()| words)
}

/// Calls `each` with the blocks that this process does not answer for: the ignored ones, its parent's, and those that
/// it has given to the library as contexts.
pub fn for_each_kept(pause: &Pause, mut each: impl FnMut(Block)) {
    let is_child = records::is_in_fork_child();
    let pages = pause.pages().filter(|page| page.kind() == Kind::Manual);
    for page in pages.filter(|page| is_child || (page.is_recorded() && records::has_ignored())) {
        page.live_blocks()
            .filter(|&block| records::of(block).is_ignored() || (is_child && inherited::includes(block)))
            .for_each(&mut each);
    }
    for_each_context(pause, |context| {
        HEAP.directory.block_at(context).filter(|block| block.page.kind() == Kind::Manual).map_or((), &mut each)
    });
}

/// Calls `each` with the pointers that the library will hand back to the program's functions.
fn for_each_context(pause: &Pause, mut each: impl FnMut(Address)) {
    pause.attachments().for_each_context(&mut each);
    registered::for_each_context(&mut each);
    for private in slots::all() {
        each(private.context);
        AnyHeap::Private(private).attachments_if_whole().inspect(|it| it.for_each_context(&mut each));
    }
}

fn push(list: &mut Vec<Span>, span: Span) -> Result<(), Failure> {
    fallible::try_push(list, span).ok_or(Failure::NoMemory)
}

/// The parts of threads' stacks that are not in use: below each stack pointer, and all for a thread that is not running.
fn dead_stacks(world: &World) -> Result<Vec<Span>, Failure> {
    let (layout, mut dead) = (ThreadLayout::get().ok_or(Failure::Roots(StopError::UnknownLibc))?, Vec::new());
    let (first, mut is_first_used) = (Home::first(), inherited::is_unknown());
    for (thread, home) in world.threads().map(|thread| (thread, Home::of(thread))) {
        is_first_used |= home.top() == first.top();
        // Below a stack that the C library does not describe there may be other memory of the program's.
        let has_known_start = matches!(home, Home::Known(_) | Home::Below { is_first: true, .. });
        if has_known_start && stacks::frames_at_home(thread, home).is_some() {
            push(&mut dead, Span::new(home.whole().map_err(Failure::Roots)?.span.start, thread.stack_pointer))?;
        }
    }
    if !is_first_used {
        push(
            &mut dead,
            Span::new(first.whole().map_err(Failure::Roots)?.span.start, internals::first_stack_arguments().start),
        )?;
    }
    let mut outcome = Ok(());
    layout.for_each_descriptor(|descriptor, list| {
        let may_hold_inherited = list == ThreadList::Cached && inherited::is_unknown();
        if !world.includes(descriptor) && !may_hold_inherited {
            outcome = outcome.and(descriptor.stack().map_or(Ok(()), |stack| push(&mut dead, stack.span)));
        }
    });
    outcome.map(|()| dead)
}

/// The private anonymous writable mappings and io_uring's queues, less the library's own and the `excluded`.
fn program_mappings(mut excluded: Vec<Span>) -> Result<Vec<Span>, Failure> {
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
    let mut add = |mapping: proc::Mapping| {
        if (mapping.is_private_data && mapping.is_anonymous) || mapping.is_ring {
            has_room &= mappings.len() < mappings.capacity();
            mappings.extend(has_room.then_some(mapping.span));
        }
    };
    let (own_mappings, listed) = metadata::mappings_during(|| list(&mut add)).ok_or(Failure::NoMemory)?;
    listed?;
    if !has_room {
        return Err(Failure::NoMemory);
    }
    own_mappings.into_iter().try_for_each(|span| push(&mut excluded, span))?;
    subtract(&mappings, excluded)
}

/// The parts of `spans`, which are in order, that lie in none of the `excluded`.
fn subtract(spans: &[Span], mut excluded: Vec<Span>) -> Result<Vec<Span>, Failure> {
    excluded.sort_unstable_by_key(|span| span.start);
    let (mut parts, mut excluded, mut from) = (Vec::new(), excluded.into_iter().peekable(), Address::NULL);
    for span in spans {
        from = from.max(span.start);
        while let Some(gap) = excluded.next_if(|gap| gap.start < span.end) {
            if from < gap.start {
                push(&mut parts, Span::new(from, gap.start))?;
            }
            from = from.max(gap.end);
        }
        if from < span.end {
            push(&mut parts, Span::new(from, span.end))?;
        }
    }
    Ok(parts)
}

#[cfg(test)]
mod tests {
    #[test]
    fn subtraction_handles_gaps_that_overlap_or_bridge_spans() {
        use super::{Address, Span};
        let spans = |ends: &[[usize; 2]]| -> Vec<_> {
            ends.iter().map(|it| Span::new(Address::new(it[0]), Address::new(it[1]))).collect()
        };
        let excluded = spans(&[[18, 32], [0, 5], [12, 14], [13, 15], [50, 60]]);
        let parts = super::subtract(&spans(&[[10, 20], [30, 40], [50, 60]]), excluded);
        assert_eq!(parts.unwrap(), spans(&[[10, 12], [15, 18], [32, 40]]));
    }
}
