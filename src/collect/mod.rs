//! Collection: what dies, what moves, and when.
//!
//! Each module uses only those below it. The process heap and the private ones differ only in their roots and in who
//! else has to stop.
//!
//! | Module | Job |
//! |---|---|
//! | [`attach`], [`roads`] | Pins, finalizers and new weak references; leaving a road, and ending a private heap |
//! | [`walk`] | Showing the program every block |
//! | [`trigger`] | Asking for a collection, and allocating a collectable block, which may need one |
//! | [`finalize`], [`listener`] | Running the finalizers that are due; telling the program of collections |
//! | [`native`] | The rules of `hunkgc.h`: its roots, weak references and finalizers, and its budget |
//! | [`cycle`] | The one driver of a collection, which takes any [`cycle::Rules`] |
//! | [`slices`] | Marking ahead of a collection, in short pauses and on a thread |
//! | [`pack`], [`visitors`] | Moving blocks; what the marker does with a reference |
//! | [`pause`] | The one way to bring a heap to rest |
//! | [`sweeper`] | Sweeping after a collection's last pause |
//! | [`inhibit`] | Keeping collections off |
//! | [`heaps`] | The process heap and the private ones, and what the collector keeps for each |
//! | [`barrier`] | The program's write barrier, and its check |
//! | [`progress`], [`pauses`] | How far a collection has come, and what was written meanwhile; how long pauses have been |
//! | [`pacer`], [`attached`] | When a collection is due; the table of what is attached to blocks |

pub mod attach;
pub mod attached;
pub mod barrier;
pub mod cycle;
pub mod finalize;
pub mod heaps;
pub mod inhibit;
pub mod listener;
mod native;
pub mod pacer;
mod pack;
pub mod pause;
pub mod pauses;
pub mod progress;
pub mod roads;
mod slices;
pub mod sweeper;
pub mod trigger;
pub mod visitors;
pub mod walk;
