//! What runs when the library is loaded, at a `fork`, and at exit.

use crate::background;
use crate::base::relaxed::Relaxed;
use core::sync::atomic::{AtomicBool, Ordering};

use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::collect::heaps::{self, AnyHeap, slots};
use crate::collect::{inhibit, pause, sweeper};
use crate::heap::page::block::Block;
use crate::heap::process::{self, HEAP};
use crate::leaks::{self, profile, record, report};
use crate::os::cpp::replacements;
use crate::os::libc::threads::{self, Fork};
use crate::os::libc::{internals, objects};
use crate::roots::{registered, stacks};
use crate::runtime::sharing::{self, Inside};
use crate::runtime::thread::Busy;
use crate::runtime::{fork, metadata, options, stop};
use crate::trace::parallel::pool;
use crate::trace::types;

// The numbers put these before the program's own constructors in a static link, and after its destructors.
#[used]
#[unsafe(link_section = ".init_array.00050")]
static ON_LOAD: extern "C" fn() = on_load;
#[used]
#[unsafe(link_section = ".fini_array.00050")]
static ON_EXIT: extern "C" fn() = on_exit;

/// Every global lock, outermost first. A `fork` takes them in this order, and gives them up in reverse.
const LOCKS: [fn(Fork); 10] = [
    internals::streams_at_fork,
    pause::at_fork,
    heaps::attachments_at_fork,
    heaps::progress_at_fork,
    registered::at_fork,
    types::at_fork,
    slots::at_fork,
    |step| HEAP.at_fork(step),
    |step| _ = leaks::ARE_CHECKED.then(|| record::at_fork(step)),
    metadata::at_fork,
];

extern "C" fn on_load() {
    if sharing::library().is_some() {
        return;
    }
    let _inside = Inside::enter();
    internals::prepare();
    sharing::IS_CRATE.then(objects::keep_own_loaded);
    leaks::load_options();
    stacks::bounds::note_first_thread();
    handle_forks();
    background::apply_options();
    cfg!(feature = "c-library").then(replacements::note_start);
    leaks::ARE_CHECKED.then(|| report::start(serves_program()));
    #[cfg(feature = "leaks")]
    leaks::live::announce();
}

/// Whether the program allocates from this heap.
fn serves_program() -> bool {
    // The library's references to its own functions are bound within it, so this names its own `malloc`.
    let own_malloc = Address::of(libc::malloc as *const ());
    if sharing::IS_CRATE { sharing::is_global() } else { crate::os::libc::malloc_is(own_malloc) }
}

extern "C" fn on_exit() {
    let _inside = Inside::enter();
    // A signal handler may have called `exit` while its thread held a lock.
    let may_lock = !Busy::now();
    (leaks::ARE_CHECKED && may_lock).then(profile::note_exit);
    leaks::ARE_CHECKED.then(report::ending::schedule);
    if options::STATS.get() && may_lock {
        HEAP.print_stats();
        AnyHeap::Process.collector().print();
    }
}

/// Sets one option while the program runs, and acts on it.
pub fn set_option(name: &[u8], value: &[u8]) -> Result<(), Errno> {
    leaks::load_options();
    let outcome = options::set(name, value);
    let outcome = outcome.and(leaks::ARE_CHECKED.then(report::apply_options).unwrap_or(Ok(())));
    HEAP.apply_options();
    background::apply_options();
    // What the thread has claimed would get past `collect_every`.
    AnyHeap::Process.drop_claims();
    outcome
}

/// Registers the fork handlers, once. The first registered are the last to run before a `fork`, and the first after it.
pub fn handle_forks() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    extern "C" fn before() {
        let _inside = Inside::enter();
        fork::run(Fork::Before, &LOCKS);
    }
    extern "C" fn in_parent() {
        let _inside = Inside::enter();
        fork::run(Fork::InParent, &LOCKS);
    }
    extern "C" fn in_child() {
        let _inside = Inside::enter();
        // These forget the threads that the child lacks, and need no lock.
        pool::forget_helpers();
        stop::forget_threads();
        inhibit::in_child();
        if fork::run(Fork::InChild, &LOCKS) {
            HEAP.forget_other_threads(process::existing_cache());
            // Another thread may have been between a store and its barrier.
            sweeper::abandon_marks(AnyHeap::Process);
            // SAFETY: this is the child's first handler, so it has started no thread.
            unsafe { internals::descriptors::forget_freed_locals(|at| HEAP.directory.block_at(at).map(Block::span)) };
        }
        HEAP.spare_inherited_pages();
        leaks::ARE_CHECKED.then(report::in_child);
        background::in_child();
    }
    if sharing::library().is_none() && !REGISTERED.swap(true, Ordering::Relaxed) {
        threads::at_fork(before, in_parent, in_child);
    }
}
