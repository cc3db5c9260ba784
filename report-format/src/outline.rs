//! How the command reads the heaps of a process that keeps running.
//!
//! Each copy of the library has a constant [`Outline`], which an ELF [note](crate::note) leads to. So it needs no symbol,
//! and no code of the library's has to run. The command takes no lock: what it reads may be of different moments, and it
//! has to bear any value.

/// The version of this description. It rises with any change to the bitmaps' order or to a field's meaning.
pub const VERSION: u32 = 1;
pub const NOTE_TYPE: u32 = 2;

/// Each `Address` has 64 bits. All other fields are sizes, codes or offsets.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Outline<Address> {
    /// The process heap's directory.
    pub directory: Address,
    /// A word with the address of the table of private heaps. Its top bit is set while there is none.
    pub private_heaps: Address,
    /// A word with the address of the first mapping for the library's own data, or 0.
    pub own_mappings: Address,
    pub slots: SlotFields,
    pub mapping: MappingFields,
    pub heap: DirectoryFields,
    pub entry: EntryFields,
    pub bin: BinFields,
}

/// The table of private heaps.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct SlotFields {
    pub count: u64,
    pub size: u64,
    /// The address of a heap, or 0. A large heap has several slots in a row.
    pub heap: u64,
    /// From that address to the heap's directory.
    pub directory: u64,
}

/// The header at the start of one of the library's own mappings.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct MappingFields {
    pub next: u64,
    pub size: u64,
}

/// A directory. Its entries and all bitmaps lie between the first entry and the first page.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct DirectoryFields {
    /// The address of the first page, and the bytes of all pages.
    pub base: u64,
    pub size: u64,
    /// The address of the first entry.
    pub entries: u64,
    /// The distance from a mixed page's entry to that of its guests.
    pub to_guests: u64,
}

/// A page's entry. The first page of a run describes all of it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct EntryFields {
    pub entry_size: u64,
    pub page_size: u64,
    /// The address of the bin, in the bits of `owner_mask`.
    pub owner: u64,
    pub owner_mask: u64,
    /// The address of the first hunk.
    pub first: u64,
    /// The address of the free bitmap, in bits. The bitmap of remote frees follows it, and for guests that of their ends.
    pub free_bit: u64,
    /// 32 bits each: the size of a hunk, which is 0 for a large block, and the pages in the run.
    pub hunk_size: u64,
    pub pages: u64,
    /// 16 bits.
    pub hunks: u64,
    /// A byte. Pages in use have greater states than holes, and free pages lesser ones.
    pub state: u64,
    pub hole_state: u64,
    pub current_state: u64,
    pub guests_state: u64,
    /// A byte, which is 0 for manual blocks.
    pub kind: u64,
    /// A byte.
    pub class: u64,
    pub mixed_class: u64,
}

/// The bin of a current collectable page. The hunks that it has claimed are not free in the bitmap, and not blocks.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct BinFields {
    /// The start and the end of a run of them, in the bits of `position_mask`.
    pub cursor: u64,
    pub limit: u64,
    pub position_mask: u64,
    /// The others, as a word of a bitmap, and 32 bits with that word's number.
    pub rest: u64,
    pub word: u64,
}
