//! Every distinct allocation stack, stored once, in a form that recognises it again without unwinding.
//!
//! The stacks form a trie. A node holds the words that one walk read, from where it first differed from an earlier one.
//! Recognising a stack compares a node's words with the stack's, and at the first that differs looks up the child that
//! branches off there with the word that was found. That takes no lock. Only a stack that was never seen is walked. Nodes
//! are never changed or freed.
//!
//! A stack is its return addresses. Where frames vary in size, as with `alloca`, it has many *layouts* of words. They all
//! get one key, and only the first few get nodes: the others are walked every time.

use core::hash::Hasher;
use core::num::NonZeroU32;
use core::sync::atomic::{AtomicPtr, Ordering};

use hunkgc_report_format::{Module, Stack};

use super::Allocator;
use super::modules::Modules;
use crate::base::fallible::{self, Zeroable};
use crate::base::table::{AddressHasher, Table, table};
use crate::os::libc::threads::Fork;
use crate::os::unwind::walk::{self, Frame, StackWord};
use crate::runtime::lock::Lock;

/// The most frames in a stack. Each costs an allocation about a nanosecond, and deep recursion makes stacks differ.
const DEEPEST: usize = 128;
/// The most layouts of one stack that are recognised. Each costs memory, and saves walks.
const LAYOUTS: u8 = 16;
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
    /// Those in the index.
    nodes: Vec<&'static Node>,
    /// For each key, the last node of its first layout.
    stacks: Vec<&'static Node>,
    /// The stacks of this epoch by the hash of their return addresses, each with its number of layouts.
    by_hash: Table<u64, (StackKey, u8)>,
    epoch: u32,
    modules: Modules,
    walked: Vec<StackWord>,
    room: &'static mut [StackWord],
}

