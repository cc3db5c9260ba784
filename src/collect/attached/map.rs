//! A table with a value for some of a heap's blocks.
//!
//! It has only live blocks: a `free` or a collection removes a block before it goes. Its columns are the words of the pages'
//! bitmaps.

use crate::base::address::Address;
use crate::base::bits::ones;
use crate::base::errno::Errno;
use crate::base::sparse::{self, SparseMap};
use crate::heap::page::block::Block;
use crate::heap::page::directory::Directory;
use crate::heap::sweep::Condemned;

/// The pages whose attachments a trace has to consider.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// All that are traced, found from the tables.
    Table,
    /// Those of a road, since the tables are longer.
    Pages(&'a Condemned<'a>),
}

/// The first block of each bitmap word of the pages that may have attachments.
pub fn words_of(condemned: &Condemned) -> impl Iterator<Item = Block> {
    condemned.pages().filter(|page| page.has_attachments()).flat_map(|page| page.blocks(|_| 1))
}

/// What a pack moves.
pub struct Moves<'a> {
    pub directory: &'a Directory,
    /// The first block of each bitmap word that may have attachments, with the bits of those that move.
    pub words: &'a [(Block, u64)],
    /// Says where an address is going to be.
    pub forward: &'a dyn Fn(Address) -> Address,
}

impl Moves<'_> {
    pub(super) fn destination(&self, block: Block) -> Block {
        self.directory.hunk_at((self.forward)(block.address())).expect("a hole")
    }
}

pub struct BlockMap<T>(SparseMap<T>);

#[inline]
fn block(key: usize) -> Block {
    // SAFETY: the table has only keys of live blocks, and those lie in a word that has a block.
    unsafe { Block::of_key(key) }
}

impl<T: Copy> BlockMap<T> {
    pub const fn new() -> BlockMap<T> {
        BlockMap(SparseMap::new())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub fn get(&self, block: Block) -> Option<T> {
        self.0.get(block.key())
    }

    #[inline]
    pub fn get_mut(&mut self, block: Block) -> Option<&mut T> {
        self.0.get_mut(block.key())
    }

    /// The value of `block`, which is `first` if it had none.
    #[inline(always)]
    pub fn get_or_insert(&mut self, block: Block, first: T) -> Result<&mut T, Errno> {
        block.page.note_attachment();
        self.0.get_or_insert(block.key(), first).ok_or(Errno::NO_MEMORY)
    }

    #[inline(always)]
    pub fn insert(&mut self, block: Block, value: T) -> Result<(), Errno> {
        self.get_or_insert(block, value).map(|place| *place = value)
    }

    #[inline]
    pub fn remove(&mut self, block: Block) -> Option<T> {
        self.0.remove(block.key())
    }

    #[inline(always)]
    pub fn remove_if(&mut self, block: Block, goes: impl FnOnce(T) -> bool) -> Option<T> {
        self.0.remove_if(block.key(), goes)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Block, T)> {
        self.0.iter().map(|(key, value)| (block(key), value))
    }

    pub fn values(&self) -> impl Iterator<Item = T> {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Block, &mut T)> {
        self.0.iter_mut().map(|(key, value)| (block(key), value))
    }

    /// Calls `each` with the first block of each word in `scope`, and with the bits and values of those in the table.
    #[inline]
    pub fn for_each_word(&self, scope: Scope, mut each: impl FnMut(Block, u64, &[T])) {
        match scope {
            _ if self.is_empty() => {}
            Scope::Table => {
                let traced = self.0.columns().filter(|(word, ..)| block(word * 64).page.is_traced());
                traced.for_each(|(word, present, values)| each(block(word * 64), present, values))
            }
            Scope::Pages(condemned) => words_of(condemned).for_each(|first| {
                if let (present @ 1.., values) = self.0.column(first.key() / 64) {
                    each(first, present, values)
                }
            }),
        }
    }

    #[inline]
    pub fn for_each(&self, scope: Scope, mut each: impl FnMut(Block, T)) {
        self.for_each_word(scope, |first, present, values| {
            ones(present).zip(values).for_each(|(bit, &value)| each(first.later(bit), value))
        })
    }

    fn remove_bits(&mut self, scope: Scope, mut select: impl FnMut(Block, u64, &mut [T]) -> u64) {
        match scope {
            Scope::Table => self.0.remove_all(|word, present, values| {
                if block(word * 64).page.is_traced() { select(block(word * 64), present, values) } else { 0 }
            }),
            _ if self.is_empty() => {}
            Scope::Pages(condemned) => words_of(condemned)
                .for_each(|first| self.0.remove_in(first.key() / 64, |present, values| select(first, present, values))),
        }
    }

    /// Like [`BlockMap::for_each_word`], for changing values.
    #[inline]
    pub fn update_words(&mut self, scope: Scope, mut each: impl FnMut(Block, u64, &mut [T])) {
        self.remove_bits(scope, |first, present, values| {
            each(first, present, values);
            0
        })
    }

    #[inline]
    pub fn retain(&mut self, scope: Scope, mut stays: impl FnMut(T) -> bool) {
        self.remove_bits(scope, |_, present, values| sparse::chosen(0, present, values, |_, value| !stays(value)))
    }
}

/// What is done alike to every table, whatever its values.
pub(super) trait AnyMap {
    fn breadth(&self) -> usize;

    fn bytes(&self) -> usize;

    fn forget(&mut self, block: Block);

    /// Forgets the blocks that are not marked.
    fn forget_dead(&mut self, scope: Scope);

    /// Gives `new` the value of `old`, if that has one.
    fn copy(&mut self, old: Block, new: Block) -> Result<(), Errno>;

    /// The blocks in the word of `first`, as bits.
    fn bits(&self, first: Block) -> u64;

    fn forget_bits(&mut self, first: Block, bits: u64);
}

impl<T: Copy> AnyMap for BlockMap<T> {
    #[inline]
    fn breadth(&self) -> usize {
        self.0.breadth()
    }

    #[inline]
    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    #[inline]
    fn forget(&mut self, block: Block) {
        self.remove(block);
    }

    fn forget_dead(&mut self, scope: Scope) {
        self.remove_bits(scope, |first, _, _| first.page.unmarked(first.word()))
    }

    fn copy(&mut self, old: Block, new: Block) -> Result<(), Errno> {
        self.get(old).map_or(Ok(()), |value| self.insert(new, value))
    }

    fn bits(&self, first: Block) -> u64 {
        self.0.column(first.key() / 64).0
    }

    fn forget_bits(&mut self, first: Block, bits: u64) {
        self.0.remove_in(first.key() / 64, |_, _| bits)
    }
}
