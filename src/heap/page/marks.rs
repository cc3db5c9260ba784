//! What a trace knows of each block: whether it is *marked*, and whether it is *held* in place. No other file reads
//! their bits. A collection that leaves its marks for young ones moves nothing, and holds only the blocks that it
//! has kept for finalizers: those stay young.
//!
//! They mean something only while their page is traced. The shape of a page of hunks cannot change then, so a marker reads
//! that with plain loads. Hunks that are no blocks start out marked, so a marker tests one bit only. If the program runs before the
//! marking ends, a marker may also mark a hunk that has only been claimed.

use core::sync::atomic::{self, AtomicBool, AtomicU64, Ordering};

use super::block::Block;
use super::class::divide;
use super::kind::{Kind, TypeId};
use super::{Note, Page, State};
use crate::base::address::Address;
use crate::base::relaxed::Relaxed;
use crate::os::kernel::{memory, probe};
use crate::runtime::thread::Busy;

/// A marker may be running beside the program, whose changes to marks must then lose none of the marker's. The marker may
/// lose the program's: a block that starts out marked is scanned once it has been written.
pub(in crate::heap) static ARE_SHARED: AtomicBool = AtomicBool::new(false);

/// What a marker does with a pointer into a page. The values below `Closely` need no second look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Trace {
    Off,
    Leaf,
    Words,
    Typed,
    /// The block is large, large enough to hold a guard page, or in a mixed page.
    Closely,
    /// No marker comes here any more: the page waits for its sweep, while the program runs.
    Settled,
    /// Its free bitmap has been swept, and its marks are being made ready for the next collection.
    Renewing,
}