static INDEX: AtomicPtr<Index> = AtomicPtr::new(core::ptr::null_mut());
static TRIE: Lock<Trie> = Lock::new(Trie {
    nodes: Vec::new(),
    stacks: Vec::new(),
    by_hash: table(),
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

impl Unknown {
    #[inline(always)]
    fn root(allocator: Allocator, frame: Frame) -> Unknown {
        Unknown(Branch { at: allocator as usize, value: frame.return_address().get() }, None, 0)
    }
}

/// Follows the nodes as far as they go. `look` gives the stack's value for a word, which is its nth.
#[inline(always)]
fn follow(allocator: Allocator, frame: Frame, look: impl Fn(StackWord, usize) -> usize) -> Result<StackKey, Unknown> {
    let mut unknown = Unknown::root(allocator, frame);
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

/// The key of the calling thread's stack from `frame` outwards, unless memory is short.
#[inline(always)]
pub fn capture(allocator: Allocator, frame: Frame) -> Option<StackKey> {
    recognise(allocator, frame).or_else(|| learn(allocator, frame))
}

/// That key, if the stack has been seen in this layout.
#[inline(always)]
pub fn recognise(allocator: Allocator, frame: Frame) -> Option<StackKey> {
    // SAFETY: a word is looked at only once all before it have matched.
    follow(allocator, frame, |word, _| unsafe { word.look(frame) }).ok()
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
    trie.key_of_walk(allocator, frame)
}

impl Node {
    /// The return addresses of the stack that ends with this node, outermost first.
    fn returns(&'static self) -> impl Iterator<Item = usize> {
        let parts = core::iter::successors(Some((self, self.words)), |(node, _)| {
            node.parent.map(|parent| (parent, &parent.words[..node.position_in(parent)]))
        });
        parts.flat_map(|(node, words)| {
            let value = node.branch.value;
            let first = node.parent.map_or(Some(value), |it| it.words[node.position_in(it)].return_address(value));
            returns_among(words).chain(first)
        })
    }

    fn position_in(&self, parent: &Node) -> usize {
        (self.branch.at - parent.words.as_ptr() as usize) / size_of::<StackWord>()
    }
}

fn returns_among(words: &[StackWord]) -> impl Iterator<Item = usize> {
    words.iter().rev().filter_map(|word| word.return_address(word.value))
}

impl Trie {
    /// Stops recognising the stacks of earlier epochs. Returns whether there is a new one.
    fn enter_epoch(&mut self) -> bool {
        let is_new = core::mem::replace(&mut self.epoch, self.modules.epoch) != self.modules.epoch;
        if is_new {
            self.nodes.clear();
            self.by_hash.clear();
            INDEX.store(core::ptr::null_mut(), Ordering::Release);
        }
        is_new
    }

    fn last_node(&self, id: StackKey) -> &'static Node {
        self.stacks[id.0.get() as usize - 1]
    }

    /// Finds or makes the key of the stack that was just walked, and learns its layout if there is room for that.
    fn key_of_walk(&mut self, allocator: Allocator, frame: Frame) -> Option<StackKey> {
        let returns = || returns_among(&self.walked).chain([frame.return_address().get()]);
        let mut hasher = AddressHasher::default();
        returns().chain([allocator as usize]).for_each(|word| hasher.write_usize(word));
        let is_same = |node: &'static Node| node.allocator == allocator && node.returns().eq(returns());
        let known = self.by_hash.get(&hasher.finish()).copied().filter(|&(id, _)| is_same(self.last_node(id)));
        // A walk that ended early, at memory that it could not read, matches whatever comes next.
        let unknown = follow(allocator, frame, |word, position| self.walked.get(position).unwrap_or(&word).value).err();
        let (id, layouts) = match known {
            Some((id, layouts)) if layouts == LAYOUTS || unknown.is_none() => return Some(id),
            Some(known) => known,
            None => (
                StackKey(NonZeroU32::new(self.stacks.len() as u32 + 1).filter(|id| id.get() >> StackKey::BITS == 0)?),
                0,
            ),
        };
        self.stacks.try_reserve(1).and(self.nodes.try_reserve(1)).and(self.by_hash.try_reserve(1)).ok()?;
        let (index, is_recognisable) = (self.index_with_room()?, unknown.is_some());
        let node = self.new_node(id, allocator, unknown.unwrap_or(Unknown::root(allocator, frame)))?;
        self.stacks.extend(known.is_none().then_some(node));
        self.by_hash.insert(hasher.finish(), (id, layouts + 1));
        if is_recognisable {
            self.nodes.push(node);
            index.add(node);
        }
        Some(id)
    }

    fn new_node(
        &mut self,
        id: StackKey,
        allocator: Allocator,
        Unknown(branch, parent, known): Unknown,
    ) -> Option<&'static Node> {
        let rest = &self.walked[known..];
        if self.room.len() < rest.len() {
            self.room = Box::leak(fallible::try_zeroed_slice(WORDS_PER_CHUNK)?);
        }
        let words = self.room.split_off_mut(..rest.len())?;
        words.copy_from_slice(rest);
        Some(Box::leak(fallible::try_box(Node { branch, words, id, epoch: self.epoch, parent, allocator })?))
    }

    /// Other threads may still be reading an index that is replaced, so it stays.
    fn index_with_room(&self) -> Option<&'static Index> {
        let nodes = &self.nodes;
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
    refresh_modules().then(|| TRIE.lock().modules.describe(true))?
}

/// The objects that stacks do run through, unless memory is short. There are none if nothing has changed since the call
/// that set `changes`.
pub fn changed_modules(changes: &mut u64) -> Option<Vec<Module>> {
    let modules = &TRIE.lock().modules;
    if core::mem::replace(changes, modules.changes) == modules.changes {
        Some(Vec::new())
    } else {
        modules.describe(false)
    }
}

/// The stack that a key stands for, unless memory is short.
pub fn stack(id: StackKey) -> Option<Stack> {
    let last = TRIE.lock().last_node(id);
    let mut returns = fallible::try_collect(last.returns().map(|address| address as u64))?;
    returns.pop_if(|_| last.allocator == Allocator::GcHeapAllocMany);
    returns.reverse();
    Some(Stack { allocator: fallible::try_copy(last.allocator.name().as_bytes())?, returns, epoch: last.epoch })
}

pub fn at_fork(step: Fork) {
    TRIE.at_fork(step);
}
