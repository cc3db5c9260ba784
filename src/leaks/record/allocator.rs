//! Which function made a block, and so which may free it.

use crate::heap::allocate::Request;
use crate::heap::page::kind::TypeId;
use crate::os::cpp::{ARRAY, Operator};

/// The exported function that a stack begins with.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
pub enum Allocator {
    Malloc,
    Calloc,
    Realloc,
    AlignedAlloc,
    PosixMemalign,
    Memalign,
    Valloc,
    GcAlloc,
    GcHeapAlloc,
    /// It is no tail call, so its stacks are walked from a frame of its own.
    GcHeapAllocMany,
    // C++'s, in the order of their flags.
    New,
    NewArray,
    NewAligned,
    NewArrayAligned,
    NewNothrow,
    NewArrayNothrow,
    NewAlignedNothrow,
    NewArrayAlignedNothrow,
}

impl Allocator {
    /// A form of `new`.
    #[inline(always)]
    pub fn of(operator: Operator) -> Allocator {
        use Allocator::*;
        [
            New,
            NewArray,
            NewAligned,
            NewArrayAligned,
            NewNothrow,
            NewArrayNothrow,
            NewAlignedNothrow,
            NewArrayAlignedNothrow,
        ][usize::from(operator.0)]
    }

    #[inline(always)]
    fn operator(self) -> Option<Operator> {
        (self as u8).checked_sub(Allocator::New as u8).map(Operator)
    }

    #[inline(always)]
    pub fn family(self) -> Family {
        self.operator().map_or(Family::Malloc, Family::of)
    }

    /// What a call of this function asks the heap for.
    #[inline(always)]
    pub fn request(self, size: usize, alignment: usize) -> Request {
        Request { alignment, zeroed: self == Allocator::Calloc, ..Request::new(TypeId::MANUAL, size) }
    }

    /// The function's symbol.
    pub(super) fn name(self) -> &'static str {
        let mut names = "malloc calloc realloc aligned_alloc posix_memalign memalign valloc \
            gc_alloc gc_heap_alloc gc_heap_alloc_many"
            .split(' ');
        self.operator().map(Operator::symbol).or_else(|| names.nth(self as usize)).unwrap_or_default()
    }
}

/// Functions whose blocks must be freed in the same way.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Family {
    Malloc = 1,
    New,
    NewArray,
}

impl Family {
    #[inline(always)]
    pub fn of(operator: Operator) -> Family {
        if operator.has(ARRAY) { Family::NewArray } else { Family::New }
    }
}