impl Page {
    #[inline(always)]
    pub(in crate::heap) fn marks(&self, word: usize) -> &'static AtomicU64 {
        // SAFETY: the largest table has this position.
        unsafe { self.table_word(!(word % 64)) }
    }

    #[inline(always)]
    fn held(&self, word: usize) -> &'static AtomicU64 {
        self.bitmap_word(2, word)
    }

    #[inline(always)]
    pub fn trace(&self) -> Trace {
        // SAFETY: only values of `Trace` are stored.
        unsafe { core::mem::transmute(self.trace.load(Ordering::Acquire)) }
    }

    #[inline(always)]
    pub fn is_traced(&self) -> bool {
        self.trace() != Trace::Off
    }

    /// Includes the page in a trace, with no block marked.
    pub(in crate::heap) fn begin_trace(&self) {
        self.for_each_live_word(|word, live| self.marks(word).set(!live));
        self.resume_trace();
    }

    /// Lets markers come to the page, and frees too if it has just been swept.
    pub(in crate::heap) fn resume_trace(&self) {
        let trace = match self.kind() {
            _ if self.is_large() || self.is_mixed() || self.holds_guests() => Trace::Closely,
            Kind::Leaf => Trace::Leaf,
            _ if self.may_hold_guard_page() => Trace::Closely,
            Kind::Typed => Trace::Typed,
            _ => Trace::Words,
        };
        self.trace.store(trace as u8, Ordering::Release);
    }

    /// Whether a block here could cover a system page, which the program may make unreadable.
    #[inline]
    pub fn may_hold_guard_page(&self) -> bool {
        self.block_size() >= memory::LEAST_SYSTEM_PAGE || self.is_mixed()
    }

    /// Whether one system call, made once in the trace with this `number`, has shown that every hunk can be read.
    ///
    /// It asks only about a full page of collectable hunks, since asking maps the system pages that have no memory.
    pub fn is_wholly_readable(&self, number: usize) -> bool {
        if self.kind() == Kind::Manual || self.is_large() || self.free(0).get() != 0 {
            return false;
        }
        let probed = &self.extra().probed;
        if probed.get() / 2 != number {
            probed.set(2 * number + usize::from(probe::populates(self.span())));
        }
        probed.get() == 2 * number + 1
    }

    /// Includes the page in a trace that outlasts the pause, with all its blocks marked or with none.
    pub(in crate::heap) fn trace_between_pauses(&self, are_marked: bool) {
        self.renew_marks(are_marked);
        self.resume_trace();
    }

    /// Marks all the blocks that are not held, or none. The hunks that are claimed are unmarked either way, since they
    /// will be new blocks.
    pub(in crate::heap) fn renew_marks(&self, are_marked: bool) {
        // Whoever reads the new marks must not take them for those that decide what has died: see `is_dead`.
        self.trace.store(Trace::Renewing as u8, Ordering::Release);
        atomic::fence(Ordering::Release);
        let (has_held, is_current) = (self.has(Note::HasHeld), self.state() == State::Current);
        if are_marked {
            (0..self.words()).for_each(|word| self.marks(word).set(if has_held { !self.held(word).get() } else { !0 }));
        } else {
            self.forget(Note::VisitsWeakly);
            self.for_each_live_word(|word, live| self.marks(word).set(!live));
        }
        self.forget_held();
        if is_current || (are_marked && has_held) {
            self.note(Note::Young)
        } else {
            self.forget(Note::Young)
        }
        self.claimed_words().for_each(|word| self.marks(word).set(self.marks(word).get() & !self.claimed(word)));
    }

    /// Has these marked `blocks` of a word unmarked again after their late sweep. No other marked block may refer to one.
    pub fn keep_young(&self, word: usize, blocks: u64) {
        if blocks != 0 {
            self.note(Note::HasHeld);
            self.held(word).set(blocks);
        }
    }

    /// Ends the marking of a page that will be swept later.
    pub(in crate::heap) fn settle_trace(&self) {
        self.trace.set(Trace::Settled as u8);
    }

    /// Whether the page is settled, or a thread is still sweeping it.
    #[inline(always)]
    pub(in crate::heap) fn awaits_sweep(&self) -> bool {
        self.trace() as u8 >= Trace::Settled as u8
    }

    /// Notes that a bin claims these `hunks` of a word of a traced page. They start out unmarked, so that new blocks can die.
    #[inline]
    pub(in crate::heap) fn unmark_claimed(&self, word: usize, hunks: u64) {
        match self.marks(word) {
            marks if ARE_SHARED.get() => _ = marks.fetch_and(!hunks, Ordering::Relaxed),
            marks => marks.set(marks.get() & !hunks),
        }
    }

    /// Notes that the owner has freed these `hunks` of a word of a traced page. A stale pointer then marks nothing.
    #[inline]
    pub(in crate::heap) fn mark_freed(&self, word: usize, hunks: u64) {
        match self.marks(word) {
            marks if ARE_SHARED.get() => _ = marks.fetch_or(hunks, Ordering::Relaxed),
            marks => marks.set(marks.get() | hunks),
        }
    }

    /// Leaves only blocks marked, as a sweep in the pause does: see [`Block::lasting_mark`].
    pub(in crate::heap) fn unmark_free_hunks(&self) {
        self.for_each_live_word(|word, live| self.marks(word).set(self.marks(word).get() & live));
    }

    pub fn forget_held(&self) {
        if self.has(Note::HasHeld) {
            (0..self.words()).for_each(|word| self.held(word).set(0));
            self.forget(Note::HasHeld);
        }
    }

    pub(in crate::heap) fn end_trace(&self) {
        self.forget_held();
        self.notes.set(self.notes.get() & !(Note::VisitsWeakly as u8 | Note::Moving as u8));
        self.trace.set(Trace::Off as u8);
    }

    /// The marked blocks of a word.
    #[inline]
    pub fn marked(&self, word: usize) -> u64 {
        self.live(word) & self.marks(word).get()
    }

    pub fn marked_blocks(&'static self) -> impl Iterator<Item = Block> {
        self.blocks(|word| self.marked(word))
    }

    /// The hunks of a word that are not marked, of a traced page that has not been swept. Some may be no blocks.
    #[inline]
    pub fn unmarked(&self, word: usize) -> u64 {
        !self.marks(word).get()
    }

    /// The blocks that are not marked, of a page that has not been swept.
    pub fn unmarked_blocks(&'static self) -> impl Iterator<Item = Block> {
        self.blocks(|word| self.live(word) & !self.marks(word).get())
    }

    pub fn held_blocks(&'static self) -> impl Iterator<Item = Block> {
        let has_held = self.has(Note::HasHeld);
        self.blocks(move |word| if has_held { self.held(word).get() } else { 0 })
    }

    /// Frees the unmarked blocks. Afterwards exactly the survivors are marked. Returns how many died, and how many live.
    #[inline]
    pub(in crate::heap) fn sweep(&self) -> (usize, usize) {
        debug_assert!(self.is_traced() && self.kind() != Kind::Manual);
        let (mut dead, mut live) = (0, 0);
        self.for_each_live_word(|word, blocks| {
            let marks = self.marks(word).get();
            self.free(word).set(self.free(word).get() | (blocks & !marks));
            self.marks(word).set(blocks & marks);
            dead += (blocks & !marks).count_ones() as usize;
            live += (blocks & marks).count_ones() as usize;
        });
        (dead, live)
    }

    /// The blocks that a swept page had, even those that a pack has moved since.
    pub fn survivors(&'static self) -> impl Iterator<Item = Block> {
        self.blocks(|word| self.marks(word).get())
    }

    /// The survivors in a word of a swept page that are not held.
    #[inline]
    pub fn movable(&self, word: usize) -> u64 {
        self.marks(word).get() & !self.held(word).get()
    }

    /// Says where this collectable page's part starts in a table with an entry for each bitmap word, for
    /// [`Block::number`]. One such table can be in use at a time.
    pub fn set_first_word(&self, position: usize) {
        debug_assert!(self.is_traced() && self.kind() != Kind::Manual);
        self.extra().first_word.set(position);
    }

    #[inline(always)]
    pub fn first_word(&self) -> usize {
        self.extra().first_word.get()
    }

    /// The hunk at `address`, and its type.
    ///
    /// # Safety
    /// The page must be traced and typed, and have a hunk there.
    #[inline(always)]
    pub unsafe fn typed_hunk_at(&'static self, address: Address) -> (Block, TypeId) {
        // SAFETY: the caller vouches for the page, which has a slot for the type of each hunk.
        unsafe {
            let (index, _) = divide(address - self.first.settled(), self.reciprocal.settled());
            (Block { page: self, index }, TypeId((*self.types().add(index)).get()))
        }
    }

    /// # Safety
    /// The page must have been seen to be traced, so that it cannot change.
    #[inline(always)]
    pub unsafe fn geometry(&self) -> Geometry {
        // SAFETY: the caller vouches that nothing writes these.
        unsafe {
            Geometry {
                first: self.first.settled(),
                reciprocal: self.reciprocal.settled(),
                size: self.size.settled() as usize,
                hunks: self.hunks.settled() as usize,
                marks_end: (self.free_bit.settled() / 8) as *const AtomicU64,
            }
        }
    }
}

