//! Every distinct allocation stack, stored once, in a form that recognises it again without unwinding.
//!
//! The stacks form a trie. A node holds the words that one walk read, from where it first differed from an earlier one.
//! Recognising a stack compares a node's words with the stack's, and at the first that differs looks up the child that
//! branches off there with the word that was found. That takes no lock. Only a stack that was never seen is walked. Nodes
//! are never changed or freed.

use core::num::NonZeroU32;
use core::sync::atomic::{AtomicPtr, Ordering};

use hunkgc_report_format::{Module, Stack};

use super::Allocator;
use super::modules::Modules;
use crate::base::fallible::{self, Zeroable};
use crate::os::libc::threads::Fork;
use crate::os::unwind::walk::{self, Frame, StackWord};
use crate::runtime::lock::Lock;

/// The most frames in a stack. Each costs an allocation about a nanosecond, and deep recursion makes stacks differ.
const DEEPEST: usize = 128;
const WORDS_PER_CHUNK: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackKey(pub NonZeroU32);

impl StackKey {
    pub const BITS: u32 = 25;
}

/// Where a node begins: at the address of another's word, or at an allocator, with the word that was found there.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Branch {
    at: usize,
    value: usize,
}

struct Node {
    branch: Branch,
    words: &'static [StackWord],
    id: StackKey,
    epoch: u32,
    parent: Option<&'static Node>,
    allocator: Allocator,
}

#[repr(transparent)]
struct Bucket(AtomicPtr<Node>);

// SAFETY: a null pointer.
unsafe impl Zeroable for Bucket {}

/// The nodes of this epoch by their branch: open addressing, a power of two long, and at most half full.
struct Index(Box<[Bucket]>);

struct Trie {
    nodes: Vec<&'static Node>,
    first_of_epoch: usize,
    epoch: u32,
    modules: Modules,
    walked: Vec<StackWord>,
    room: &'static mut [StackWord],
}

static INDEX: AtomicPtr<Index> = AtomicPtr::new(core::ptr::null_mut());
static TRIE: Lock<Trie> = Lock::new(Trie {
    nodes: Vec::new(),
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

    /// The node that begins at `branch`, or the slot where it belongs.
    #[inline(always)]
    fn find(&self, branch: Branch) -> Result<&'static Node, &Bucket> {
        let mut position = (branch.at.rotate_left(17) ^ branch.value).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        loop {
            let slot = &self.0[position & (self.0.len() - 1)];
            // SAFETY: only leaked values are stored.
            match unsafe { slot.0.load(Ordering::Acquire).as_ref() } {
                Some(node) if node.branch == branch => return Ok(node),
                Some(_) => position += 1,
                None => return Err(slot),
            }
        }
    }

    fn add(&self, node: &'static Node) {
        let _ = self.find(node.branch).map_err(|slot| slot.0.store((&raw const *node).cast_mut(), Ordering::Release));
    }
}

/// Where a stack leaves all known nodes, and how many of its words come before that.
struct Unknown(Branch, Option<&'static Node>, usize);

/// Follows the nodes as far as they go. `look` gives the stack's value for a word, which is its nth.
#[inline(always)]
fn follow(allocator: Allocator, frame: Frame, look: impl Fn(StackWord, usize) -> usize) -> Result<StackKey, Unknown> {
    let mut unknown = Unknown(Branch { at: allocator as usize, value: frame.return_address().get() }, None, 0);
    let Some(index) = Index::current() else { return Err(unknown) };
    'nodes: while let Ok(node) = index.find(unknown.0) {
        for (position, word) in (unknown.2..).zip(node.words) {
            let value = look(*word, position);
            if value != word.value {
                unknown = Unknown(Branch { at: &raw const *word as usize, value }, Some(node), position + 1);
                continue 'nodes;
            }
        }
        return Ok(node.id);
    }
    Err(unknown)
}

/// The node of the calling thread's stack from `frame` outwards, unless memory is short.
#[inline(always)]
pub fn capture(allocator: Allocator, frame: Frame) -> Option<StackKey> {
    // SAFETY: a word is looked at only once all before it have matched.
    follow(allocator, frame, |word, _| unsafe { word.look(frame) }).ok().or_else(|| learn(allocator, frame))
}

