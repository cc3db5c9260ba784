//! Resizing a block in place, and moving its contents when that fails.

use super::Heap;
use super::allocate::Request;
use super::page::block::Block;
use super::page::class::Class;
use super::page::class::{ALIGNMENT, LARGEST_HUNK, PAGE};
use super::page::kind::Kind;
use super::page::{Note, Page};
use super::store::huge::ALIGNED_FROM;
use super::store::space::CHUNK;
use crate::base::address::{Address, Span};
use crate::base::relaxed::Relaxed;
use crate::os::arch::materialize;
use crate::os::kernel::memory;
use crate::runtime::thread::Busy;

/// From this size, moving page tables beats copying. Each move adds mappings until the block is freed.
const REMAPPED: usize = ALIGNED_FROM;

impl Page {
    fn asked_size(&self) -> usize {
        self.extra().asked_size.get()
    }

    pub(super) fn set_asked_size(&self, size: usize) {
        debug_assert!(self.is_large());
        self.extra().asked_size.set(size);
    }
}

/// Whether `size` bytes fit in a hunk of `usable`, and a smaller one would not save much.
#[inline(always)]
pub fn suits(usable: usize, size: usize) -> bool {
    size <= usable && size + ALIGNMENT > usable / 2
}

impl Block {
    /// Notes that the program has been told the block's size, and so may use its room to grow.
    #[inline(always)]
    pub fn offer_room(self) -> Block {
        if self.page.is_large() && self.page.kind().is_zeroed() {
            self.page.set_asked_size(self.size());
        }
        self
    }

    /// Whether `size` bytes fit, and a smaller block would not save much.
    #[inline(always)]
    pub fn suits(self, size: usize) -> bool {
        suits(self.size(), size) || (self.page.is_large() && (LARGEST_HUNK + 1..=self.size()).contains(&size))
    }

    /// The request for the block that takes over from this one at `size`, with room to grow if it is a growing run.
    pub fn successor(self, size: usize) -> Request {
        let is_creeping = self.page.is_large() && size > self.size();
        let roomy = match Class::of(size) {
            _ if is_creeping => size.max(self.size() + self.size() / 2),
            // A guest would get just what it asks for, and so would move again at its next growth.
            Some(class) if self.page.holds_guests() && size > self.size() => class.size(),
            _ => size,
        };
        Request::new(self.type_id(), roomy)
    }
}

impl Heap {
    /// Makes `block` hold `size` bytes where it is, if it can. Shrinking always works.
    #[inline(always)]
    pub fn resize_in_place(&self, block: Block, size: usize) -> bool {
        if block.page.is_large() {
            return self.resize_large(block.page, size);
        }
        if size < block.size() && block.page.kind().is_zeroed() {
            // SAFETY: the caller owns the block, and gives up these bytes.
            unsafe { memory::clear(Span::new(block.address() + size, block.span().end)) };
        }
        size <= block.size()
    }

    fn resize_large(&self, page: &'static Page, size: usize) -> bool {
        self.forbid_callbacks();
        let (_busy, is_zeroed, before) = (Busy::enter(), page.kind().is_zeroed(), page.pages());
        if size > page.block_size() {
            let Some(dirty_parts) = self.store.lock().lengthen(&self.directory, page, size.div_ceil(PAGE)) else {
                return false;
            };
            dirty_parts.clear(page.kind(), is_zeroed);
        } else {
            if size <= page.asked_size() {
                self.store.lock().shorten(&self.directory, page, size.div_ceil(PAGE));
            }
            if is_zeroed {
                // Pages that were left as room to grow are zero already.
                let rest = Span::new(page.address_of(0) + size, page.address_of(0) + size.next_multiple_of(PAGE));
                // SAFETY: the caller owns the block, and gives up these bytes.
                unsafe { memory::clear(rest) };
            }
        }
        self.count_large(page, page.pages() as isize - before as isize);
        page.set_asked_size(size);
        if page.pages() < before {
            self.check_surplus(&mut self.store.lock());
            self.tick(None);
        }
        true
    }

    /// Grows a large manual block by moving it, when there are no addresses for it and its successor at once.
    pub fn grow_by_moving(&self, block: Block, size: usize) -> Option<Address> {
        (block.page.is_large() && block.page.kind() == Kind::Manual && size > block.size()).then_some(())?;
        let mut store = self.store.lock();
        let page = store.relocate(&self.directory, block.page, size.div_ceil(PAGE).min(u32::MAX as usize))?;
        page.set_asked_size(size);
        Some(materialize(page.address_of(0)))
    }

    /// Moves the first `size` bytes of `old` to the new block at `new`. What `old` then holds is unspecified.
    ///
    /// # Safety
    /// The caller must own both blocks, and the new one must have room for `size` bytes.
    #[inline(always)]
    pub unsafe fn move_contents(&self, old: Block, new: Address, size: usize) {
        let source = Span::sized(old.address(), size.min(old.size()));
        if size > LARGEST_HUNK {
            return self.move_large(old, source.len(), new, size);
        }
        // SAFETY: the caller owns both blocks.
        unsafe { memory::copy(source, new) };
    }

    fn move_large(&self, old: Block, len: usize, new: Address, size: usize) {
        let target = self.directory.page_at(new).expect("a block that was just allocated");
        target.set_asked_size(size);
        let (start, mut done) = (old.address(), 0);
        // Before Linux 6.17 one call moves one mapping only, and a block may span several.
        let mut step = if len >= REMAPPED { len / PAGE * PAGE } else { 0 };
        while step >= PAGE && done + PAGE <= len {
            let piece = Span::new(start + done, start + (done + step).min(len / PAGE * PAGE));
            // SAFETY: the caller owns both blocks.
            let moved = unsafe { memory::move_pages(piece, new + done) };
            if moved > 0 {
                [old.page, target].iter().for_each(|page| page.note(Note::Remapped));
            }
            done += moved;
            step = if moved == piece.len() { 2 * step } else { piece.len() / 2 / PAGE * PAGE };
        }
        for offset in (done..len).step_by(CHUNK) {
            let piece = Span::new(start + offset, start + (offset + CHUNK).min(len));
            // SAFETY: the caller owns both blocks. Dropping each piece keeps a huge block from being held twice.
            unsafe {
                memory::copy(piece, new + offset);
                if len >= REMAPPED {
                    memory::discard(memory::whole_pages(piece));
                }
            }
        }
    }
}
