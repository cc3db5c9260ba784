//! The process heap, and the calling thread's cache in it.

use core::ffi::c_void;

use super::Heap;
use super::cache::Cache;
use super::cache::bin::Bins;
use super::cache::registry::{SOLE_THREAD, calling_thread};
use super::page::Page;
use crate::base::address::Address;
use crate::base::relaxed::Relaxed;
use crate::os::arch;
use crate::os::libc::internals;
use crate::os::libc::threads::EndHook;
use crate::runtime::options;
use crate::runtime::sharing::Inside;
use crate::runtime::thread::{self, Blank, local};

pub static HEAP: Heap = Heap::shared();

/// Tells of a thread's end.
static ENDING: EndHook = EndHook::new(detach);

const _: () = assert!(size_of::<Bins>() <= size_of::<Blank>() && align_of::<Bins>() <= align_of::<Blank>());

/// The bins for the fast paths. Those of a thread with no cache are blank, so every fast path fails before it writes.
#[inline(always)]
pub fn bins() -> &'static Bins {
    // Every fast path starts here.
    arch::align_function();
    // SAFETY: the word is the address of this thread's cache, which starts with its bins, or of enough zero bytes.
    unsafe { &*arch::first_local().as_ptr::<Bins>() }
}

/// The calling thread's cache, if it has one.
#[inline(always)]
pub fn existing_cache() -> Option<&'static Cache> {
    // SAFETY: the word is 0 or the address of a cache, and those are never freed.
    unsafe { local().cache.get().as_ptr::<Cache>().as_ref() }
}

/// The calling thread's cache, unless memory is too short to make one.
#[inline(always)]
pub fn cache() -> Option<&'static Cache> {
    existing_cache().or_else(|| attach(None))
}

/// Whether the calling thread owns `page`, or has no cache and might take over the one that does.
#[inline(always)]
pub fn owns(page: &Page) -> bool {
    match local().cache.get().non_null() {
        // If the page is pending, an earlier free has had the chance to take over its cache.
        None => !page.is_pending() && page.cache().is_some_and(Cache::is_parked),
        Some(cache) => page.bin().is_some_and(|bin| Address::of(bin).offset_from(cache) < size_of::<Bins>()),
    }
}

/// The cache with which to free a block of `owner`'s.
///
/// A thread that begins by freeing what an ended thread left has probably taken over its work, and takes over its cache.
#[inline(always)]
pub fn cache_to_free(owner: impl FnOnce() -> Option<&'static Cache>) -> Option<&'static Cache> {
    existing_cache().or_else(|| {
        owner().filter(|owner| owner.is_parked() && !local().ending.get()).and_then(|owner| attach(Some(owner)))
    })
}

#[cold]
fn attach(wanted: Option<&Cache>) -> Option<&'static Cache> {
    options::load();
    let is_alone = internals::is_single_threaded();
    let cache = HEAP.attach(if is_alone { SOLE_THREAD } else { calling_thread() }, wanted)?;
    local().cache.set(cache.address());
    if options::stacks() != options::StackMode::All && local().leaks_disabled.get() == 0 {
        local().fast_cache.set(cache.address());
    }
    // The hook's key is made early, so that setting it allocates nothing: this call may come from inside glibc's own
    // allocation of a table of keys. A thread that cannot be armed leaves its cache for a later one to find.
    if ENDING.key().is_some() && !is_alone {
        ENDING.arm_without_allocating();
    }
    Some(cache)
}

extern "C" fn detach(_: *mut c_void) {
    let _inside = Inside::enter();
    let cache = existing_cache();
    local().ending.set(true);
    local().fast_cache.set(thread::blank());
    local().cache.set(Address::NULL);
    cache.inspect(|cache| HEAP.detach(cache));
}
