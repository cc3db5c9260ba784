//! Walking up a stack, and noting every word that the walk depends on.
//!
//! Another stack that has the same words at the same distances from its innermost frame has the same callers. Checking
//! that takes one independent load a frame, which is far cheaper than walking again.

use super::native::unsigned;
use super::rule::{Base, Place, Rule};
use crate::os::{WORD, glibc, memory, probe};

/// The most that one frame adds: a frame pointer, a stack pointer and a return address.
pub const CLUES_PER_FRAME: usize = 3;

/// The address of a frame pointer and a return address, above which the stack of their owner goes on.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Frame(usize);

impl Frame {
    #[inline(always)]
    pub fn return_address(self) -> usize {
        // SAFETY: only `call_with_frame` makes a frame, of two words that it has pushed.
        unsafe { *((self.0 + WORD) as *const usize) }
    }
}

/// A word that a walk has read.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Clue {
    /// Its distance from the innermost frame. The low bit says that it holds a stack address, and not a return address.
    place: i32,
    /// A stack address is kept as a distance too.
    pub value: usize,
}

impl Clue {
    /// What the stack of `frame` has in this clue's place.
    ///
    /// # Safety
    /// That stack must agree with all earlier clues of the same walk.
    #[inline(always)]
    pub unsafe fn look(self, frame: Frame) -> usize {
        // SAFETY: a walk of this stack would have read this word next.
        let word = unsafe { *(frame.0.wrapping_add_signed(self.place as isize & !1) as *const usize) };
        word.wrapping_sub(frame.0 & (self.place as usize & 1).wrapping_neg())
    }

    /// The return address that this clue, with this `value`, stands for.
    pub fn return_address(self, value: usize) -> Option<usize> {
        (self.place & 1 == 0).then_some(unsigned(value))
    }
}

struct Walk<'a> {
    frame: Frame,
    clues: &'a mut Vec<Clue>,
    stack_pointer: usize,
    /// Where the frame pointer is stored. It becomes a clue only if a rule uses it.
    frame_pointer_at: usize,
    frame_pointer: Option<usize>,
    readable_page: usize,
}

impl Walk<'_> {
    fn read(&mut self, address: usize, is_stack_address: bool) -> Option<usize> {
        let place = i32::try_from(address.wrapping_sub(self.frame.0) as isize).ok()? | i32::from(is_stack_address);
        // Hand-written code may have wrong rules, or none that end the stack.
        let page = address / memory::LEAST_SYSTEM_PAGE;
        let is_new = core::mem::replace(&mut self.readable_page, page) != page;
        if !address.is_multiple_of(WORD) || (is_new && !probe::page_is_readable(address)) {
            return None;
        }
        // SAFETY: the word is aligned and readable.
        let word = unsafe { probe::read_word(address) };
        let value = if is_stack_address { word.wrapping_sub(self.frame.0) } else { word };
        crate::os::own::try_push(self.clues, Clue { place, value }).map(|()| word)
    }

    fn address(&mut self, Place(base, offset): Place, caller: usize) -> Option<usize> {
        if base == Base::FramePointer && self.frame_pointer.is_none() {
            self.frame_pointer = self.read(self.frame_pointer_at, true);
        }
        let base = match base {
            Base::StackPointer => self.stack_pointer,
            Base::FramePointer => self.frame_pointer?,
            Base::Caller => caller,
        };
        Some(base.wrapping_add_signed(offset as isize))
    }

    /// Moves to the caller's frame, and returns the return address into it.
    fn step(&mut self, rule: Rule) -> Option<usize> {
        let mut caller = self.address(rule.caller, 0)?;
        if rule.is_indirect {
            caller = self.read(caller, true)?;
        }
        let return_address = self.address(rule.return_address, caller).filter(|_| caller > self.stack_pointer)?;
        if let Some(place) = rule.frame_pointer {
            (self.frame_pointer_at, self.frame_pointer) = (self.address(place, caller)?, None);
        }
        self.stack_pointer = caller;
        self.read(return_address, false)
    }
}

/// Adds the clues of at most `depth` frames beyond `frame` to `clues`. `rule_at` is asked about addresses inside calls.
pub fn walk(frame: Frame, depth: usize, clues: &mut Vec<Clue>, mut rule_at: impl FnMut(usize) -> Option<Rule>) {
    let (stack_pointer, readable_page) = (frame.0 + 2 * WORD, frame.0 / memory::LEAST_SYSTEM_PAGE);
    let mut walk = Walk { frame, clues, stack_pointer, frame_pointer_at: frame.0, frame_pointer: None, readable_page };
    let _ = (0..depth).try_fold(frame.return_address(), |address, _| {
        let address = Some(unsigned(address)).filter(|&it| it != 0 && !ends_coroutine(it))?;
        walk.step(rule_at(address - 1)?)
    });
}

/// The address is compared in disguise: a copy on the stack would pass for a coroutine.
#[inline(always)]
fn ends_coroutine(address: usize) -> bool {
    static HIDDEN: once_cell::race::OnceNonZeroUsize = once_cell::race::OnceNonZeroUsize::new();
    let hide = || (!glibc::coroutine_return_address()).try_into().expect("a code address");
    core::hint::black_box(!address) == HIDDEN.get_or_init(hide).get()
}

// SAFETY: numbers only.
unsafe impl crate::os::own::Zeroable for Clue {}
