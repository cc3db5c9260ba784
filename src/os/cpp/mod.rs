//! C++'s allocation operators, as the ABI names them and the standard relates them. Nothing here needs a C++ runtime.
//!
//! [`replacements`] finds the program's own operators, [`private`] those that it hides, and [`runtime`] the means
//! to throw and to catch.

pub mod private;
pub mod replacements;
#[cfg(feature = "c-library")]
pub mod runtime;

use super::elf::Symbols;

/// Gives `$macro` every operator: its symbol, its arguments, and its flags.
macro_rules! with_all_operators {
    ($macro:ident) => {
        $macro! {
            _Znwm(size) = NEW;
            _Znam(size) = NEW | ARRAY;
            _ZnwmSt11align_val_t(size, alignment) = NEW | ALIGNED;
            _ZnamSt11align_val_t(size, alignment) = NEW | ARRAY | ALIGNED;
            _ZnwmRKSt9nothrow_t(size) = NEW | NOTHROW;
            _ZnamRKSt9nothrow_t(size) = NEW | ARRAY | NOTHROW;
            _ZnwmSt11align_val_tRKSt9nothrow_t(size, alignment) = NEW | ALIGNED | NOTHROW;
            _ZnamSt11align_val_tRKSt9nothrow_t(size, alignment) = NEW | ARRAY | ALIGNED | NOTHROW;
            _ZdlPv(block) = DELETE;
            _ZdaPv(block) = DELETE | ARRAY;
            _ZdlPvSt11align_val_t(block, alignment) = DELETE | ALIGNED;
            _ZdaPvSt11align_val_t(block, alignment) = DELETE | ARRAY | ALIGNED;
            _ZdlPvRKSt9nothrow_t(block) = DELETE | NOTHROW;
            _ZdaPvRKSt9nothrow_t(block) = DELETE | ARRAY | NOTHROW;
            _ZdlPvSt11align_val_tRKSt9nothrow_t(block, alignment) = DELETE | ALIGNED | NOTHROW;
            _ZdaPvSt11align_val_tRKSt9nothrow_t(block, alignment) = DELETE | ARRAY | ALIGNED | NOTHROW;
            _ZdlPvm(block, size) = DELETE | SIZED;
            _ZdaPvm(block, size) = DELETE | ARRAY | SIZED;
            _ZdlPvmSt11align_val_t(block, size, alignment) = DELETE | ALIGNED | SIZED;
            _ZdaPvmSt11align_val_t(block, size, alignment) = DELETE | ARRAY | ALIGNED | SIZED;
        }
    };
}
#[cfg(feature = "c-library")]
pub(crate) use with_all_operators;

pub const NEW: u8 = 0;
pub const ARRAY: u8 = 1;
pub const ALIGNED: u8 = 2;
pub const NOTHROW: u8 = 4;
pub const DELETE: u8 = 8;
pub const SIZED: u8 = 16;

/// One form of `new` or `delete`, by its flags.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Operator(pub u8);

macro_rules! list {
    ($($symbol:ident $arguments:tt = $flags:expr;)*) => { [$((Operator($flags), stringify!($symbol))),*] };
}

impl Operator {
    /// Every operator, with its symbol.
    const ALL: [(Operator, &str); 20] = with_all_operators!(list);
    /// No operator's index is as high.
    const INDICES: usize = 2 * SIZED as usize;

    #[inline(always)]
    fn index(self) -> usize {
        usize::from(self.0) % Operator::INDICES
    }

    #[inline(always)]
    pub fn has(self, flag: u8) -> bool {
        self.0 & flag != 0
    }

    pub fn symbol(self) -> &'static str {
        Operator::ALL.iter().find(|(operator, _)| *operator == self).map_or("", |(_, symbol)| symbol)
    }

    /// The operator that the standard's definition of this one calls, unless that calls the C allocator.
    fn base(self) -> Option<Operator> {
        [NOTHROW, SIZED, ARRAY].into_iter().find(|&flag| self.has(flag)).map(|flag| Operator(self.0 & !flag))
    }

    /// The arguments of a call, where `first` is the block, or the size for `new`. Those past the last are ignored.
    #[inline(always)]
    pub fn arguments(self, first: usize, size: usize, alignment: usize) -> [usize; 3] {
        static NOTHROW_TAG: u8 = 0;
        let tag = &raw const NOTHROW_TAG as usize;
        match (self.has(SIZED), self.has(ALIGNED)) {
            (true, _) => [first, size, alignment],
            (false, true) => [first, alignment, tag],
            (false, false) => [first, tag, 0],
        }
    }
}

/// An operator or a function of the C allocator, with room for the arguments of any.
pub type Function = unsafe extern "C" fn(usize, usize, usize) -> usize;

/// Whether an object holds a C++ runtime, shared or static.
fn can_throw(object: &Symbols) -> bool {
    object.find("__cxa_throw").is_some()
}
