//! The result of one check.
//!
//! Blocks travel in groups, never one by one, so the size of the stream follows the number of allocation sites. No
//! list needs sorting, and splitting a group is harmless: the command sorts and merges. Counts are exact, also with
//! `stacks=sample`, where the blocks without a stack are grouped by size.

use crate::profile::Estimate;
use crate::sites::{SiteSet, SiteSetId};
use crate::wire::wire;

/// A name or path as the system gave it, in no particular encoding and with no final NUL.
pub type Text = Vec<u8>;

/// A position in [`Findings::stacks`].
pub type StackId = u32;

/// The most bytes of a block that [`LeakGroup::contents`] holds.
pub const CONTENTS_SIZE: usize = 64;

/// The most [`Step`]s in a [`Holder::path`].
pub const PATH_STEPS: usize = 16;

wire! {
    #[derive(Default)]
    pub struct Findings {
        pub pid: u32,
        /// `argv[0]`.
        pub program: Text,
        /// The target of `/proc/self/exe`.
        pub executable: Text,
        /// The working directory at start-up, against which relative paths in the options are resolved.
        pub directory: Text,
        pub occasion: Occasion,
        pub options: Options,
        pub modules: Vec<Module>,
        /// At least the stacks that the groups name. The command looks only at those that it needs.
        pub stacks: Vec<Stack>,
        /// From [`SiteSets::into_vec`](crate::SiteSets::into_vec).
        pub site_sets: Vec<SiteSet>,
        pub leaks: Vec<LeakGroup>,
        /// Reachable blocks. Needed with [`Format::Json`] and for live requests; otherwise it may be left empty.
        pub live: Vec<LiveGroup>,
    }
}

wire! {
    #[derive(Default)]
    pub enum Occasion {
        /// The check that decides the exit status: at exit, or `__lsan_do_leak_check`.
        #[default]
        Exit,
        /// `gc_check_leaks` or `__lsan_do_recoverable_leak_check`.
        Call,
        /// A request through [`live`](crate::live).
        Live,
        /// No check was made, because of `__lsan_is_turned_off` or `leak_check_at_exit=0`. Sent only to `hunkgc run`.
        TurnedOff,
    }
}

wire! {
    #[derive(Default)]
    pub enum Format {
        #[default]
        Text,
        Json,
        Lsan,
    }
}

wire! {
    #[derive(Default)]
    pub enum StackMode {
        #[default]
        Off,
        Sample,
        All,
    }
}

wire! {
    /// The options in force, after `HUNKGC_OPTIONS`, `LSAN_OPTIONS` and `__lsan_default_options` have been merged.
    pub struct Options {
        pub format: Format,
        pub stacks: StackMode,
        pub exit_code: u8,
        /// Empty or `stderr` for standard error. The command expands `%p`; for `LSAN_OPTIONS`, append `.%p`.
        pub log_path: Text,
        /// Paths of suppression files.
        pub suppressions: Vec<Text>,
        /// What `__lsan_default_suppressions` returned.
        pub default_suppressions: Text,
        pub print_suppressions: bool,
        pub print_summary: bool,
        /// The most leaks to print; 0 is all.
        pub max_leaks: u32,
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            format: Format::Text,
            stacks: StackMode::Off,
            exit_code: 23,
            log_path: Text::new(),
            suppressions: Vec::new(),
            default_suppressions: Text::new(),
            print_suppressions: true,
            print_summary: true,
            max_leaks: 0,
        }
    }
}

wire! {
    /// A loaded object, or one that was loaded when some stack was recorded.
    ///
    /// Addresses are reused after `dlclose`, so modules and stacks carry an *epoch*: any counter that rises when an
    /// object is unloaded. A module serves the stacks with `loaded <= epoch < unloaded`.
    #[derive(Default)]
    pub struct Module {
        /// Absolute if possible, also for the executable.
        pub path: Text,
        /// The GNU build id, or empty. A file with another id is not used for names.
        pub build_id: Vec<u8>,
        /// `dlpi_addr`: an address in the process, less the address in the file.
        pub bias: u64,
        /// The span of all its segments in the process, data and `.bss` included.
        pub start: u64,
        pub end: u64,
        pub loaded: u32,
        pub unloaded: Option<u32>,
    }
}

wire! {
    #[derive(Default)]
    pub struct Stack {
        /// The exported function that was called, such as `calloc`. It is shown as frame 0.
        pub allocator: Text,
        /// Return addresses, unadjusted, from that function's caller outwards, at most `malloc_context_size` of them.
        pub returns: Vec<u64>,
        pub epoch: u32,
    }
}

