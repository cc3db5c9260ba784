//! The objects that were loaded with this library, in the order in which the loader searches them.
//!
//! This calls nothing of the C library's but its string functions, so that [`direct`](crate::os::libc::direct) can use it.

use core::mem::offset_of;

use super::internals;
use super::objects::{LinkMap, Namespace};
use crate::base::WORD;
use crate::base::address::Address;
use crate::os::arch::weak_symbol;
use crate::os::elf::Symbols;

/// Whether `object` is the one that holds this code.
pub fn is_own(object: &Symbols) -> bool {
    object.dynamic == weak_symbol!("_DYNAMIC")
}

/// The objects of this library's namespace. A static program has none that matter.
///
/// # Safety
/// Nothing may be unloaded meanwhile. That holds until the library's constructor has run: the program is starting, or
/// the loader's lock is held.
pub unsafe fn all() -> impl Iterator<Item = Symbols> {
    // SAFETY: the caller vouches for the objects.
    let objects = |first| unsafe { from(first) };
    let own = first_records().find(|&first| objects(first).any(|object| is_own(&object)));
    objects(own.or_else(|| first_records().next()).unwrap_or(Address::NULL))
}

/// The object with the loader's record `first`, which may be null, and those after it.
///
/// # Safety
/// As for [`all`].
pub unsafe fn from(first: Address) -> impl Iterator<Item = Symbols> {
    // SAFETY: the caller vouches for the records, and for their objects.
    let record = |address: Address| unsafe { address.as_ptr::<LinkMap>().as_ref() };
    let records = core::iter::successors(record(first), move |map| record(map.next));
    // SAFETY: as above.
    records.filter(|map| !map.dynamic.is_null()).map(|map| unsafe { Symbols::new(map.bias, map.dynamic) })
}

/// The first record of each namespace. Those that `dlmopen` makes lie among the loader's variables.
fn first_records() -> impl Iterator<Item = Address> {
    // SAFETY: the symbol, if present, is such a record, and the loader's variables are always mapped.
    unsafe { internals::debugger_interface().as_ptr::<Namespace>().as_ref() }.into_iter().flat_map(|first| unsafe {
        let others = internals::loader_namespaces().step_by(WORD).filter(|at| at.read::<Address>() == first.breakpoint);
        let distance = offset_of!(Namespace, breakpoint) - offset_of!(Namespace, first_object);
        core::iter::once(first.first_object).chain(others.map(move |at| (at - distance).read()))
    })
}

#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use super::*;

    #[test]
    fn look_ups_agree_with_the_loader() {
        // SAFETY: no test unloads anything.
        let libc = unsafe { all() }.find(|object| object.name() == b"libc.so.6").unwrap();
        // The second has an old version too, at another address.
        for name in [c"getauxval", c"posix_spawn"] {
            // SAFETY: the name is a string.
            let wanted = Address::of(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) });
            assert_eq!(libc.find(name.to_str().unwrap()).unwrap().address, wanted);
        }
        assert!(libc.find("memmove").unwrap().is_indirect);
        assert!(libc.find("getauxva").is_none() && libc.find("_rtld_global").is_none());
        // SAFETY: as above.
        assert!(is_own(&unsafe { all() }.next().unwrap()));
    }
}
