//! Blocks whose first word is the address of their class, which has their descriptor in its second word.

use core::ffi::c_int;

use hunkgc::embed::{Address, WORD};

use super::{allocate, debug};
use crate::attached::guards::Site;
use crate::base::descriptors::{self, Descriptor, Procedure};
use crate::base::messages::fail;
use crate::base::settings::{Text, Variable};
use crate::base::{kinds, lock};
use crate::process::startup;

/// What the client's mark procedure gets as its environment for a block with a debugging header.
const HAS_HEADER: usize = 1;

#[unsafe(no_mangle)]
static GC_gcj_kind: Variable<c_int> = Variable::new(0);
#[unsafe(no_mangle)]
static GC_gcj_debug_kind: Variable<c_int> = Variable::new(0);

#[unsafe(no_mangle)]
extern "C" fn GC_init_gcj_malloc(number: c_int, procedure: Option<Procedure>) {
    startup::GC_init();
    let _held = lock::hold();
    if GC_gcj_kind.get() == 0 {
        let by_procedure = descriptors::set_procedure(number, procedure, HAS_HEADER).unwrap_or_else(|| {
            fail(format_args!("GC_init_gcj_malloc: {number} is not the number of a mark procedure"))
        });
        GC_gcj_kind.set(kinds::add(Descriptor::in_class(WORD), false) as c_int);
        GC_gcj_debug_kind.set(kinds::add(by_procedure, false) as c_int);
    }
}

/// Gives its class to the block that `allocate` makes of a kind. Until then its first word is null, and it is not scanned.
#[inline(always)]
fn instance(kind: &Variable<c_int>, class: Address, allocate: impl FnOnce(c_int) -> Address) -> Address {
    if kind.get() == 0 {
        fail(format_args!("call GC_init_gcj_malloc before allocating a gcj block"));
    }
    let block = allocate(kind.get());
    // SAFETY: the block is new, and has at least a word.
    block.non_null().inspect(|block| unsafe { block.as_ptr::<Address>().write(class) });
    block
}

#[unsafe(no_mangle)]
extern "C" fn GC_gcj_malloc(size: usize, class: Address) -> Address {
    instance(&GC_gcj_kind, class, |kind| allocate::of_kind(size.max(WORD), kind))
}

#[unsafe(no_mangle)]
extern "C" fn GC_gcj_malloc_ignore_off_page(size: usize, class: Address) -> Address {
    GC_gcj_malloc(size, class)
}

#[unsafe(no_mangle)]
extern "C" fn GC_debug_gcj_malloc(size: usize, class: Address, file: Text, line: c_int) -> Address {
    let site = Site::new(file, line);
    instance(&GC_gcj_debug_kind, class, |kind| debug::guarded(kinds::type_of(kind), size.max(WORD), site))
}
