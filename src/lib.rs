//! A checked `malloc`, a leak checker and a parallel compacting collector, on one heap.
//!
//! The interface is C's: see `include/hunkgc.h`. `docs/design.md` follows a `malloc` and a collection through the code.
//! Each layer uses only those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | [`ffi`] | The exported functions |
//! | [`audit`] | Leaks, wrong counts, and describing addresses |
//! | [`collect`] | Collections, packs, finalizers, weak references, private heaps and roads |
//! | [`trace`] | Roots, types, the parallel marker and its threads |
//! | [`heap`] | The directory, pages, bins, and giving memory back |
//! | [`options`] | What the user can set |
//! | [`os`] | The kernel, glibc and the processor |

#[cfg(not(all(
    target_os = "linux",
    target_env = "gnu",
    target_endian = "little",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("hunkgc supports only 64-bit Linux with glibc, on x86-64 and aarch64");

pub mod audit;
pub mod collect;
pub mod ffi;
pub mod heap;
pub mod options;
pub mod os;
pub mod trace;
