//! Whether the handlers of a `fork` take the library's locks, so that the child finds all that they guard in order.
//!
//! They take none if no other thread could hold one, or if a signal handler forks while its own thread does. The child
//! of such a handler can go on only if no other thread was in the library, but it can always call `exec`.

use super::stop;
use super::thread::{Busy, local};
use crate::base::relaxed::Relaxed;
use crate::os::kernel::signal::Blocked;
use crate::os::libc::threads::Fork;

/// Runs `parts` in order before a `fork`, and in reverse afterwards, if it takes locks. Returns whether it does.
///
/// Calls for several layers nest, and the outermost decides.
pub fn run(step: Fork, parts: &[fn(Fork)]) -> bool {
    let (local, depth) = (local(), local().fork_depth.get());
    if depth == 0 && (step != Fork::Before || Busy::now() || stop::is_alone()) {
        return false;
    }
    if step == Fork::Before {
        if depth == 0 {
            local.mask_before_fork.set(Blocked::program_signals().into_mask());
        }
        local.fork_depth.set(depth + 1);
        parts.iter().for_each(|part| part(step));
    } else {
        parts.iter().rev().for_each(|part| part(step));
        local.fork_depth.set(depth - 1);
        if depth == 1 {
            drop(Blocked::from_mask(local.mask_before_fork.get()));
        }
    }
    true
}
