//! The exported functions. Each converts its arguments, calls one internal function, and sets `errno`.
//!
//! Their doc comments become those of `include/hunkgc.h`, so they are written for a C programmer.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

#[cfg(feature = "embed")]
pub mod audit;
#[cfg(feature = "embed")]
pub mod blocks;
#[cfg(feature = "c-library")]
mod children;
#[cfg(feature = "embed")]
pub mod finalizers;
mod fork;
#[cfg(feature = "embed")]
pub mod heaps;
#[cfg(feature = "malloc")]
mod introspection;
#[cfg(feature = "c-library")]
pub mod leaks;
#[cfg(feature = "c-library")]
mod lsan;
#[cfg(feature = "malloc")]
mod malloc;
#[cfg(all(feature = "c-library", target_env = "musl"))]
mod musl;
#[cfg(feature = "c-library")]
mod operators;
#[cfg(feature = "embed")]
pub mod roots;
#[cfg(feature = "embed")]
pub mod runtimes;
#[cfg(feature = "embed")]
pub mod stats;

use core::ffi::c_int;

use crate::base::errno::Errno;

/// 0, or -1 with `errno` set.
fn status(result: Result<(), Errno>) -> c_int {
    result.inspect_err(|error| error.set()).map_or(-1, |()| 0)
}

/// A number, or 0 with `errno` set.
fn number<T: Default>(result: Result<T, Errno>) -> T {
    result.inspect_err(|error| error.set()).unwrap_or_default()
}
