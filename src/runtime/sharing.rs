//! What it takes to be a crate of a Rust program. None of this is left in the C library.
//!
//! Such a program has one global allocator, for its own collections and for the library's. So every way into the library
//! but a fast path marks the thread as [`Inside`], and the allocator gives such a thread [`metadata`] and no block.
//!
//! The program may have the shared library too, as it does under `hunkgc run`. Two heaps would hide each other's leaks,
//! so the crate then never starts, and passes each call on: see [`serve`].

use core::hint::black_box;
use core::sync::atomic::{Ordering, compiler_fence};
use std::sync::OnceLock;

use super::metadata;
use super::thread::local;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::os::elf::Symbols;
use crate::os::libc::neighbours;
use crate::os::output::fatal;

/// Whether a Rust program's own build has compiled this, with none of the Makefile's linker flags.
pub const IS_CRATE: bool = !cfg!(feature = "embed");
const HAS_RUST_INTERFACE: bool = !cfg!(feature = "c-library");

/// While one exists, what the thread allocates in Rust is the library's own. No code of the program's may run meanwhile.
pub struct Inside(());

impl Inside {
    #[inline(always)]
    pub fn enter() -> Inside {
        if HAS_RUST_INTERFACE {
            local().inside.set(local().inside.get() + 1);
            compiler_fence(Ordering::SeqCst);
        }
        Inside(())
    }

    /// Whether the calling thread is in the library. Holding one of its locks counts too.
    #[cfg(not(feature = "c-library"))]
    #[inline(always)]
    pub fn now() -> bool {
        local().inside.get() | u32::from(local().is_busy()) != 0
    }
}

impl Drop for Inside {
    #[inline(always)]
    fn drop(&mut self) {
        if HAS_RUST_INTERFACE {
            compiler_fence(Ordering::SeqCst);
            local().inside.set(local().inside.get() - 1);
        }
    }
}

/// Whether the program's global allocator is this library's, or passes requests on to it.
pub fn is_global() -> bool {
    let _inside = Inside::enter();
    drop(black_box(fallible::try_box(0u8)));
    metadata::is_in_use()
}

/// Ends a program whose `malloc` is this one but whose global allocator is not. Each would call the other for ever.
#[inline(always)]
pub fn refuse_circle() {
    if IS_CRATE && cfg!(feature = "malloc") && local().is_busy() && local().cache.get().is_null() {
        refuse_unless_global();
    }
}

#[cold]
fn refuse_unless_global() {
    // Other handlers of a `fork` may allocate while this thread holds every lock.
    if local().fork_depth.get() == 0 && !metadata::is_in_use() {
        fatal!("the feature 'malloc' needs hunkgc::Hunkgc as the program's #[global_allocator]");
    }
}

/// The shared library, if the process had loaded it when the crate was first used.
#[inline(always)]
pub fn library() -> Option<&'static Symbols> {
    static LIBRARY: OnceLock<Option<Symbols>> = OnceLock::new();
    fn find() -> Option<Symbols> {
        let names = [&b"libhunkgc.so."[..], b"libhunkgc-malloc.so."];
        // SAFETY: the constructor asks, so this runs no later than that.
        unsafe { neighbours::all() }.find(|object| names.iter().any(|name| object.name().starts_with(name)))
    }
    if IS_CRATE { LIBRARY.get_or_init(find).as_ref() } else { None }
}

/// Calls the function of this name in the shared [`library`], unless that lacks it. The types must be the function's.
macro_rules! call {
    (@type $argument:expr) => { _ };
    ($library:expr, $name:ident($($argument:expr),*)) => {{
        use $crate::base::address::{Address, AtomicAddress};
        use $crate::base::relaxed::Relaxed;
        static FUNCTION: AtomicAddress = AtomicAddress::null();
        let look_up = || $library.find(stringify!($name)).map(|it| it.address).inspect(|&it| FUNCTION.set(it));
        FUNCTION.get().non_null().or_else(look_up).map(|function| {
            // SAFETY: the library is never unloaded, and the call is written as its function is declared.
            let function = unsafe {
                core::mem::transmute::<Address, extern "C" fn($($crate::runtime::sharing::call!(@type $argument)),*) -> _>(function)
            };
            function($($argument),*)
        })
    }};
}
pub(crate) use call;

/// Begins a function that does what this call of the shared library's does. If that library is loaded, it returns that
/// call's result. Otherwise the rest of the function is [`Inside`].
macro_rules! serve {
    ($name:ident($($argument:expr),*)) => {
        if let Some(library) = $crate::runtime::sharing::library() {
            return $crate::runtime::sharing::call!(library, $name($($argument),*)).expect("every release has it");
        }
        $crate::runtime::sharing::refuse_circle();
        let _inside = $crate::runtime::sharing::Inside::enter();
    };
}
pub(crate) use serve;
