// The library has two interfaces: C's, in `include/hunkgc.h`, and Rust's, which the crate's documentation describes.
// `docs/design.md` follows each operation through the code. Each layer uses only those below it:
//
// | Layer | Job |
// |---|---|
// | `rust` | The Rust interface, which is all that a user of the crate sees |
// | `ffi`, `embed` | The exported functions, which only convert; all that another interface, such as `libgc/`, may use |
// | `lifecycle` | What runs at load, at a `fork` and at exit |
// | `outline` | What `hunkgc stats` needs to read the heaps from outside |
// | `background` | The optional thread that gives memory back |
// | `audit` | `gc_heap_audit` and `gc_describe` |
// | `malloc` | Allocating, freeing and resizing a block |
// | `leaks` | Recording where blocks come from, finding leaks, and reporting them |
// | `collect` | Pauses, collections, packs, finalizers, weak references, private heaps and roads |
// | `roots` | The list of roots |
// | `trace` | Types, the marker and its threads |
// | `heap` | The directory, pages, bins, and giving memory back |
// | `runtime` | What it takes to run inside `malloc`: locks, options, the library's own memory, stopping threads |
// | `os` | The kernel, the C library and the processor |
// | `base` | Addresses, bitmaps, tables and assertions |

#![doc = include_str!("../docs/rust.md")]
// Only the C library uses all of the code, and its build for glibc finds what is really dead.
#![cfg_attr(not(all(feature = "c-library", target_env = "gnu")), allow(dead_code))]

#[cfg(not(all(
    target_os = "linux",
    any(target_env = "gnu", target_env = "musl"),
    target_endian = "little",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("hunkgc supports only 64-bit Linux with glibc or musl, on x86-64 and aarch64");

mod audit;
mod background;
mod base;
mod collect;
#[cfg(feature = "embed")]
#[doc(hidden)]
pub mod embed;
#[cfg(feature = "embed")]
#[doc(hidden)]
pub mod ffi;
#[cfg(all(feature = "malloc", not(feature = "embed")))]
mod ffi;
mod heap;
mod leaks;
mod lifecycle;
mod malloc;
mod os;
mod outline;
mod roots;
mod runtime;
#[cfg(not(feature = "c-library"))]
mod rust;
mod trace;

#[cfg(not(feature = "c-library"))]
pub use rust::*;

#[cfg(any(feature = "c-library", test))]
#[global_allocator]
static METADATA: runtime::metadata::Metadata = runtime::metadata::Metadata;
