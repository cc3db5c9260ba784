//! The roots that the program registers: ranges, and callbacks.

use core::ffi::c_void;

use crate::base::address::{Address, Span};
use crate::base::errno::Errno;
use crate::base::table::{AddressMap, Table, address_map, table, try_entry};
use crate::heap::process::HEAP;
use crate::os::libc::threads::Fork;
use crate::runtime::lock::Lock;
use crate::runtime::stop::World;
use crate::trace::Marker;

/// A function of the program's that visits roots: it gets a marker, and an argument.
pub type RootsFn = unsafe extern "C" fn(*mut c_void, *mut c_void);

/// Such a function and its argument.
// A function that has two addresses is only ever removed by the one that it was added with.
#[allow(unpredictable_function_pointer_comparisons)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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
    /// How many additions of each were not yet removed.
    callbacks: Table<Callback, usize>,
}

static REGISTERED: Lock<Registered> = Lock::new(Registered { ranges: address_map(), callbacks: table() });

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
    change(|roots| {
        try_entry(&mut roots.callbacks, callback).map(|count| *count.or_default() += 1).ok_or(Errno::NO_MEMORY)
    })
}

pub fn remove_callback(callback: Callback) -> Result<(), Errno> {
    change(|roots| {
        let count = roots.callbacks.get_mut(&callback).ok_or(Errno::INVALID)?;
        *count -= 1;
        if *count == 0 {
            roots.callbacks.remove(&callback);
        }
        Ok(())
    })
}

/// Calls the registered callbacks.
pub fn visit_callbacks(_: &World, marker: &mut Marker) {
    REGISTERED.lock().callbacks.iter().for_each(|(callback, &count)| (0..count).for_each(|_| callback.call(marker)));
}

/// Calls `each` with the context of every registered callback.
pub fn for_each_context(mut each: impl FnMut(Address)) {
    REGISTERED.lock().callbacks.keys().for_each(|callback| each(callback.context));
}

/// Calls `each` with every registered range.
pub fn for_each_range(mut each: impl FnMut(Span)) {
    REGISTERED.lock().ranges.iter().for_each(|(&start, &(size, _))| each(Span::sized(start, size)));
}

pub fn at_fork(step: Fork) {
    REGISTERED.at_fork(step);
}
