//! Where blocks come from: the slow paths of the standard allocator, when something is recorded.
//!
//! The fast paths know nothing of this. A thread whose every allocation matters has them pointed at blank bins, and
//! `free` is turned away by a flag on the page. With `stacks=all` a block is also zeroed and gets a spare byte, so that
//! neither its stale contents nor a pointer to its end can hide a leak.

mod modules;
pub mod records;
mod sampler;
pub mod trails;

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use once_cell::race::OnceRef;
use records::Record;

use super::counts;
use crate::collect::{AnyHeap, attachments, blocks};
use crate::heap::alloc::Order;
use crate::heap::block::Block;
use crate::heap::class::{Class, PAGE};
use crate::heap::kind::Kind;
use crate::heap::process::{self, HEAP};
use crate::options::{self, StackMode};
use crate::os::images::Loader;
use crate::os::local::{BLANK, local};
use crate::os::lock::Fork;
use crate::os::output::say;
use crate::os::relaxed::Relaxed;
use crate::os::sys::{self, Errno};
use crate::os::unwind::walk::Frame;
use crate::os::{Span, arch, memory, own};

/// How stale the list of objects may be for a sample, which does not see the loader at work.
const REFRESH_NS: u64 = 10_000_000;

/// The exported function that a stack begins with.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
pub enum Allocator {
    Malloc,
    Calloc,
    Realloc,
    AlignedAlloc,
    PosixMemalign,
    Memalign,
    Valloc,
}

impl Allocator {
    fn name(self) -> &'static str {
        let mut names = "malloc calloc realloc aligned_alloc posix_memalign memalign valloc".split(' ');
        names.nth(self as usize).unwrap_or_default()
    }
}

/// The options have been read, and nothing has ever been recorded.
static IS_IDLE: AtomicBool = AtomicBool::new(false);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
static LOADER: OnceRef<Loader> = OnceRef::new();

/// Whether slow paths can leave this module out.
#[inline(always)]
pub fn is_idle() -> bool {
    !cfg!(feature = "malloc") || IS_IDLE.get()
}

/// Starts or stops recording, as the options say. Other threads follow at their next slow path.
pub fn apply_options() {
    match options::stacks() {
        StackMode::Off => IS_IDLE.set(!HAS_BEGUN.get()),
        mode => begin(mode),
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
        let _ = LOADER.get_or_try_init(|| Loader::get().and_then(own::try_box).map(|it| &*Box::leak(it)).ok_or(()));
    }
    if mode != StackMode::Off {
        trails::refresh_modules();
    }
    steer();
}

/// Sends all of the thread's allocations down the slow path, or lets the fast path serve them again.
#[inline(always)]
fn steer() {
    let local = local();
    let sees_all = options::stacks() == StackMode::All || local.leaks_disabled.get() > 0 || sampler::is_in_burst();
    local.fast_cache.set(if sees_all || local.cache.get() == 0 {
        &raw const BLANK as usize
    } else {
        local.cache.get()
    });
}

#[inline(always)]
fn block_of(address: usize) -> Block {
    HEAP.directory.hunk_at(address).expect("a block that was just allocated")
}

/// Records a new block, with its stack if `has_stack`.
#[inline(always)]
fn new_record(has_stack: bool, allocator: Allocator, frame: Frame) -> Record {
    let trail = has_stack.then(|| trails::capture(allocator, frame).or_else(note_shortage)).flatten();
    Record::new(trail).ignored_if(local().leaks_disabled.get() > 0)
}

/// Gives a block its record, or carries on without.
#[inline(always)]
fn attach(block: Block, record: Record) {
    records::set(block, record).or_else(note_shortage);
}

/// Explains, once, the blocks with no stack that a later report may have.
#[cold]
fn note_shortage<T>() -> Option<T> {
    static SAID: AtomicBool = AtomicBool::new(false);
    if !SAID.swap(true, Ordering::Relaxed) {
        say!("memory is short, so some blocks are not recorded; as leaks they cannot be named, suppressed or ignored");
    }
    None
}

fn refresh_for_sample() {
    static NEXT_NS: AtomicU64 = AtomicU64::new(0);
    let now = sys::coarse_now_ns();
    if now >= NEXT_NS.get() {
        NEXT_NS.set(now + REFRESH_NS);
        trails::refresh_modules();
    }
}

/// Allocates a manual block for the owner of `frame`.
#[inline(always)]
pub fn allocate(order: Order, allocator: Allocator, frame: Frame) -> Option<usize> {
    if options::stacks() != StackMode::All {
        return allocate_sampled(order, allocator, frame);
    }
    if LOADER.get().is_some_and(|loader| loader.is_adding(frame.return_address())) {
        trails::refresh_modules();
    }
    steer();
    let size = order.size.checked_add(1)?;
    let is_small = Class::listed(size).is_some();
    let address = blocks::allocate_manual(Order { size, zeroed: !is_small, ..order })?;
    let block = block_of(address);
    clear(if is_small { address } else { address + size }..address + block.size());
    attach(block, new_record(true, allocator, frame).exact(block.size() - order.size));
    Some(address)
}

