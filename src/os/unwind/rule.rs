//! How to get from a frame to its caller's, as `.eh_frame` says for one address.
//!
//! Only the stack pointer, the frame pointer and the return address are followed. That covers what compilers emit at
//! calls, realigned stacks, and glibc's signal trampoline. Code that no table describes, such as a JIT compiler's, is
//! taken to keep a frame pointer.

use gimli::UnwindSection;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Pointer, Register, RegisterRule, UnwindContext,
    UnwindContextStorage, UnwindExpression, UnwindTableRow,
};

use super::epilogue;
use super::native::{FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER, undescribed_rule};
use crate::base::address::{Address, Span};
use crate::base::{WORD, fallible};
use crate::os::libc::internals::HAS_UNWIND_TABLES;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    StackPointer,
    FramePointer,
    /// The caller's stack pointer.
    Caller,
}

/// An address in a frame.
#[derive(Clone, Copy)]
pub struct Place(pub Base, pub i32);

#[derive(Clone, Copy)]
pub struct Rule {
    /// The caller's stack pointer, or with `is_indirect` where that is stored.
    pub caller: Place,
    pub is_indirect: bool,
    pub return_address: Place,
    /// Where the caller's frame pointer is stored, unless it is still in its register.
    pub frame_pointer: Option<Place>,
    /// No table says so, so what it finds has to be checked.
    pub is_guess: bool,
}

impl Rule {
    /// For a function whose frame pointer leads to its caller's frame pointer and its return address.
    pub const BY_FRAME_POINTER: Rule = Rule {
        caller: Place(Base::FramePointer, 2 * WORD as i32),
        is_indirect: false,
        return_address: Place(Base::FramePointer, WORD as i32),
        frame_pointer: Some(Place(Base::FramePointer, 0)),
        is_guess: true,
    };
}

struct Storage;

impl UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, Self>; 3];
}

/// Working memory for reading rules, too large for a small stack.
pub struct Reader(UnwindContext<usize, Storage>);

impl Reader {
    #[inline(never)]
    pub fn new() -> Option<Box<Reader>> {
        fallible::try_box(Reader(UnwindContext::new_in()))
    }

    /// The rule at `address`, in an object with this `.eh_frame_hdr`. The outermost frame has none.
    ///
    /// # Safety
    /// The object, which ends at `end`, must be loaded.
    pub unsafe fn read(&mut self, index: Span, end: Address, address: Address) -> Option<Rule> {
        if let Some(rule) = undescribed_rule(address) {
            return Some(rule);
        }
        // SAFETY: both sections are mapped, and only the entries that the index names are read.
        let bytes = |span: Span| unsafe { core::slice::from_raw_parts(span.start.as_ptr::<u8>(), span.len()) };
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.start.into());
        if index.is_empty() {
            return Some(guess(address));
        }
        let index = EhFrameHdr::new(bytes(index), NativeEndian).parse(&bases, WORD as u8).ok()?;
        let Pointer::Direct(start) = index.eh_frame_ptr() else { return None };
        let (section, bases) = (bytes(Span::new(Address::new(start as usize), end)), bases.set_eh_frame(start));
        let mut frames = EhFrame::new(section, NativeEndian);
        frames.set_vendor(if cfg!(target_arch = "aarch64") { gimli::Vendor::AArch64 } else { gimli::Vendor::Default });
        let entry =
            index.table().map(|it| it.fde_for_address(&frames, &bases, address.into(), EhFrame::cie_from_offset));
        let Some(Ok(entry)) = entry else { return Some(guess(address)) };
        let row = entry.unwind_info_for_address(&frames, &bases, &mut self.0, address.into()).ok()?;

        let evaluate =
            |code: UnwindExpression<usize>| simple_expression(section.get(code.offset..)?.get(..code.length)?);
        let saved = |register| match row.register(Register(register))? {
            RegisterRule::Offset(offset) => Some(Place(Base::Caller, offset.try_into().ok()?)),
            RegisterRule::Expression(code) => evaluate(code).filter(|(_, is_indirect)| !is_indirect).map(|it| it.0),
            _ => None,
        };
        let (caller, is_indirect) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => (place(register.0, offset)?, false),
            CfaRule::Expression(code) => evaluate(code)?,
        };
        let (return_address, frame_pointer) = (saved(RETURN_ADDRESS)?, saved(FRAME_POINTER));
        Some(Rule { caller, is_indirect, return_address, frame_pointer, is_guess: false })
    }
}

/// The rule at `address`, the last byte of a call, in an object whose tables lack it. With musl that is the C library.
fn guess(address: Address) -> Rule {
    (!HAS_UNWIND_TABLES).then(|| epilogue::rule_from(address + 1)).flatten().unwrap_or(Rule::BY_FRAME_POINTER)
}

fn place(register: u16, offset: i64) -> Option<Place> {
    let base = match register {
        STACK_POINTER => Base::StackPointer,
        FRAME_POINTER => Base::FramePointer,
        _ => return None,
    };
    Some(Place(base, offset.try_into().ok()?))
}

/// Reads "register plus offset", and whether a load follows.
fn simple_expression(code: &[u8]) -> Option<(Place, bool)> {
    let (operation, rest) = code.split_first()?;
    let mut rest = gimli::EndianSlice::new(rest, NativeEndian);
    let offset = gimli::leb128::read::signed(&mut rest).ok()?;
    let place = place(operation.checked_sub(gimli::DW_OP_breg0.0)?.into(), offset)?;
    (rest.is_empty() || *rest == [gimli::DW_OP_deref.0]).then_some((place, !rest.is_empty()))
}
