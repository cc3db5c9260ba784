//! Assertions come in three tiers.
//!
//! | Macro | For | Runs in |
//! |---|---|---|
//! | `assert!`, `fatal!` | What a program can cause, or what would otherwise corrupt memory | Every build |
//! | `debug_assert!` | The library's own invariants, checked in constant time | Rust tests and `make test-checked` |
//! | `slow_assert!` | Invariants that take a walk over a page or a heap | `make test-checked` |

/// Like `assert!`, in a build with the feature `checked`.
macro_rules! slow_assert {
    ($($assertion:tt)*) => {
        if cfg!(feature = "checked") {
            assert!($($assertion)*);
        }
    };
}

pub(crate) use slow_assert;
