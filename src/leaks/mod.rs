//! Leak reports for the process heap, and the heap profile.
//!
//! A report takes three steps: [`record`] notes where blocks come from, [`search`] finds and groups the leaks, and
//! [`report`] hands them to the `hunkgc` command. [`live`] does the last two when that command asks from outside.
//! [`garbage`] reports what a collection has found dead, and [`profile`] follows the blocks that `record` samples.

pub mod garbage;
#[cfg(feature = "leaks")]
pub mod live;
pub mod profile;
pub mod record;
pub mod report;
pub mod search;

use crate::base::relaxed::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use hunkgc_report_format::live::{PROFILE_WISH, WISHED_PROFILE_SIZE, wished_mode};

use crate::base::fallible;
use crate::os::libc::environment;
use crate::runtime::options;
use crate::runtime::thread::Busy;

/// A build without leak checks carries none of their code.
pub const ARE_CHECKED: bool = cfg!(feature = "leaks");

/// The value of the option `profile` that `hunkgc profile` asks for. It writes here from outside the process.
static WISHED_PROFILE: [AtomicU8; WISHED_PROFILE_SIZE] = [const { AtomicU8::new(0) }; _];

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
    let wish = record::WISH.get();
    if let Some(mode) = wished_mode(wish) {
        options::set_stacks(mode);
    }
    let value = || fallible::try_collect(WISHED_PROFILE.iter().map(Relaxed::get).take_while(|&byte| byte != 0));
    if let Some(value) = (wish & PROFILE_WISH != 0).then(value).flatten() {
        // Each says why if it fails.
        let _ = options::set(b"profile", &value).and_then(|()| profile::apply_options());
    }
    report::apply_stacks();
    record::WISH.store(0, Ordering::Release);
}