/// Numbers the hunks of traced collectable `pages`, for [`Block::number`]. Each page gets whole bitmap words; returns
/// how many there are in all.
pub fn number_words(pages: impl Iterator<Item = &'static Page>) -> usize {
    pages.fold(0, |words, page| {
        page.set_first_word(words);
        words + page.words()
    })
}

/// What a marker needs to know of a page of hunks.
pub struct Geometry {
    pub first: Address,
    pub reciprocal: u64,
    pub size: usize,
    pub hunks: usize,
    /// Just past the first word of marks. The others lie before that.
    marks_end: *const AtomicU64,
}

impl Geometry {
    /// # Safety
    /// The page must have a hunk with this index.
    #[inline(always)]
    pub unsafe fn mark_of(&self, index: usize) -> Mark {
        Mark { word: self.marks_end.wrapping_add(!(index / 64)), index }
    }
}

/// The mark of one hunk.
#[derive(Clone, Copy)]
pub struct Mark {
    word: *const AtomicU64,
    index: usize,
}

impl Mark {
    #[inline(always)]
    fn word(self) -> &'static AtomicU64 {
        // SAFETY: it is a word of a page's marks.
        unsafe { &*self.word }
    }

    #[inline(always)]
    fn bit(self) -> u64 {
        1 << (self.index % 64)
    }

    #[inline(always)]
    fn clear_in(self, marks: u64) -> usize {
        !(marks >> (self.index % 64)) as usize & 1
    }

    /// The hunk's index in its page.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.index
    }

    /// Where the mark lies, for prefetching.
    #[inline(always)]
    pub fn address(self) -> Address {
        Address::of(self.word)
    }

    /// 1 if the mark is clear, or else 0.
    #[inline(always)]
    pub fn count_if_clear(self) -> usize {
        self.clear_in(self.word().get())
    }

    /// Sets the mark with no branch, for a marker that works alone. Returns 1 if it was clear, or else 0.
    #[inline(always)]
    pub fn set_alone(self) -> usize {
        let marks = self.word().get();
        self.word().set(marks | self.bit());
        self.clear_in(marks)
    }

    /// Sets the mark while other markers may be setting theirs. Returns whether it was clear.
    #[inline(always)]
    pub fn set_atomically(self, ordering: Ordering) -> bool {
        self.word().fetch_or(self.bit(), ordering) & self.bit() == 0
    }

    /// Clears the mark, while other threads may be changing theirs.
    pub fn clear(self) {
        self.word().fetch_and(!self.bit(), Ordering::Relaxed);
    }

    /// Sets the mark, with no store if it is set already. Returns whether it was clear.
    #[inline(always)]
    pub fn set(self, is_parallel: bool) -> bool {
        let marks = self.word().get();
        if marks & self.bit() != 0 {
            false
        } else if is_parallel {
            self.set_atomically(Ordering::SeqCst)
        } else {
            self.word().set(marks | self.bit());
            true
        }
    }
}

