//! Settings, kinds and counts. Each module uses only those below it.
//!
//! | Module | Job |
//! |---|---|
//! | [`pointers`] | What an address is |
//! | [`stats`], [`tables`] | Statistics; locking, counting and shrinking tables |
//! | [`budget`], [`time_limit`] | The heap's size, and when to collect; the pause to aim for |
//! | [`kinds`], [`descriptors`] | How blocks are scanned |
//! | [`lock`], [`block_set`] | The allocation lock; a bitmap of blocks |
//! | [`messages`], [`settings`] | Warnings, and the client's variables |

pub mod block_set;
pub mod budget;
pub mod descriptors;
pub mod kinds;
pub mod lock;
pub mod messages;
pub mod pointers;
pub mod settings;
pub mod stats;
pub mod tables;
pub mod time_limit;