wire! {
    /// What the blocks of a group have in common: a stack if one was recorded, or else a size.
    #[derive(Default)]
    pub struct Origin {
        pub stack: Option<StackId>,
        /// The size of each block. Ignored, and best 0, where there is a stack.
        pub size: u64,
        /// The name of the registered type, or empty.
        pub type_name: Text,
    }
}

wire! {
    #[derive(Copy, Default)]
    pub struct Amount {
        pub blocks: u64,
        pub bytes: u64,
    }
}

wire! {
    /// Leaked blocks with the same `origin`, `held_by` and `reached_from`.
    ///
    /// To make the groups, take the strongly connected components of the leaked blocks in topological order. In a
    /// component that no other points to, one block is direct. All other blocks are indirect, and inherit `held_by`
    /// from any one predecessor. `reached_from` is the same for a whole component: the union of its blocks' sites and
    /// of its predecessors' sets.
    #[derive(Default)]
    pub struct LeakGroup {
        pub origin: Origin,
        pub amount: Amount,
        /// What those of the blocks stand for that have a stack only because they were sampled.
        pub estimate: Estimate,
        /// For indirect leaks, the position in [`Findings::leaks`] of a direct group that reaches them.
        pub held_by: Option<u32>,
        /// The sites of these blocks and of all leaked blocks that reach them; `None` if none of those has a stack.
        pub reached_from: Option<SiteSetId>,
        /// For direct leaks, the cycle that one of them heads.
        pub cycle: Option<Cycle>,
        /// The first [`CONTENTS_SIZE`] bytes of one block. Empty in a live check, unless contents were asked for.
        pub contents: Vec<u8>,
        /// Each block, with `report_objects=1`; otherwise empty.
        pub objects: Vec<Object>,
    }
}

wire! {
    #[derive(Copy)]
    pub struct Cycle {
        /// The size of the strongly connected component; 1 for a block that points to itself.
        pub blocks: u64,
        /// The offset of the pointers within the component, if it is the same for all.
        pub offset: Option<u64>,
    }
}

wire! {
    #[derive(Copy)]
    pub struct Object {
        pub address: u64,
        pub size: u64,
    }
}

wire! {
    /// Reachable blocks with the same origin and, for a growth request, the same root and size class.
    #[derive(Default)]
    pub struct LiveGroup {
        pub origin: Origin,
        pub amount: Amount,
        /// As [`LeakGroup::estimate`]. A growth request has none.
        pub estimate: Estimate,
        pub holder: Option<Holder>,
    }
}

wire! {
    /// How a root holds a group.
    ///
    /// Each block counts for the first root that reaches it. Trace from all static data to the end before any other
    /// root, and in a fixed order: then a thread that happens to be walking a list does not take it from the global
    /// that owns it, and two snapshots can be compared.
    pub struct Holder {
        pub root: Root,
        /// The group's blocks all round up to this size, which is the same whether or not a block is recorded.
        pub size_class: u64,
        /// From the block that the root points to, to one block of the group (best the last one reached).
        pub path: Vec<Step>,
        /// Whether steps before the last were left out to stay within [`PATH_STEPS`].
        pub shortened: bool,
    }
}

wire! {
    pub enum Root {
        /// A word in a module's data, by its own address; or a variable, by that of its first word that holds anything.
        Static { address: u64 },
        /// A thread's stack or registers. `tid` repeats [`Thread::tid`](crate::live::Thread::tid).
        Stack { tid: u32 },
        /// A thread's thread-local storage or keys.
        ThreadLocal { tid: u32 },
        /// One of the program's own mappings, or a private heap, by its start.
        Mapping { address: u64 },
        /// A range given to `gc_add_roots` or `__lsan_register_root_region`, by its start, or a root callback.
        Registered { address: u64 },
        /// A block that is pinned or ignored, or was allocated under `__lsan_disable`.
        Kept,
        /// A word that the kernel keeps: the data of epoll or of a timer, or a register of a thread unknown to glibc.
        Kernel,
    }
}

wire! {
    /// Consecutive blocks of one origin on a path, so that a list of any length is one step.
    pub struct Step {
        pub origin: Origin,
        pub blocks: u64,
        /// Where the step's first block has the pointer to the next block of the path; `None` if the path ends there.
        pub offset: Option<u64>,
    }
}
