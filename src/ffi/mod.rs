//! The exported functions. Each converts its arguments, calls one internal function, and sets `errno`.
//!
//! Their doc comments become those of `include/hunkgc.h`, so they are written for a C programmer.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

pub mod audit;
pub mod blocks;
pub mod finalizers;
pub mod heaps;
#[cfg(feature = "malloc")]
mod introspection;
#[cfg(feature = "malloc")]
pub mod leaks;
mod lifetime;
#[cfg(feature = "malloc")]
mod lsan;
#[cfg(feature = "malloc")]
mod malloc;
#[cfg(feature = "malloc")]
mod recording;
pub mod roots;
pub mod stats;

use core::ffi::{c_int, c_void};

use crate::os::sys::Errno;

#[cold]
#[inline(never)]
fn null_with(error: Errno) -> *mut c_void {
    error.set();
    core::ptr::null_mut()
}

/// A pointer, or NULL with `errno` set.
#[inline(always)]
fn pointer(result: Result<usize, Errno>) -> *mut c_void {
    result.map_or_else(null_with, |address| address as *mut c_void)
}

/// A new block, or NULL with `ENOMEM`.
#[inline(always)]
fn allocated(address: Option<usize>) -> *mut c_void {
    pointer(address.ok_or(Errno::NO_MEMORY))
}

/// 0, or -1 with `errno` set.
fn status(result: Result<(), Errno>) -> c_int {
    result.inspect_err(|error| error.set()).map_or(-1, |()| 0)
}

/// A number, or 0 with `errno` set.
fn number<T: Default>(result: Result<T, Errno>) -> T {
    result.inspect_err(|error| error.set()).unwrap_or_default()
}
