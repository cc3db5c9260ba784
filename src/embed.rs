//! All that another interface may use of the core. `libgc/` is one; the Rust tests and the fuzzers are others.
//!
//! Such an interface allocates from [`HEAP`] itself, and decides when to [`collect`], by [`Rules`] of its own. It uses no
//! attachments: what it ties to blocks, it settles between the marking and the sweep. Its global allocator must be
//! [`Metadata`]. Nothing here is a promise to users.

// Collections.
pub use crate::collect::cycle::{Collected, Cycle, Marking, Rules, collect, slice};
pub use crate::collect::finalize::spare_callback;
pub use crate::collect::heaps::{AnyHeap, Mode};
pub use crate::collect::pacer::{Census, Pacer};
pub use crate::collect::pause::{Coverage, Others, Pause, Terms, pause, start_markers};
pub use crate::collect::sweeper::help as help_to_sweep;
pub use crate::roots::for_each_static;
pub use crate::roots::stacks::bounds::name_stack_end;
pub use crate::runtime::stop::context::Context;
pub use crate::runtime::stop::{Detained, StopError, World};
pub use crate::trace::parallel::pool::{prepare as start_markers_for, wanted_markers};
pub use crate::trace::{Marker, Offsets, Reference, types};

// Leak reports.
pub use crate::leaks::garbage::{self, GarbageCheck};

// Blocks.
pub use crate::heap::allocate::Request;
pub use crate::heap::cache::Cache;
pub use crate::heap::fault::Call;
pub use crate::heap::page::block::Block;
pub use crate::heap::page::class::{ALIGNMENT, Class, PAGE};
pub use crate::heap::page::kind::{Kind, TypeId};
pub use crate::heap::process::{self, HEAP};
pub use crate::heap::store::space::CHUNK;
pub use crate::malloc::allocate::manual as allocate_manual;
pub use crate::malloc::free::{checked, give_to_heap};

// What it takes to run beside an allocator.
pub use crate::base::address::{Address, AtomicAddress, Span};
pub use crate::base::errno::Errno;
pub use crate::base::relaxed::Relaxed;
pub use crate::base::sparse::SparseMap;
pub use crate::base::table::{AddressMap, address_map};
pub use crate::base::text::{Escaped, Text};
pub use crate::base::{WORD, bits::ones, fallible};
pub use crate::os::arch::{holding, thread_pointer};
pub use crate::os::kernel::threads::may_be_filtered;
pub use crate::os::kernel::{file::write_all, futex, memory, probe, process::ThreadId, time::back_off};
pub use crate::os::libc::internals::{first_stack_arguments, is_single_threaded};
pub use crate::os::libc::threads::{EndHook, Fork, at_fork as add_fork_handlers, own_stack};
pub use crate::os::libc::{environment, exit};
pub use crate::os::output::print_line;
pub use crate::runtime::lock::{Guard, Lock, RawLock};
pub use crate::runtime::metadata::Metadata;
pub use crate::runtime::thread::Busy;
pub use crate::runtime::{fork, options};
