//! Where manual blocks come from: a [record](records) for each, which names its stack in the [`trie`] of all stacks.
//!
//! The fast paths know nothing of this. A thread whose every allocation matters has them pointed at blank bins, and
//! `free` is turned away by a flag on the page. `malloc/recorded.rs` has the slow paths that then call this module.

mod allocator;
pub mod inherited;
mod modules;
pub mod records;
pub mod sampler;
pub mod trie;

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use hunkgc_report_format::profile::Change;
use once_cell::race::OnceRef;

use super::profile::{self, Sample};
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::base::relaxed::Relaxed;
use crate::collect::attach;
use crate::collect::heaps::AnyHeap;
use crate::heap::page::block::Block;
use crate::heap::page::kind::Kind;
use crate::os::kernel::time;
use crate::os::libc::images::Loader;
use crate::os::libc::threads::Fork;
use crate::os::output::say_once;
use crate::os::unwind::walk::Frame;
use crate::runtime::options::{self, StackMode};
use crate::runtime::thread::{self, local};
use crate::trace::counted::StoredCount;
pub use allocator::{Allocator, Family};
use records::Record;
use trie::StackKey;

/// How stale the list of objects may be for a sample, which does not see the loader at work.
const REFRESH_NS: u64 = 10_000_000;

/// The options have been read, and nothing has ever been recorded.
pub static IS_IDLE: AtomicBool = AtomicBool::new(false);
/// What the `hunkgc` command has asked for from outside, until a slow path has granted it.
pub static WISH: AtomicU64 = AtomicU64::new(0);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static LOADER: OnceRef<Loader> = OnceRef::new();

/// Whether slow paths can leave this module out.
#[inline(always)]
pub fn is_idle() -> bool {
    !cfg!(feature = "leaks") || IS_IDLE.get()
}

#[inline(always)]
pub fn has_wish() -> bool {
    cfg!(feature = "leaks") && WISH.load(Ordering::Acquire) != 0
}

/// Starts or stops recording, as the options say. Other threads follow at their next slow path.
pub fn apply_options() {
    options::settle_sample_rate();
    sampler::restart();
    match (options::stacks(), options::sample_rate()) {
        (StackMode::Off, 0) if !HAS_BEGUN.get() => IS_IDLE.set(true),
        (mode, _) => begin(mode),
    }
    if options::stacks() != StackMode::All {
        records::note_gap();
    }
}

#[cold]
fn begin(mode: StackMode) {
    HAS_BEGUN.set(true);
    IS_IDLE.set(false);
    if mode == StackMode::All {
        records::expect_many();
        let _ =
            LOADER.get_or_try_init(|| Loader::get().and_then(fallible::try_box).map(|it| &*Box::leak(it)).ok_or(()));
        trie::refresh_modules();
    }
    route_fast_path();
}

/// Sends all of the thread's calls down the slow path, or lets the fast path serve what it may again.
#[inline(always)]
pub fn route_fast_path() {
    let local = local();
    let sees_all = options::stacks() == StackMode::All || local.leaks_disabled.get() > 0 || has_wish();
    local.fast_cache.set(if sees_all || local.cache.get().is_null() { thread::blank() } else { local.cache.get() });
}

/// Takes note of new objects if the owner of `frame` is the loader. It allocates after mapping each, before any runs.
#[inline(always)]
pub fn notice_loader(frame: Frame) {
    if LOADER.get().is_some_and(|loader| loader.is_adding(frame.return_address())) {
        trie::refresh_modules();
    }
}

/// The record of a new block.
#[inline(always)]
pub fn new_record(stack: Option<StackKey>) -> Record {
    Record::new(stack).ignored_if(local().leaks_disabled.get() > 0)
}

/// The stack of the owner of `frame`, unless memory is short.
#[inline(always)]
pub fn stack(allocator: Allocator, frame: Frame) -> Option<StackKey> {
    trie::capture(allocator, frame).or_else(note_shortage)
}

/// Catches up with the loader now and then, for a caller that does not see it at work.
pub fn refresh_for_sample() {
    static NEXT_NS: AtomicU64 = AtomicU64::new(0);
    let now = time::coarse_now_ns();
    if now >= NEXT_NS.get() {
        NEXT_NS.set(now + REFRESH_NS);
        trie::refresh_modules();
    }
}

/// The stack of a sample by the owner of `frame`, if there is room for it.
#[inline(never)]
pub fn stack_of_sample(allocator: Allocator, frame: Frame) -> Option<StackKey> {
    refresh_for_sample();
    // The bound on the profile's file thus bounds the memory for stacks too.
    let is_wanted = options::stacks() != StackMode::Off || !profile::is_full();
    if is_wanted { stack(allocator, frame) } else { trie::recognise(allocator, frame) }
}

/// Gives a manual block its record and its sample, or carries on without.
#[inline(always)]
pub fn attach(block: Block, record: Record, sample: Option<(Sample, Change)>) {
    if records::set(block, record.sampled_if(sample.is_some())).or_else(note_shortage).is_some()
        && let Some((sample, change)) = sample
    {
        profile::add_manual(block.address(), sample, change);
    }
}

/// Explains, once, the blocks with no stack that a later report may have.
#[cold]
fn note_shortage<T>() -> Option<T> {
    say_once!("memory is short, so some blocks are not recorded; as leaks they cannot be named, suppressed or ignored");
    None
}

/// Keeps the block that holds `address`, and all that it reaches, out of leak reports.
pub fn ignore(address: Address) -> Result<(), Errno> {
    let (owner, block) = AnyHeap::find(address).ok_or(Errno::INVALID)?;
    if block.page.kind() != Kind::Manual {
        // Of collectable blocks, only counted ones can leak.
        let can_leak = matches!(owner, AnyHeap::Process) && StoredCount::of(block).is_some();
        return if can_leak { attach::pin(block.address()) } else { Ok(()) };
    }
    begin(StackMode::Off);
    records::ignore(block).ok_or(Errno::NO_MEMORY)
}

/// Adds `change` to how deep the thread is in a stretch whose blocks are ignored. Returns false if it is in none to leave.
pub fn change_disabled(change: i32) -> bool {
    let depth = local().leaks_disabled.get().checked_add_signed(change);
    depth.inspect(|&depth| local().leaks_disabled.set(depth));
    begin(StackMode::Off);
    depth.is_some()
}

pub fn at_fork(step: Fork) {
    profile::at_fork(step);
    trie::at_fork(step);
    records::at_fork(step);
}
