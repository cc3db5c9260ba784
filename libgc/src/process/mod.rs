//! The start, the threads and the roots. Each module uses only those below it.
//!
//! | Module | Job |
//! |---|---|
//! | [`pthreads`], [`suspension`] | Starting threads; keeping them from running |
//! | [`roots`] | The roots outside threads |
//! | [`world`], [`threads`] | Stopping threads; those that need no stopping |
//! | [`startup`], [`registry`] | The environment; the registered threads |

pub mod pthreads;
pub mod registry;
pub mod roots;
pub mod startup;
pub mod suspension;
pub mod threads;
pub mod world;
