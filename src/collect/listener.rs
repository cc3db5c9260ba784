//! Telling the program of a heap's collections.
//!
//! The listener runs with no lock held and no thread stopped, but perhaps in the middle of an allocation. So while it
//! runs, its thread collects nothing, runs no finalizer, and ends no road or heap.

use core::ffi::{c_uint, c_void};

use super::heaps::AnyHeap;
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::runtime::thread::local;

#[derive(Clone, Copy)]
pub enum Event {
    Start,
    End,
    FinalizersDue,
}

#[derive(Clone, Copy)]
pub struct Listener {
    pub function: unsafe extern "C" fn(c_uint, *mut c_void),
    pub context: Address,
}

impl Listener {
    pub(super) fn tell(self, event: Event) {
        let errno = Errno::current();
        local().is_in_listener.set(true);
        // SAFETY: the program gave the function and its argument for this use.
        unsafe { (self.function)(event as c_uint, self.context.as_ptr()) };
        local().is_in_listener.set(false);
        errno.set();
    }
}

pub fn set(owner: AnyHeap, listener: Option<Listener>) {
    owner.attachments().listener = listener;
}

pub(super) fn of(owner: AnyHeap) -> Option<Listener> {
    owner.attachments().listener
}

/// Whether the caller is a listener.
#[inline]
pub(super) fn is_running() -> bool {
    local().is_in_listener.get()
}