impl Block {
    /// The block's mark, if the trace under way covers it.
    #[inline(always)]
    pub fn mark(self) -> Option<Mark> {
        self.page.is_traced().then(|| Mark { word: self.page.marks(self.word()), index: self.index })
    }

    /// The mark of a collectable block, also between traces. Then it is set if the block has survived the last
    /// collection, unless the marks have been cleared for the next.
    pub fn lasting_mark(self) -> Option<Mark> {
        (self.page.kind() != Kind::Manual).then(|| Mark { word: self.page.marks(self.word()), index: self.index })
    }

    /// Whether the last collection has found the block dead, although its page has not been swept yet. If this says no,
    /// the free bitmap has the answer from then on.
    #[inline(always)]
    pub(super) fn is_dead(self) -> bool {
        #[cold]
        #[inline(never)]
        fn is_unmarked(block: Block) -> bool {
            // With no pause in between, a page that is still settled after the load was so before it.
            let _busy = Busy::enter();
            let is_unmarked = block.page.marks(block.word()).load(Ordering::Acquire) & block.bit() == 0;
            is_unmarked && block.page.trace() == Trace::Settled
        }
        self.page.trace() == Trace::Settled && is_unmarked(self)
    }

    /// Whether the trace under way keeps the block. It keeps all that it does not cover.
    #[inline]
    pub fn survives(self) -> bool {
        self.mark().is_none_or(|mark| mark.word().load(Ordering::SeqCst) & self.bit() != 0)
    }

    /// Whether the block has a mark that its late sweep, if that is still to come, will not take away.
    pub fn stays_marked(self) -> bool {
        // A sweep that comes in between clears the mark before the other bit.
        let is_kept_young = self.page.has(Note::HasHeld) && self.is_held();
        atomic::fence(Ordering::Acquire);
        !is_kept_young && self.page.is_traced() && self.survives()
    }

    /// Keeps a pack from moving the block.
    #[inline]
    pub fn hold(self) {
        if self.page.is_traced() && self.page.kind() != Kind::Manual && !self.is_held() {
            self.page.note(Note::HasHeld);
            self.page.held(self.word()).fetch_or(self.bit(), Ordering::Relaxed);
        }
    }

    /// Whether a collectable block is held.
    #[inline]
    pub fn is_held(self) -> bool {
        self.page.held(self.word()).get() & self.bit() != 0
    }

    /// The block's place in the table that its page was numbered for.
    #[inline(always)]
    pub fn number(self) -> usize {
        self.page.first_word() * 64 + self.index
    }
}
