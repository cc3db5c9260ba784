//! What runs when the library is loaded, at a `fork`, and at exit.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering};

use crate::audit::{origins, report};
use crate::collect::{self, AnyHeap};
use crate::heap::process::HEAP;
use crate::options;
use crate::os::lock::Fork;
use crate::os::output::say;
use crate::os::relaxed::Relaxed;
use crate::os::stack;

type Handler = Option<unsafe extern "C" fn()>;
type RegisterAtfork = unsafe extern "C" fn(Handler, Handler, Handler, *mut c_void) -> c_int;

// The numbers put these before the program's own constructors in a static link, and after its destructors.
#[used]
#[unsafe(link_section = ".init_array.00050")]
static ON_LOAD: extern "C" fn() = on_load;
#[used]
#[unsafe(link_section = ".fini_array.00050")]
static ON_EXIT: extern "C" fn() = on_exit;

/// A front end that does not serve `malloc` has no leak checks, and carries none of their code.
const CHECKS_LEAKS: bool = cfg!(feature = "malloc");

/// Reads the options and acts on them, once. Other objects' constructors may call the library before its own has run.
#[inline(always)]
pub(super) fn load_options() {
    static LOADED: AtomicBool = AtomicBool::new(false);
    #[inline(never)]
    fn load() {
        if options::can_load() && !LOADED.swap(true, Ordering::Relaxed) {
            options::load();
            CHECKS_LEAKS.then(report::apply_options);
        }
    }
    if !LOADED.get() {
        load();
    }
}

extern "C" fn on_load() {
    load_options();
    stack::note_first_thread();
    handle_forks();
    #[cfg(feature = "malloc")]
    report::start(super::malloc::is_in_use());
}

extern "C" fn on_exit() {
    CHECKS_LEAKS.then(report::schedule_final_check);
    if options::STATS.get() {
        HEAP.print_stats();
        let ledger = AnyHeap::Process.ledger();
        let [total, longest] = [&ledger.pause_total_ns, &ledger.pause_max_ns].map(|pause| pause.get() / 1000);
        let (collections, packs, moved) = (ledger.collections.get(), ledger.packs.get(), ledger.moved_bytes.get());
        say!("{collections} collections, {packs} packs, {moved} bytes moved, {total} us paused, {longest} us at most");
    }
}

/// Registers the fork handlers, once. The first registered are the last to run before a `fork`, and the first after it.
fn handle_forks() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    fn at_fork(step: Fork) {
        collect::at_fork(step, if CHECKS_LEAKS { origins::at_fork } else { |_| {} })
    }
    extern "C" fn before() {
        at_fork(Fork::Before)
    }
    extern "C" fn in_parent() {
        at_fork(Fork::InParent)
    }
    extern "C" fn in_child() {
        at_fork(Fork::InChild);
        CHECKS_LEAKS.then(report::in_child);
    }
    if !REGISTERED.swap(true, Ordering::Relaxed) {
        // SAFETY: the handlers stay loaded for good.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
}

/// The shared library exports this as `__register_atfork`, which `pthread_atfork` calls. Other handlers may allocate,
/// and may be registered before this library's constructor runs, so this puts ours first.
#[unsafe(no_mangle)]
unsafe extern "C" fn hunkgc_register_atfork(
    before: Handler,
    parent: Handler,
    child: Handler,
    object: *mut c_void,
) -> c_int {
    handle_forks();
    let name = c"__register_atfork".as_ptr();
    // SAFETY: the symbol is glibc's function with this signature. If glibc comes earlier in the search order, only this
    // library's own call gets here, and glibc is not next.
    unsafe {
        let mut real = libc::dlsym(libc::RTLD_NEXT, name);
        if real.is_null() {
            real = libc::dlsym(libc::RTLD_DEFAULT, name);
        }
        let real = core::mem::transmute::<*mut c_void, Option<RegisterAtfork>>(real);
        real.map_or(libc::ENOMEM, |real| real(before, parent, child, object))
    }
}
