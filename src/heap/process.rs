//! The process heap, and the calling thread's cache in it.

use core::ffi::c_void;
use core::sync::atomic::AtomicUsize;

use super::Heap;
use super::bin::{Bin, Bins};
use super::cache::Cache;
use super::page::Page;
use super::threads::{SOLE_THREAD, calling_thread};
use crate::options;
use crate::os::descriptors::KEYS_PER_TABLE;
use crate::os::local::{BLANK, Blank, local};
use crate::os::relaxed::Relaxed;
use crate::os::{arch, glibc};

pub static HEAP: Heap = Heap::shared();

const _: () = assert!(size_of::<Bins>() <= size_of::<Blank>() && align_of::<Bins>() <= align_of::<Blank>());

/// The bins for the fast paths. Those of a thread with no cache are blank, so every fast path fails before it writes.
#[inline(always)]
pub fn bins() -> &'static Bins {
    // Every fast path starts here.
    arch::align_function();
    // SAFETY: the word is the address of this thread's cache, which starts with its bins, or of enough zero bytes.
    unsafe { &*(arch::first_local() as *const Bins) }
}

/// The calling thread's cache, if it has one.
#[inline(always)]
pub fn existing_cache() -> Option<&'static Cache> {
    // SAFETY: the word is 0 or the address of a cache, and those are never freed.
    unsafe { (local().cache.get() as *const Cache).as_ref() }
}

/// The calling thread's cache, unless memory is too short to make one.
#[inline(always)]
pub fn cache() -> Option<&'static Cache> {
    existing_cache().or_else(|| attach(None))
}

/// Whether the calling thread owns `page`, or has no cache and might take over the one that does.
#[inline(always)]
pub fn owns(page: &Page) -> bool {
    match local().cache.get() {
        0 => page.cache().is_some_and(Cache::is_parked),
        cache => page.bin().is_some_and(|bin| (bin as *const Bin as usize).wrapping_sub(cache) < size_of::<Bins>()),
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
    let is_alone = glibc::is_single_threaded();
    let cache = HEAP.attach(if is_alone { SOLE_THREAD } else { calling_thread() }, wanted)?;
    local().cache.set(cache.address());
    if options::stacks() != options::StackMode::All {
        local().fast_cache.set(cache.address());
    }
    // The key is made early, to be among the first. For a later one glibc allocates a table, and this call may come from
    // inside that. With no key, a later thread finds the cache abandoned.
    if let Some(key) = ending_key().filter(|&key| !is_alone && (key as usize) < KEYS_PER_TABLE) {
        // SAFETY: the key is valid, and its value is only a flag.
        unsafe { libc::pthread_setspecific(key, core::ptr::dangling()) };
    }
    Some(cache)
}

/// The key whose destructor tells of a thread's end.
fn ending_key() -> Option<libc::pthread_key_t> {
    /// The key plus one, once it exists.
    static KEY: AtomicUsize = AtomicUsize::new(0);
    use core::sync::atomic::Ordering::{AcqRel, Acquire};
    if KEY.load(Acquire) == 0 {
        let mut key = 0;
        // SAFETY: `key` is writable, and a key that lost the race was never used.
        unsafe {
            if libc::pthread_key_create(&mut key, Some(detach)) == 0
                && KEY.compare_exchange(0, key as usize + 1, AcqRel, Acquire).is_err()
            {
                libc::pthread_key_delete(key);
            }
        }
    }
    KEY.load(Acquire).checked_sub(1).map(|key| key as libc::pthread_key_t)
}

extern "C" fn detach(_: *mut c_void) {
    let cache = existing_cache();
    local().ending.set(true);
    local().fast_cache.set(&raw const BLANK as usize);
    local().cache.set(0);
    cache.inspect(|cache| HEAP.detach(cache));
}
