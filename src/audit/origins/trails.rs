//! Every distinct allocation stack, stored once, in a form that recognises it again without unwinding.
//!
//! A *trail* holds the clues of one walk from where it first differed from an earlier one. Recognising a stack checks a
//! trail's clues, and at the first that differs looks up the trail that branches off there with the word that was found.
//! That takes no lock. Only a stack that was never seen is walked. Trails are never changed or freed.

use core::num::NonZeroU32;
use core::sync::atomic::{AtomicPtr, Ordering};

use hunkgc_report_format::{Module, Stack};

use super::Allocator;
use super::modules::Modules;
use crate::os::lock::{Fork, Lock};
use crate::os::own::{self, Zeroable};
use crate::os::unwind::walk::{self, Clue, Frame};

/// The most frames in a stack. Each costs an allocation about a nanosecond, and deep recursion makes stacks differ.
const DEEPEST: usize = 128;
const CLUES_PER_CHUNK: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TrailId(pub NonZeroU32);

impl TrailId {
    pub const BITS: u32 = 25;
}

/// Where a trail begins: at the address of another's clue, or at an allocator, with the word that was found there.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Branch {
    at: usize,
    value: usize,
}

struct Trail {
    branch: Branch,
    clues: &'static [Clue],
    id: TrailId,
    epoch: u32,
    parent: Option<&'static Trail>,
    allocator: Allocator,
}

#[repr(transparent)]
struct Slot(AtomicPtr<Trail>);

// SAFETY: a null pointer.
unsafe impl Zeroable for Slot {}

/// The trails of this epoch by their branch: open addressing, a power of two long, and at most half full.
struct Index(Box<[Slot]>);

struct Archive {
    trails: Vec<&'static Trail>,
    first_of_epoch: usize,
    epoch: u32,
    modules: Modules,
    walked: Vec<Clue>,
    room: &'static mut [Clue],
}

static INDEX: AtomicPtr<Index> = AtomicPtr::new(core::ptr::null_mut());
static ARCHIVE: Lock<Archive> = Lock::new(Archive {
    trails: Vec::new(),
    first_of_epoch: 0,
    epoch: 0,
    modules: Modules::new(),
    walked: Vec::new(),
    room: &mut [],
});

impl Index {
    #[inline(always)]
    fn current() -> Option<&'static Index> {
        // SAFETY: only leaked values are stored.
        unsafe { INDEX.load(Ordering::Acquire).as_ref() }
    }

    /// The trail that begins at `branch`, or the slot where it belongs.
    #[inline(always)]
    fn find(&self, branch: Branch) -> Result<&'static Trail, &Slot> {
        let mut position = (branch.at.rotate_left(17) ^ branch.value).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        loop {
            let slot = &self.0[position & (self.0.len() - 1)];
            // SAFETY: only leaked values are stored.
            match unsafe { slot.0.load(Ordering::Acquire).as_ref() } {
                Some(trail) if trail.branch == branch => return Ok(trail),
                Some(_) => position += 1,
                None => return Err(slot),
            }
        }
    }

    fn add(&self, trail: &'static Trail) {
        let _ = self.find(trail.branch).map_err(|slot| slot.0.store((&raw const *trail).cast_mut(), Ordering::Release));
    }
}

/// Where a stack leaves all known trails, and how many of its clues come before that.
struct Unknown(Branch, Option<&'static Trail>, usize);

/// Follows the trails as far as they go. `look` gives the stack's value for a clue, which is its nth.
#[inline(always)]
fn follow(allocator: Allocator, frame: Frame, look: impl Fn(Clue, usize) -> usize) -> Result<TrailId, Unknown> {
    let mut unknown = Unknown(Branch { at: allocator as usize, value: frame.return_address() }, None, 0);
    let Some(index) = Index::current() else { return Err(unknown) };
    'trails: while let Ok(trail) = index.find(unknown.0) {
        for (position, clue) in (unknown.2..).zip(trail.clues) {
            let value = look(*clue, position);
            if value != clue.value {
                unknown = Unknown(Branch { at: &raw const *clue as usize, value }, Some(trail), position + 1);
                continue 'trails;
            }
        }
        return Ok(trail.id);
    }
    Err(unknown)
}

/// The trail of the calling thread's stack from `frame` outwards, unless memory is short.
#[inline(always)]
pub fn capture(allocator: Allocator, frame: Frame) -> Option<TrailId> {
    // SAFETY: a clue is looked at only once all before it have matched.
    follow(allocator, frame, |clue, _| unsafe { clue.look(frame) }).ok().or_else(|| learn(allocator, frame))
}