#[cold]
#[inline(never)]
fn learn(allocator: Allocator, frame: Frame) -> Option<StackKey> {
    let trie = &mut *TRIE.lock();
    // A walk that was cut short for lack of memory would stand for all stacks that begin as it does, for good.
    let mut is_whole = true;
    loop {
        trie.walked.clear();
        trie.walked.try_reserve(DEEPEST * walk::WORDS_PER_FRAME).ok()?;
        let rule_at = |address| trie.modules.rule_at(address).inspect_err(|_| is_whole = false).ok()?;
        walk::walk(frame, DEEPEST, &mut trie.walked, rule_at);
        if !trie.enter_epoch() {
            break;
        }
    }
    is_whole.then_some(())?;
    // A walk that ended early, at memory that it could not read, matches whatever comes next.
    match follow(allocator, frame, |word, position| trie.walked.get(position).unwrap_or(&word).value) {
        Ok(id) => Some(id),
        Err(unknown) => trie.add(allocator, unknown),
    }
}

impl Trie {
    /// Stops recognising the stacks of earlier epochs. Returns whether there is a new one.
    fn enter_epoch(&mut self) -> bool {
        let is_new = core::mem::replace(&mut self.epoch, self.modules.epoch) != self.modules.epoch;
        if is_new {
            self.first_of_epoch = self.nodes.len();
            INDEX.store(core::ptr::null_mut(), Ordering::Release);
        }
        is_new
    }

    fn add(&mut self, allocator: Allocator, Unknown(branch, parent, known): Unknown) -> Option<StackKey> {
        let id = StackKey(NonZeroU32::new(self.nodes.len() as u32 + 1).filter(|id| id.get() >> StackKey::BITS == 0)?);
        let (index, rest) = (self.index_with_room()?, &self.walked[known..]);
        if self.room.len() < rest.len() {
            self.room = Box::leak(fallible::try_zeroed_slice(WORDS_PER_CHUNK)?);
        }
        let words = self.room.split_off_mut(..rest.len())?;
        words.copy_from_slice(rest);
        let node = Box::leak(fallible::try_box(Node { branch, words, id, epoch: self.epoch, parent, allocator })?);
        fallible::try_push(&mut self.nodes, node)?;
        index.add(node);
        Some(id)
    }

    /// Other threads may still be reading an index that is replaced, so it stays.
    fn index_with_room(&self) -> Option<&'static Index> {
        let nodes = &self.nodes[self.first_of_epoch..];
        Index::current().filter(|index| index.0.len() > 2 * nodes.len()).or_else(|| {
            let slots = fallible::try_zeroed_slice((4 * nodes.len()).next_power_of_two().max(64))?;
            let index = &*Box::leak(fallible::try_box(Index(slots))?);
            nodes.iter().for_each(|node| index.add(node));
            INDEX.store((&raw const *index).cast_mut(), Ordering::Release);
            Some(index)
        })
    }
}

/// Takes note of objects that were loaded or unloaded. Returns false if memory is short.
#[cold]
pub fn refresh_modules() -> bool {
    let mut trie = TRIE.lock();
    let outcome = trie.modules.refresh();
    trie.enter_epoch();
    outcome.is_ok()
}

/// The objects that stacks may run through, unless memory is short.
pub fn modules() -> Option<Vec<Module>> {
    refresh_modules().then(|| TRIE.lock().modules.describe())?
}

/// The stack that a node stands for, unless memory is short.
pub fn stack(id: StackKey) -> Option<Stack> {
    let last = TRIE.lock().nodes[id.0.get() as usize - 1];
    let (mut returns, mut node, mut words) = (Vec::new(), last, last.words);
    let mut add = |address: Option<usize>| address.map_or(Some(()), |it| fallible::try_push(&mut returns, it as u64));
    loop {
        words.iter().rev().try_for_each(|word| add(word.return_address(word.value)))?;
        let Some(parent) = node.parent else { break };
        let position = (node.branch.at - parent.words.as_ptr() as usize) / size_of::<StackWord>();
        add(parent.words[position].return_address(node.branch.value))?;
        (node, words) = (parent, &parent.words[..position]);
    }
    add(Some(node.branch.value))?;
    returns.reverse();
    Some(Stack { allocator: fallible::try_copy(last.allocator.name().as_bytes())?, returns, epoch: last.epoch })
}

pub fn at_fork(step: Fork) {
    TRIE.at_fork(step);
}
