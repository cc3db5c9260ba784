//! The tables that a collection consults. Each module uses only those below it.
//!
//! | Module | Job |
//! |---|---|
//! | [`finalizers`], [`links`], [`toggles`] | Finalizers, disappearing links and toggle references |
//! | [`leaks`], [`guards`] | Finding leaks; the guards of blocks for debugging |

pub mod finalizers;
pub mod guards;
pub mod leaks;
pub mod links;
pub mod toggles;
