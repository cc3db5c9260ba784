//! Weak references: ephemerons, whose value lives only as long as their key.
//!
//! Each is a block that is linked into two lists: that of its key, and that of its value. So marking a key finds the
//! values that wait for it in constant time, and freeing or moving either block finds the references to update.

use core::cell::Cell;
use core::sync::atomic::AtomicUsize;

use super::attachments::{Attachment, Attachments, Scope};
use super::{AnyHeap, policy};
use crate::heap::block::Block;
use crate::heap::directory::Directory;
use crate::heap::kind::Kind;
use crate::os::relaxed::Relaxed;
use crate::os::sys::Errno;
use crate::trace::types::WEAK;

pub const KEY: usize = 0;
pub const VALUE: usize = 1;

/// One of a weak reference's two targets.
#[repr(C)]
struct Link {
    /// Any address in the block, or 0. It is read with no lock.
    target: AtomicUsize,
    /// The start of that block.
    block: Cell<usize>,
    next: Cell<usize>,
    previous: Cell<usize>,
}

#[repr(C)]
struct Weak([Link; 2]);

/// The link of the weak reference at `address` for this role.
fn link(address: usize, role: usize) -> &'static Link {
    // SAFETY: only the addresses of blocks of the weak type are passed, and those are zeroed and large enough.
    &unsafe { &*(address as *const Weak) }.0[role]
}

/// The weak references that have a block in this role. The one just returned may be unlinked.
fn list(attachment: &Attachment, role: usize) -> impl Iterator<Item = usize> + use<> {
    let some = |address| Some(address).filter(|&address| address != 0);
    core::iter::successors(some(attachment.weaks[role].get()), move |&weak| some(link(weak, role).next.get()))
}

/// Makes a weak reference in the heap of `key`.
pub fn new(key: usize, value: usize) -> Result<usize, Errno> {
    let targets = || {
        let (owner, key_block) = AnyHeap::find_start(key).filter(|(_, block)| block.page.kind() != Kind::Manual)?;
        let value_block = if value == 0 { None } else { Some(owner.heap().directory.block_at(value)?) };
        Some((owner, [Some(key_block), value_block]))
    };
    let (owner, _) = targets().ok_or(Errno::INVALID)?;
    let weak = policy::allocate(owner, WEAK, size_of::<Weak>()).ok_or(Errno::NO_MEMORY)?;
    let mut attachments = owner.attachments();
    let (_, blocks) = targets().ok_or(Errno::INVALID)?;
    attachments.table.try_reserve(3)?;
    attachments.entry(owner.heap().directory.hunk_at(weak).expect("a new block")).is_weak.set(true);
    for (role, target) in [(KEY, key), (VALUE, value)] {
        let Some(block) = blocks[role] else { continue };
        let (link, first) = (link(weak, role), attachments.entry(block).weaks[role].replace(weak));
        link.target.set(target);
        link.block.set(block.address());
        link.next.set(first);
        if first != 0 {
            self::link(first, role).previous.set(weak);
        }
    }
    Ok(weak)
}

/// The key or the value of the weak reference at `address`.
pub fn target(address: usize, role: usize) -> Result<usize, Errno> {
    let (_, block) = AnyHeap::find_start(address).ok_or(Errno::INVALID)?;
    let target = (block.type_id() == WEAK).then(|| link(address, role).target.get());
    target.ok_or(Errno::INVALID)
}

/// Points the weak references to the block at `old` at its successor.
pub(super) fn retarget(attachment: &Attachment, old: usize, new: Block) {
    for link in [KEY, VALUE].into_iter().flat_map(|role| list(attachment, role).map(move |weak| link(weak, role))) {
        link.target.set(new.address() + (link.target.get() - old).min(new.size() - 1));
        link.block.set(new.address());
    }
}

impl Attachments {
    /// Makes the neighbours in a list, or its head, lead to `forward` and to `back` in place of this link.
    fn bypass(&self, at: &Link, role: usize, forward: usize, back: usize) {
        match at.previous.get() {
            0 => self.get(at.block.get()).expect("a target has an entry").weaks[role].set(forward),
            previous => link(previous, role).next.set(forward),
        }
        if at.next.get() != 0 {
            link(at.next.get(), role).previous.set(back);
        }
    }

    fn unlink(&self, weak: usize, role: usize) {
        let at = link(weak, role);
        if at.target.get() != 0 {
            self.bypass(at, role, at.next.get(), at.previous.get());
            at.target.set(0);
        }
    }

    fn clear(&self, weak: usize) {
        self.unlink(weak, VALUE);
        self.unlink(weak, KEY);
        self.get(weak).inspect(|attachment| attachment.is_weak.set(false));
    }

    /// Clears the weak references whose key is the block at `address`, the value of those whose value it is, and the
    /// block itself if it is one.
    pub(super) fn clear_weaks_of(&self, address: usize) {
        let Some(attachment) = self.get(address) else { return };
        list(attachment, KEY).for_each(|weak| self.clear(weak));
        list(attachment, VALUE).for_each(|weak| self.unlink(weak, VALUE));
        if attachment.is_weak.get() {
            self.clear(address);
        }
    }

    /// Clears the weak references whose keys are not marked.
    pub(super) fn clear_dead_keys(&self, scope: Scope) {
        self.for_each(scope, |block, attachment| {
            if !block.survives() {
                list(attachment, KEY).for_each(|weak| self.clear(weak));
            }
        });
    }

    /// Calls `keep` with the values that live because `block` has just been marked, as a key or as a weak reference.
    pub(super) fn values_kept_by(&self, directory: &Directory, block: Block, mut keep: impl FnMut(usize)) {
        let Some(attachment) = self.get(block.address()) else { return };
        let survives = |address| directory.hunk_at(address).is_some_and(Block::survives);
        list(attachment, KEY).filter(|&weak| survives(weak)).for_each(|weak| keep(link(weak, VALUE).target.get()));
        value_if_kept(directory, block, attachment).map(keep);
    }

    /// After a pack has moved the weak reference that is now at `weak`, or its targets or neighbours.
    pub(super) fn forward_weak(&self, weak: usize, forward: impl Fn(usize) -> usize) {
        for (role, at) in [KEY, VALUE].map(|role| (role, link(weak, role))) {
            if at.target.get() != 0 {
                at.target.set(forward(at.target.get()));
                [&at.block, &at.next, &at.previous].iter().for_each(|field| field.update(&forward));
                self.bypass(at, role, weak, weak);
            }
        }
    }
}

/// The value of `block`, if that is a weak reference which is marked, as its key is.
pub(super) fn value_if_kept(directory: &Directory, block: Block, attachment: &Attachment) -> Option<usize> {
    let value = (attachment.is_weak.get() && block.survives()).then(|| link(block.address(), VALUE).target.get())?;
    (value != 0 && directory.hunk_at(link(block.address(), KEY).target.get())?.survives()).then_some(value)
}
