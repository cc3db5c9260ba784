//! Leak reports for the process heap.
//!
//! A report takes three steps: [`record`] notes where blocks come from, [`search`] finds and groups the leaks, and
//! [`report`] hands them to the `hunkgc` command. [`live`] does the last two when that command asks from outside.

pub mod garbage;
#[cfg(feature = "malloc")]
pub mod live;
pub mod record;
pub mod report;
pub mod search;

use crate::base::relaxed::Relaxed;
use core::sync::atomic::{AtomicBool, Ordering};

use hunkgc_report_format::live::wished_mode;

use crate::os::libc::environment;
use crate::runtime::options;
use crate::runtime::thread::Busy;

/// A build that does not serve `malloc` has no leak checks, and carries none of their code.
pub const ARE_CHECKED: bool = cfg!(feature = "malloc");

/// Reads the options and acts on them, once. Other objects' constructors may call the library before its own has run.
/// After that, acts on any change that the `hunkgc` command has asked for.
#[inline(always)]
pub fn load_options() {
    static LOADED: AtomicBool = AtomicBool::new(false);
    #[inline(never)]
    fn load() {
        if environment::is_ready() && !LOADED.swap(true, Ordering::Relaxed) {
            options::load();
            ARE_CHECKED.then(report::apply_options);
        }
    }
    if !LOADED.get() {
        load();
    }
    if record::has_wish() {
        grant_wish();
    }
}

/// The wish is cleared last, so a thread either grants it too or finds it granted. The command cannot replace it
/// meanwhile, since it waits for busy threads.
#[cold]
#[inline(never)]
fn grant_wish() {
    let _busy = Busy::enter();
    if let Some(mode) = wished_mode(record::WISH.get()) {
        options::set_stacks(mode);
        report::apply_stacks();
    }
    record::WISH.store(0, Ordering::Release);
}
