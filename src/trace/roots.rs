//! The roots of the process heap: those that are found, and those that the program registers.

use core::ffi::c_void;

use super::{Marker, Reference};
use crate::heap::kind::Kind;
use crate::heap::process::HEAP;
use crate::os::descriptors::{self, List, ThreadLayout};
use crate::os::lock::{Fork, Lock};
use crate::os::stack::Context;
use crate::os::sys::Errno;
use crate::os::table::{AddressMap, address_map};
use crate::os::world::{StopError, World};
use crate::os::{Span, glibc, objects, probe};

/// A function of the program's that visits roots: it gets a marker, and an argument.
pub type RootsFn = unsafe extern "C" fn(*mut c_void, *mut c_void);

/// Such a function and its argument.
#[derive(Clone, Copy)]
pub struct Callback {
    pub function: RootsFn,
    pub context: usize,
}

impl Callback {
    pub fn call(self, marker: &mut Marker) {
        // SAFETY: the program gave the function and its argument for this use.
        unsafe { (self.function)(marker.as_c(), self.context as *mut c_void) }
    }
}

struct Registered {
    /// For each start, the greatest size given, and how many additions were not yet removed.
    ranges: AddressMap<(usize, usize)>,
    callbacks: Vec<Callback>,
}

static REGISTERED: Lock<Registered> = Lock::new(Registered { ranges: address_map(), callbacks: Vec::new() });

fn change<T>(change: impl FnOnce(&mut Registered) -> T) -> T {
    HEAP.forbid_callbacks();
    change(&mut REGISTERED.lock())
}

pub fn add_range(span: Span) -> Result<(), Errno> {
    change(|roots| {
        roots.ranges.try_reserve(1)?;
        let (size, count) = roots.ranges.entry(span.start).or_default();
        (*size, *count) = (span.len().max(*size), *count + 1);
        Ok(())
    })
}

pub fn remove_range(start: usize) -> Result<(), Errno> {
    change(|roots| {
        let (_, count) = roots.ranges.get_mut(&start).ok_or(Errno::INVALID)?;
        *count -= 1;
        if *count == 0 {
            roots.ranges.remove(&start);
        }
        Ok(())
    })
}

pub fn add_callback(callback: Callback) -> Result<(), Errno> {
    change(|roots| Ok(roots.callbacks.try_reserve(1).map(|()| roots.callbacks.push(callback))?))
}

pub fn remove_callback(callback: Callback) -> Result<(), Errno> {
    let is_same = |other: &Callback| {
        core::ptr::fn_addr_eq(other.function, callback.function) && other.context == callback.context
    };
    change(|roots| {
        roots.callbacks.iter().rposition(is_same).map(|at| _ = roots.callbacks.remove(at)).ok_or(Errno::INVALID)
    })
}

/// Calls the registered callbacks.
pub fn visit_callbacks(_: &World, marker: &mut Marker) {
    REGISTERED.lock().callbacks.iter().for_each(|callback| callback.call(marker));
}

/// Visits a thread's registers and stacks.
pub fn visit_thread(thread: &Context, marker: &mut Marker) {
    match thread.stacks(&|address| HEAP.directory.block_at(address).map(|block| block.span())) {
        Ok(stacks) => stacks.into_iter().chain(thread.registers.clone()).for_each(|span| marker.visit_frames(span)),
        Err(error) => marker.tracer().fail(StopError::NoProc(error)),
    }
    // The stack may itself be a collectable block.
    marker.visit(thread.stack_pointer + crate::os::arch::RED_ZONE, Reference::Conservative);
}

/// Visits all that `threads` hold, and the results of those that have ended.
pub fn visit_threads<'a>(threads: impl Iterator<Item = &'a Context> + Clone, marker: &mut Marker) {
    // A thread's registers, stack and descriptor share a few pages.
    probe::remembering(|| visit_stacks_and_descriptors(threads, marker))
}

fn visit_stacks_and_descriptors<'a>(threads: impl Iterator<Item = &'a Context> + Clone, marker: &mut Marker) {
    let Some(layout) = ThreadLayout::get() else { return marker.tracer().fail(StopError::UnknownLibc) };
    threads.clone().for_each(|thread| visit_thread(thread, marker));
    let running = threads.map(|thread| layout.descriptor(thread.thread_pointer));
    running.clone().for_each(|descriptor| marker.add_range(descriptor.with_locals()));
    descriptors::for_each_allocated(running, |span| marker.add_range(span));
    let listed = layout.for_each_descriptor(|descriptor, list| {
        if list != List::Cached {
            marker.add_range(descriptor.span())
        }
    });
    if listed.is_none() && !glibc::is_single_threaded() {
        marker.tracer().fail(StopError::UnknownLibc);
    }
    marker.add_range(glibc::first_stack_arguments());
}

/// Has `visit` add the writable data of every loaded object.
pub fn visit_static_data<'a>(marker: &mut Marker<'a>, mut visit: impl FnMut(&mut Marker<'a>, Span)) {
    if !objects::for_each_data_segment(|span| visit(marker, span)) {
        marker.tracer().fail(StopError::HiddenObject);
    }
}

/// Visits every conservative root outside the heap. Returns how many bytes of blocks take as long to mark.
pub fn visit_program(world: &World, marker: &mut Marker) -> usize {
    /// Stopping, scanning and resuming a thread takes about as long as marking this much.
    const THREAD: usize = 32 << 10;
    /// Ranges are read in order, and few of their words are pointers.
    const RANGE_SPEEDUP: usize = 8;
    let mut bytes = 0usize;
    let mut add = |marker: &mut Marker, span: Span| {
        bytes = bytes.saturating_add(span.len());
        marker.add_range(span);
    };
    visit_threads(world.threads(), marker);
    visit_static_data(marker, &mut add);
    for_each_range(|span| add(marker, span));
    bytes / RANGE_SPEEDUP + world.threads().count() * THREAD
}

/// Calls `each` with every registered range.
pub fn for_each_range(mut each: impl FnMut(Span)) {
    REGISTERED.lock().ranges.iter().for_each(|(&start, &(size, _))| each(start..start + size));
}

/// Visits every manual block. Returns their bytes.
pub fn visit_manual_blocks(_: &World, marker: &mut Marker) -> usize {
    let pages = HEAP.directory.pages().filter(|page| page.kind() == Kind::Manual);
    pages.inspect(|page| marker.add_page(page)).map(|page| page.live_count() * page.block_size()).sum()
}

pub fn at_fork(step: Fork) {
    REGISTERED.at_fork(step);
}