#[cold]
#[inline(never)]
fn learn(allocator: Allocator, frame: Frame) -> Option<TrailId> {
    let archive = &mut *ARCHIVE.lock();
    // A walk that was cut short for lack of memory would stand for all stacks that begin as it does, for good.
    let mut is_whole = true;
    loop {
        archive.walked.clear();
        archive.walked.try_reserve(DEEPEST * walk::CLUES_PER_FRAME).ok()?;
        let rule_at = |address| archive.modules.rule_at(address).inspect_err(|_| is_whole = false).ok()?;
        walk::walk(frame, DEEPEST, &mut archive.walked, rule_at);
        if !archive.enter_epoch() {
            break;
        }
    }
    is_whole.then_some(())?;
    // A walk that ended early, at memory that it could not read, matches whatever comes next.
    match follow(allocator, frame, |clue, position| archive.walked.get(position).unwrap_or(&clue).value) {
        Ok(id) => Some(id),
        Err(unknown) => archive.add(allocator, unknown),
    }
}

impl Archive {
    /// Stops recognising the stacks of earlier epochs. Returns whether there is a new one.
    fn enter_epoch(&mut self) -> bool {
        let is_new = core::mem::replace(&mut self.epoch, self.modules.epoch) != self.modules.epoch;
        if is_new {
            self.first_of_epoch = self.trails.len();
            INDEX.store(core::ptr::null_mut(), Ordering::Release);
        }
        is_new
    }

    fn add(&mut self, allocator: Allocator, Unknown(branch, parent, known): Unknown) -> Option<TrailId> {
        let id = TrailId(NonZeroU32::new(self.trails.len() as u32 + 1).filter(|id| id.get() >> TrailId::BITS == 0)?);
        let (index, rest) = (self.index_with_room()?, &self.walked[known..]);
        if self.room.len() < rest.len() {
            self.room = Box::leak(own::try_zeroed_slice(CLUES_PER_CHUNK)?);
        }
        let clues = self.room.split_off_mut(..rest.len())?;
        clues.copy_from_slice(rest);
        let trail = Box::leak(own::try_box(Trail { branch, clues, id, epoch: self.epoch, parent, allocator })?);
        own::try_push(&mut self.trails, trail)?;
        index.add(trail);
        Some(id)
    }

    /// Other threads may still be reading an index that is replaced, so it stays.
    fn index_with_room(&self) -> Option<&'static Index> {
        let trails = &self.trails[self.first_of_epoch..];
        Index::current().filter(|index| index.0.len() > 2 * trails.len()).or_else(|| {
            let slots = own::try_zeroed_slice((4 * trails.len()).next_power_of_two().max(64))?;
            let index = &*Box::leak(own::try_box(Index(slots))?);
            trails.iter().for_each(|trail| index.add(trail));
            INDEX.store((&raw const *index).cast_mut(), Ordering::Release);
            Some(index)
        })
    }
}

/// Takes note of objects that were loaded or unloaded. Returns false if memory is short.
#[cold]
pub fn refresh_modules() -> bool {
    let mut archive = ARCHIVE.lock();
    let outcome = archive.modules.refresh();
    archive.enter_epoch();
    outcome.is_ok()
}

/// The objects that stacks may run through, unless memory is short.
pub fn modules() -> Option<Vec<Module>> {
    refresh_modules().then(|| ARCHIVE.lock().modules.describe())?
}

/// The stack that a trail stands for, unless memory is short.
pub fn stack(id: TrailId) -> Option<Stack> {
    let last = ARCHIVE.lock().trails[id.0.get() as usize - 1];
    let (mut returns, mut trail, mut clues) = (Vec::new(), last, last.clues);
    let mut add = |address: Option<usize>| address.map_or(Some(()), |it| own::try_push(&mut returns, it as u64));
    loop {
        clues.iter().rev().try_for_each(|clue| add(clue.return_address(clue.value)))?;
        let Some(parent) = trail.parent else { break };
        let position = (trail.branch.at - parent.clues.as_ptr() as usize) / size_of::<Clue>();
        add(parent.clues[position].return_address(trail.branch.value))?;
        (trail, clues) = (parent, &parent.clues[..position]);
    }
    add(Some(trail.branch.value))?;
    returns.reverse();
    Some(Stack { allocator: own::try_copy(last.allocator.name().as_bytes())?, returns, epoch: last.epoch })
}

pub fn at_fork(step: Fork) {
    ARCHIVE.at_fork(step);
}
