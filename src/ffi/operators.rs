//! C++'s `new` and `delete`, in every form.
//!
//! Each is defined under a name of the library's, and its C++ name is a weak alias. So in a static link a program's own
//! takes its place, and the others can tell that it has.
#![allow(non_snake_case)]

use crate::base::address::Address;
use crate::heap::page::class::ALIGNMENT;
use crate::malloc::{Answer, operators};
use crate::os::cpp::{ALIGNED, ARRAY, DELETE, NEW, NOTHROW, Operator, SIZED, with_all_operators};

macro_rules! export {
    ($($symbol:ident $arguments:tt = $flags:expr;)*) => {$(
        export!(@define $symbol $arguments, Operator($flags));
        core::arch::global_asm!(
            concat!(".weak ", stringify!($symbol)),
            concat!(".type ", stringify!($symbol), ", %function"),
            concat!(".set ", stringify!($symbol), ", {own}"),
            own = sym $symbol,
        );
    )*};
    (@define $symbol:ident (size $(, $alignment:ident)?), $operator:expr) => {
        #[unsafe(export_name = concat!("hunkgc", stringify!($symbol)))]
        extern "C" fn $symbol(size: usize $(, $alignment: usize)?) -> Answer {
            operators::new(size, [$($alignment,)? ALIGNMENT][0], $operator)
        }
    };
    (@define $symbol:ident (block $(, $more:ident)*), $operator:expr) => {
        #[unsafe(export_name = concat!("hunkgc", stringify!($symbol)))]
        unsafe extern "C" fn $symbol(block: Address $(, $more: usize)*) {
            // The size comes first and the alignment last. What an operator lacks is never used.
            let more: &[usize] = &[$($more),*];
            operators::delete(block, *more.first().unwrap_or(&0), *more.last().unwrap_or(&0), $operator)
        }
    };
}

with_all_operators!(export);
