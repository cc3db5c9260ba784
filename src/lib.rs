//! A checked `malloc`, a leak checker and a parallel compacting collector, on one heap.
//!
//! The interface is C's: see `include/hunkgc.h`. `docs/design.md` follows each operation through the code. Each layer
//! uses only those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | [`ffi`], [`embed`] | The exported functions, which only convert; all that another interface, such as `libgc/`, may use |
//! | `lifecycle` | What runs at load, at a `fork` and at exit |
//! | `outline` | What `hunkgc stats` needs to read the heaps from outside |
//! | `background` | The optional thread that gives memory back |
//! | `audit` | `gc_heap_audit` and `gc_describe` |
//! | `malloc` | Allocating, freeing and resizing a block |
//! | `leaks` | Recording where blocks come from, finding leaks, and reporting them |
//! | `collect` | Pauses, collections, packs, finalizers, weak references, private heaps and roads |
//! | `roots` | The list of roots |
//! | `trace` | Types, the marker and its threads |
//! | `heap` | The directory, pages, bins, and giving memory back |
//! | `runtime` | What it takes to run inside `malloc`: locks, options, the library's own memory, stopping threads |
//! | `os` | The kernel, the C library and the processor |
//! | `base` | Addresses, bitmaps, tables and assertions |

// Without `malloc`, the code for leak checks has no caller. The full build finds what is really dead.
#![cfg_attr(not(feature = "malloc"), allow(dead_code))]

#[cfg(not(all(
    target_os = "linux",
    target_env = "gnu",
    target_endian = "little",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("hunkgc supports only 64-bit Linux with glibc, on x86-64 and aarch64");

mod audit;
mod background;
mod base;
mod collect;
pub mod embed;
pub mod ffi;
mod heap;
mod leaks;
mod lifecycle;
mod malloc;
mod os;
mod outline;
mod roots;
mod runtime;
mod trace;
