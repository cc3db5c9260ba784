//! The roots that the program registers: ranges, and callbacks.

use core::ffi::c_void;

use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::table::{AddressMap, address_map};
use crate::heap::process::HEAP;
use crate::os::libc::threads::Fork;
use crate::runtime::lock::Lock;
use crate::runtime::stop::World;
use crate::trace::Marker;

/// A function of the program's that visits roots: it gets a marker, and an argument.
pub type RootsFn = unsafe extern "C" fn(*mut c_void, *mut c_void);

/// Such a function and its argument.
#[derive(Clone, Copy)]
pub struct Callback {
    pub function: RootsFn,
    pub context: Address,
}

impl Callback {
    pub fn call(self, marker: &mut Marker) {
        // SAFETY: the program gave the function and its argument for this use.
        unsafe { (self.function)(marker.as_c(), self.context.as_ptr()) }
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

pub fn remove_range(start: Address) -> Result<(), Errno> {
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

/// Calls `each` with every registered range.
pub fn for_each_range(mut each: impl FnMut(Span)) {
    REGISTERED.lock().ranges.iter().for_each(|(&start, &(size, _))| each(Span::sized(start, size)));
}

pub fn at_fork(step: Fork) {
    REGISTERED.at_fork(step);
}
