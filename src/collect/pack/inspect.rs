//! What `move=always` does to show a program's mistakes: it spoils the old places, and looks at every exact reference.
//!
//! A pointer just past a full hunk cannot be told from one to the next block. So under this option a request that would
//! fill its hunk is *padded* to the next class, and such a pointer then lands in the padding.

use crate::base::WORD;
use crate::base::address::{Address, Span};
use crate::base::text::Escaped;
use crate::collect::attached::Attachments;
use crate::heap::page::block::Block;
use crate::heap::page::class::{Class, PAGE};
use crate::heap::page::kind::Kind;
use crate::os::kernel::probe;
use crate::os::libc::direct;
use crate::os::output::say_once;
use crate::trace::{Marker, Reference, Treat, Visitor, types};

/// A word of these is no address, no small number and no NaN.
const SPOILED: u8 = 0xdb;

fn usable_size(size: usize) -> Option<usize> {
    Class::of(size).map(Class::size).or_else(|| size.checked_next_multiple_of(PAGE))
}

/// Whether the end of a block of this size would be the start of another.
pub fn needs_padding(size: usize) -> bool {
    usable_size(size) == Some(size)
}

/// # Safety
/// The span must be the old place of a block that has moved.
pub(super) unsafe fn spoil(span: Span) {
    // SAFETY: the caller vouches that nothing uses these bytes.
    unsafe { direct::set_bytes(span.start.as_ptr(), SPOILED.into(), span.len()) };
}

/// The visitor that tells of suspect references, once for each kind of mistake.
pub(super) struct Inspector<'a>(pub &'a Attachments);

impl Inspector<'_> {
    fn ends_at(&self, block: Block, address: Address) -> bool {
        let offset = address - block.address();
        needs_padding(offset) && usable_size(offset + 1) == Some(block.size()) && self.0.is_padded(block)
    }
}

impl Visitor for Inspector<'_> {
    fn treats(&self, reference: Reference) -> Treat {
        if reference == Reference::Exact { Treat::Ask } else { Treat::Skip }
    }

    fn visit(&self, marker: &mut Marker, value: Address, _: Reference) -> Address {
        let directory = &marker.tracer().heap.directory;
        match directory.block_at(value) {
            Some(block) if self.ends_at(block, value) => tell_of_end(block, value),
            None if directory.span().contains(value - 1) => {
                match directory.block_at(value - 1).filter(|block| block.page.kind() != Kind::Manual) {
                    Some(block) => tell_of_end(block, value),
                    None if is_spoiled(value) => tell_of_stale(value),
                    None => {}
                }
            }
            _ => {}
        }
        value
    }
}

fn is_spoiled(address: Address) -> bool {
    probe::try_read::<[u8; WORD]>(address.align_down(WORD)) == Some([SPOILED; WORD])
}

#[cold]
fn tell_of_end(block: Block, pointer: Address) {
    let (start, name) = (block.address(), Escaped(types::name(block.type_id())));
    say_once!(
        "the visited pointer {pointer} is probably one past the end of the {}-byte {name} block at {start}, and may follow the next block; visit the start, and add the offset again",
        pointer - start
    );
}

#[cold]
fn tell_of_stale(pointer: Address) {
    say_once!(
        "the visited pointer {pointer} leads to where a block was before it moved; store what gc_visit returns, and keep no other copy across a safepoint"
    );
}
