//! Walking up a stack, and noting every word that the walk depends on.
//!
//! Another stack that has the same words at the same distances from its innermost frame has the same callers. Checking
//! that takes one independent load a frame, which is far cheaper than walking again.

use super::native::{follows_call, unsigned};
use super::rule::{Base, Place, Rule};
use crate::base::WORD;
use crate::base::address::Address;
use crate::base::fallible::{self, Zeroable};
use crate::os::kernel::{memory, probe};
use crate::os::libc::internals;

/// The most that one frame adds: a frame pointer, a stack pointer and a return address.
pub const WORDS_PER_FRAME: usize = 3;

/// The address of a frame pointer and a return address, above which the stack of their owner goes on.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Frame(Address);

impl Frame {
    #[inline(always)]
    pub fn return_address(self) -> Address {
        // SAFETY: only `call_with_frame` makes a frame, of two words that it has pushed.
        unsafe { *(self.0 + WORD).as_ptr() }
    }
}

/// A word that a walk has read.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct StackWord {
    /// Its distance from the innermost frame. The low bit says that it holds a stack address, and not a return address.
    place: i32,
    /// A stack address is kept as a distance too.
    pub value: usize,
}

impl StackWord {
    /// What the stack of `frame` has in this word's place.
    ///
    /// # Safety
    /// That stack must agree with all earlier words of the same walk.
    #[inline(always)]
    pub unsafe fn look(self, frame: Frame) -> usize {
        // SAFETY: a walk of this stack would have read this word next.
        let word = unsafe { *frame.0.wrapping_offset(self.place as isize & !1).as_ptr::<usize>() };
        word.wrapping_sub(frame.0.get() & (self.place as usize & 1).wrapping_neg())
    }

    /// The return address that this word, with this `value`, stands for.
    pub fn return_address(self, value: usize) -> Option<usize> {
        (self.place & 1 == 0).then_some(unsigned(value))
    }
}

struct Walk<'a> {
    frame: Frame,
    words: &'a mut Vec<StackWord>,
    stack_pointer: Address,
    /// Where the frame pointer is stored. It becomes a word only if a rule uses it.
    frame_pointer_at: Address,
    frame_pointer: Option<Address>,
    readable_page: Address,
    /// The last step was a guess, which may have left the stack pointer wrong.
    has_guessed: bool,
}

impl Walk<'_> {
    fn read(&mut self, address: Address, is_stack_address: bool) -> Option<Address> {
        let place = i32::try_from(address.offset_from(self.frame.0) as isize).ok()? | i32::from(is_stack_address);
        // Hand-written code may have wrong rules, or none that end the stack.
        let page = address.align_down(memory::LEAST_SYSTEM_PAGE);
        let is_new = core::mem::replace(&mut self.readable_page, page) != page;
        if !address.is_aligned(WORD) || (is_new && !probe::page_is_readable(address)) {
            return None;
        }
        // SAFETY: the word is aligned and readable.
        let word = unsafe { address.read::<Address>() };
        let value = if is_stack_address { word.offset_from(self.frame.0) } else { word.get() };
        fallible::try_push(self.words, StackWord { place, value }).map(|()| word)
    }

    fn address(&mut self, Place(base, offset): Place, caller: Address) -> Option<Address> {
        if base == Base::FramePointer && self.frame_pointer.is_none() {
            self.frame_pointer = self.read(self.frame_pointer_at, true);
        }
        let base = match base {
            Base::StackPointer => self.stack_pointer,
            Base::FramePointer => self.frame_pointer?,
            Base::Caller => caller,
        };
        Some(base.wrapping_offset(offset as isize))
    }

    /// Moves to the caller's frame, and returns the return address into it.
    fn step(&mut self, rule: Rule) -> Option<Address> {
        let mut caller = self.address(rule.caller, Address::NULL)?;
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

    /// Like [`Walk::step`]. A guess, or the step after one, leaves no word unless it finds a return address.
    fn checked_step(&mut self, rule: Rule) -> Option<Address> {
        let (is_doubtful, before) =
            (core::mem::replace(&mut self.has_guessed, rule.is_guess) || rule.is_guess, self.words.len());
        let found = self.step(rule).filter(|it| !is_doubtful || follows_call(Address::new(unsigned(it.get()))));
        if is_doubtful && found.is_none() {
            self.words.truncate(before);
        }
        found
    }
}

/// Adds the words of at most `depth` frames beyond `frame` to `words`. `rule_at` is asked about addresses inside calls.
pub fn walk(frame: Frame, depth: usize, words: &mut Vec<StackWord>, mut rule_at: impl FnMut(Address) -> Option<Rule>) {
    let (stack_pointer, readable_page) = (frame.0 + 2 * WORD, frame.0.align_down(memory::LEAST_SYSTEM_PAGE));
    let mut walk = Walk {
        frame,
        words,
        stack_pointer,
        frame_pointer_at: frame.0,
        frame_pointer: None,
        readable_page,
        has_guessed: false,
    };
    let _ = (0..depth).try_fold(frame.return_address(), |address, _| {
        let address =
            Address::new(unsigned(address.get())).non_null().filter(|&it| !internals::ends_coroutine()(it))?;
        walk.checked_step(rule_at(address - 1)?)
    });
}

// SAFETY: numbers only.
unsafe impl Zeroable for StackWord {}