#[inline(never)]
fn allocate_sampled(order: Order, allocator: Allocator, frame: Frame) -> Option<usize> {
    let is_sampled = options::stacks() == StackMode::Sample && sampler::wants(order.size);
    let address = blocks::allocate_manual(order)?;
    if is_sampled {
        refresh_for_sample();
    }
    if is_sampled || local().leaks_disabled.get() > 0 {
        attach(block_of(address), new_record(is_sampled, allocator, frame));
    }
    if options::stacks() != StackMode::Sample {
        local().sampling[1].set(0);
    }
    steer();
    Some(address)
}

/// Zeroes part of a block that the caller owns. Whole pages of a long one are dropped instead, so they cost nothing.
#[inline(always)]
fn clear(span: Span) {
    #[inline(never)]
    fn clear_long(span: Span) {
        let pages = memory::whole_pages(span.clone());
        // SAFETY: the caller owns the span.
        unsafe {
            let rest = if memory::discard(pages.clone()) {
                [span.start..pages.start, pages.end..span.end]
            } else {
                [span, 0..0]
            };
            rest.into_iter().for_each(|part| memory::clear(part));
        }
    }
    // SAFETY: the caller owns the span.
    if span.len() < PAGE / 4 { unsafe { memory::clear(span) } } else { clear_long(span) }
}

/// The live manual block of the process heap that starts at `address`.
#[inline(always)]
fn manual_block(address: usize) -> Option<Block> {
    HEAP.directory.block_at(address).filter(|block| block.address() == address && block.page.kind() == Kind::Manual)
}

/// Frees any block.
#[inline(never)]
pub fn free(address: usize) {
    let Some(block) = manual_block(address) else { return blocks::free(address) };
    // If the thread is stopped on the way, the block must not look leaked.
    arch::holding(address, || {
        records::end(block);
        if block.page.is_watched() {
            blocks::free(address)
        } else {
            HEAP.free(block, process::cache_to_free(|| block.page.cache()))
        }
    })
}

/// Resizes any block, to a `size` that is not 0. A manual one then counts as allocated by the owner of `frame`.
#[inline(always)]
pub fn resize(address: usize, size: usize, frame: Frame) -> Result<usize, Errno> {
    let Some(old) = manual_block(address) else { return blocks::resize(address, size) };
    let (mode, record, old_room) = (options::stacks(), records::end(old), old.size());
    let (is_exact, old_size) = (mode == StackMode::All, record.size_of(old));
    let resized = blocks::resize(address, size.saturating_add(is_exact.into()));
    let new = block_of(resized.inspect_err(|_| _ = record.is_live().then(|| records::set(old, record)))?);
    let has_stack = is_exact
        || (mode == StackMode::Sample
            && (record.trail().is_some() || sampler::is_due_after(new.size().saturating_sub(old_room))));
    if has_stack && !is_exact {
        refresh_for_sample();
    }
    let renewed = new_record(has_stack, Allocator::Realloc, frame).ignored_if(record.is_ignored());
    if is_exact {
        let (start, kept) = (new.address(), size.min(old_size));
        let is_same = start == address && new.size() <= old_room && record.is_exact();
        clear(start + kept..start + if is_same { old_size.min(new.size()) } else { new.size() });
        attach(new, renewed.exact(new.size() - size));
    } else if has_stack || renewed.is_ignored() {
        attach(new, renewed);
    }
    resized
}

/// Checks and frees any block, for a `realloc` to size 0.
pub fn resize_to_nothing(address: usize) {
    manual_block(address).map(records::end);
    blocks::resize_to_nothing(address);
}

/// The bytes of `block`, of any heap, that the program may use.
#[inline(always)]
pub fn usable_size(block: Block) -> usize {
    records::of(block).size_of(block)
}

/// Keeps the block that holds `address`, and all that it reaches, out of leak reports.
pub fn ignore(address: usize) -> Result<(), Errno> {
    let (owner, block) = AnyHeap::find(address).ok_or(Errno::INVALID)?;
    if block.page.kind() != Kind::Manual {
        // Of collectable blocks, only counted ones can leak.
        let can_leak = matches!(owner, AnyHeap::Process) && counts::can_leak(block);
        return if can_leak { attachments::pin(block.address()) } else { Ok(()) };
    }
    begin(StackMode::Off);
    let record = Some(records::of(block)).filter(|record| record.is_live()).unwrap_or(Record::new(None));
    records::set(block, record.ignored_if(true)).ok_or(Errno::NO_MEMORY)
}

/// Adds `change` to how deep the thread is in a stretch whose blocks are ignored. Returns false if it is in none to leave.
pub fn change_disabled(change: i32) -> bool {
    let depth = local().leaks_disabled.get().checked_add_signed(change);
    depth.inspect(|&depth| local().leaks_disabled.set(depth));
    begin(StackMode::Off);
    depth.is_some()
}

pub fn at_fork(step: Fork) {
    trails::at_fork(step);
    records::at_fork(step);
}
