//! A graph in memory: how references are encoded, and the callbacks that the library gets.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::LazyLock;

use hunkgc::ffi::blocks::{GC_CONSERVATIVE, GC_LEAF, gc_size, gc_type};
use hunkgc::ffi::roots::*;

use super::model::{Id, Kind, Role, Word};

pub const WORD: usize = size_of::<usize>();
pub const ROOT_WORDS: usize = 60;
/// The count is the upper half of a block's first word.
const COUNT_SHIFT: u32 = 32;
const BOX: usize = 0xfff9 << 48;

/// What callbacks get.
#[derive(Default)]
pub struct Context {
    /// Offsets count from here.
    pub base: usize,
    pub roots: usize,
    /// Weak roots, which tell what the process heap has really kept.
    pub watched: Vec<(Id, usize)>,
}

thread_local! {
    /// The nodes whose finalizers have run, and where they were.
    pub static FINALIZED: RefCell<Vec<(Id, usize)>> = const { RefCell::new(Vec::new()) };
}

pub fn words<'a>(address: usize, size: usize) -> &'a mut [usize] {
    // SAFETY: callers pass the table of roots, or a block that the library says is live and this large.
    unsafe { std::slice::from_raw_parts_mut(address as *mut usize, size / WORD) }
}

pub fn first_word(id: Id, count: usize) -> Word {
    Word::Data(id | count << COUNT_SHIFT)
}

impl Role {
    pub fn encode(self, address: usize, base: usize) -> usize {
        match self {
            Role::Boxed => address | BOX,
            Role::Offset => address.wrapping_sub(base).rotate_left(20),
            _ => address,
        }
    }

    pub fn decode(self, word: usize, base: usize) -> usize {
        match self {
            Role::Boxed => word & !BOX,
            Role::Offset => word.rotate_right(20).wrapping_add(base),
            _ => word,
        }
    }
}

fn visit_words(visitor: *mut gc_visitor, kind: Kind, words: &mut [usize], base: usize) {
    for (index, word) in words.iter_mut().enumerate().filter(|(_, word)| **word != 0) {
        let role = kind.role(index);
        let pointer = role.decode(*word, base) as *mut c_void;
        // SAFETY: the caller is a callback, and passes its visitor.
        unsafe {
            match role {
                Role::Data => {}
                Role::Conservative => gc_visit_range(visitor, (&raw const *word).cast(), WORD),
                Role::Weak => *word = gc_visit_weak(visitor, pointer) as usize,
                _ => *word = role.encode(gc_visit(visitor, pointer) as usize, base),
            }
        }
    }
}

extern "C" fn trace(visitor: *mut gc_visitor, block: *mut c_void, context: *mut c_void) {
    // SAFETY: a private heap passes its context, and the process heap NULL.
    let base = unsafe { context.cast::<Context>().as_ref() }.map_or(0, |context| context.base);
    visit_words(visitor, Kind::Traced, words(block as usize, gc_size(block)), base);
}

pub extern "C" fn visit_roots(visitor: *mut gc_visitor, context: *mut c_void) {
    // SAFETY: the argument is a context. Trace callbacks may be reading its base, but not the list.
    let (base, roots, watched) = unsafe {
        let context = context.cast::<Context>();
        ((*context).base, (*context).roots, &mut (*context).watched)
    };
    visit_words(visitor, Kind::Roots, words(roots, ROOT_WORDS * WORD), base);
    for (_, address) in watched {
        // SAFETY: this is a callback.
        *address = unsafe { gc_visit_weak(visitor, *address as _) } as usize;
    }
}

pub extern "C" fn finalize(block: *mut c_void, id: *mut c_void) {
    FINALIZED.with_borrow_mut(|list| list.push((id as Id, block as usize)));
}

fn register(trace: gc_trace_fn, pointer_words: u64, count_size: u32) -> gc_type {
    let count_offset = COUNT_SHIFT / 8;
    let info = gc_type_info { name: c"node".as_ptr(), trace, pointer_words, count_offset, count_size, flags: 0 };
    // SAFETY: the description is valid.
    unsafe { gc_type_register(&info) }
}

pub fn type_of(kind: Kind) -> gc_type {
    static BITMAP: LazyLock<gc_type> = LazyLock::new(|| register(None, 0xaaaa_aaaa_aaaa_aaaa, 4));
    static TRACED: LazyLock<gc_type> = LazyLock::new(|| register(Some(trace), 0, 0));
    match kind {
        Kind::Bitmap => *BITMAP,
        Kind::Traced => *TRACED,
        Kind::Leaf => GC_LEAF,
        _ => GC_CONSERVATIVE,
    }
}
