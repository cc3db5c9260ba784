//! Weak references: ephemerons, whose value lives only as long as their key.
//!
//! Each is a block that is linked into two lists: that of its key, and that of its value. So marking a key finds the
//! values that wait for it in constant time, and freeing or moving either block finds the references to update.

use crate::base::relaxed::Relaxed;
use core::cell::Cell;
use core::ptr::NonNull;

use super::{Attachment, Attachments, Scope};
use crate::base::address::{Address, AtomicAddress};
use crate::base::errno::Errno;
use crate::heap::page::block::Block;
use crate::heap::page::directory::Directory;
use crate::trace::types::WEAK;

/// What a block is to a weak reference.
#[derive(Clone, Copy)]
pub enum Role {
    Key,
    Value,
}

const ROLES: [Role; 2] = [Role::Key, Role::Value];

/// One of a weak reference's two targets.
#[repr(C)]
struct Link {
    /// Any address in the block, or null. It is read with no lock.
    target: AtomicAddress,
    /// The start of that block.
    block: Cell<Address>,
    next: Cell<Option<Weak>>,
    previous: Cell<Option<Weak>>,
}

/// A block of the weak type. It leaves all lists before it is freed, so one that a list leads to is live.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Weak(NonNull<[Link; 2]>);

impl Weak {
    pub const SIZE: usize = size_of::<[Link; 2]>();

    /// The weak reference that a live block is, if it is one.
    pub fn of(block: Block) -> Option<Weak> {
        NonNull::new(block.address().as_ptr()).filter(|_| block.type_id() == WEAK).map(Weak)
    }

    fn address(self) -> Address {
        Address::of(self.0.as_ptr())
    }

    fn link(self, role: Role) -> &'static Link {
        // SAFETY: a block of the weak type is large enough, and starts out zeroed.
        &(unsafe { self.0.as_ref() })[role as usize]
    }

    pub fn target(self, role: Role) -> Address {
        self.link(role).target.get()
    }

    /// # Safety
    /// `forward` must give the address of a copy of this block, or leave it as it is.
    unsafe fn moved(self, forward: impl Fn(Address) -> Address) -> Weak {
        NonNull::new(forward(self.address()).as_ptr()).map_or(self, Weak)
    }
}

impl Attachment {
    /// The weak references that have the block in this role. The one just returned may be unlinked.
    fn weaks(&self, role: Role) -> impl Iterator<Item = Weak> + use<> {
        core::iter::successors(self.weaks[role as usize].get(), move |weak| weak.link(role).next.get())
    }

    /// Points the weak references to the block at `old` at its successor.
    pub(super) fn retarget_weaks(&self, old: Address, new: Block) {
        for link in ROLES.into_iter().flat_map(|role| self.weaks(role).map(move |weak| weak.link(role))) {
            link.target.set(new.address() + (link.target.get() - old).min(new.size() - 1));
            link.block.set(new.address());
        }
    }

    /// The weak reference that `block`, which has this attachment, is, unless it is none or has been cleared.
    fn as_weak(&self, block: Block) -> Option<Weak> {
        self.is_weak.get().then(|| Weak::of(block))?
    }

    /// The value of `block`, if that is a weak reference which is marked, as its key is.
    pub fn value_if_kept(&self, directory: &Directory, block: Block) -> Option<Address> {
        let weak = self.as_weak(block).filter(|_| block.survives())?;
        let value = weak.target(Role::Value).non_null()?;
        directory.hunk_at(weak.target(Role::Key))?.survives().then_some(value)
    }
}

impl Attachments {
    /// Makes the new `block` a weak reference to a key and a value: each an address, and the block that holds it.
    pub fn link_weak(&mut self, block: Block, targets: [Option<(Address, Block)>; 2]) -> Result<(), Errno> {
        let weak = Weak::of(block).ok_or(Errno::INVALID)?;
        self.table.try_reserve(3)?;
        self.entry(block).is_weak.set(true);
        for (role, target) in ROLES.into_iter().zip(targets) {
            let Some((target, block)) = target else { continue };
            let (link, first) = (weak.link(role), self.entry(block).weaks[role as usize].replace(Some(weak)));
            link.target.set(target);
            link.block.set(block.address());
            link.next.set(first);
            first.inspect(|first| first.link(role).previous.set(Some(weak)));
        }
        Ok(())
    }

    /// Makes the neighbours in a list, or its head, lead to `forward` and to `back` in place of this link.
    fn bypass(&self, at: &Link, role: Role, forward: Option<Weak>, back: Option<Weak>) {
        match at.previous.get() {
            None => self.get(at.block.get()).expect("a target has an entry").weaks[role as usize].set(forward),
            Some(previous) => previous.link(role).next.set(forward),
        }
        at.next.get().inspect(|next| next.link(role).previous.set(back));
    }

    fn unlink(&self, weak: Weak, role: Role) {
        let at = weak.link(role);
        if !at.target.get().is_null() {
            self.bypass(at, role, at.next.get(), at.previous.get());
            at.target.set(Address::NULL);
        }
    }

    fn clear(&self, weak: Weak) {
        self.unlink(weak, Role::Value);
        self.unlink(weak, Role::Key);
        self.get(weak.address()).inspect(|attachment| attachment.is_weak.set(false));
    }

    /// Clears the weak references whose key is `block`, the value of those whose value it is, and the block itself if
    /// it is one.
    pub(super) fn clear_weaks_of(&self, block: Block, attachment: &Attachment) {
        attachment.weaks(Role::Key).for_each(|weak| self.clear(weak));
        attachment.weaks(Role::Value).for_each(|weak| self.unlink(weak, Role::Value));
        attachment.as_weak(block).inspect(|&weak| self.clear(weak));
    }

    /// Clears the weak references whose keys are not marked.
    pub fn clear_dead_keys(&self, scope: Scope) {
        self.for_each(scope, |block, attachment| {
            if !block.survives() {
                attachment.weaks(Role::Key).for_each(|weak| self.clear(weak));
            }
        });
    }

    /// Calls `keep` with the values that live because `block` has just been marked, as a key or as a weak reference.
    pub fn values_kept_by(&self, directory: &Directory, block: Block, mut keep: impl FnMut(Address)) {
        let Some(attachment) = self.get(block.address()) else { return };
        let survives = |weak: &Weak| directory.hunk_at(weak.address()).is_some_and(Block::survives);
        attachment.weaks(Role::Key).filter(survives).for_each(|weak| keep(weak.target(Role::Value)));
        attachment.value_if_kept(directory, block).map(keep);
    }

    /// Mends the links of `block`, if it is a weak reference, after a pack has moved it, its targets or its neighbours.
    ///
    /// # Safety
    /// `forward` must give the address of each block's copy, or leave it as it is.
    pub(super) unsafe fn forward_weak(&self, block: Block, forward: impl Fn(Address) -> Address) {
        let Some(weak) = self.get(block.address()).and_then(|attachment| attachment.as_weak(block)) else { return };
        for (role, at) in ROLES.map(|role| (role, weak.link(role))) {
            if let Some(target) = at.target.get().non_null() {
                at.target.set(forward(target));
                at.block.update(&forward);
                // SAFETY: the caller vouches for the copies.
                [&at.next, &at.previous]
                    .iter()
                    .for_each(|field| field.update(|it| it.map(|it| unsafe { it.moved(&forward) })));
                self.bypass(at, role, Some(weak), Some(weak));
            }
        }
    }
}
