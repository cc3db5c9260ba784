//! How other checkers show the top of a stack.
//!
//! A stack here begins with the function that the program called. valgrind's begin inside its own allocator, where one
//! function may call another or jump to it, and which does which changes between its versions.

use crate::report::{Frame, base_name};

/// The libraries that have the standard C++ operators.
const CPP_RUNTIMES: &[&str] = &["libstdc++.so", "libc++.so", "libc++abi.so"];

/// For each allocator, the other runs of frames that valgrind may put in its place, innermost first.
const IN_VALGRIND: &[(&str, &[&[&str]])] = &[
    // A null pointer is passed on to `malloc`. glibc's `reallocarray` jumps to `realloc`, and leaves no frame.
    ("realloc", &[&["malloc"], &["malloc", "realloc"], &["reallocarray"], &["malloc", "reallocarray"]]),
    ("posix_memalign", &[&["memalign"], &["memalign", "posix_memalign"]]),
    ("aligned_alloc", &[&["memalign"], &["memalign", "aligned_alloc"]]),
    // These are one function up to glibc 2.37.
    ("memalign", &[&["aligned_alloc"]]),
    ("valloc", &[&["memalign"], &["memalign", "valloc"]]),
];

pub fn in_valgrind(allocator: &str) -> &'static [&'static [&'static str]] {
    IN_VALGRIND.iter().find(|(name, _)| *name == allocator).map_or(&[], |(_, runs)| runs)
}

/// The form of `new` that the C++ runtime's own `operator` calls or jumps to. Where the runtime serves the operators, as
/// it did under the first release, a stack shows that one in its place, or inside it.
pub fn plain_form(operator: &str) -> Option<&'static str> {
    let plain = if operator.contains("align_val_t") { "_ZnwmSt11align_val_t" } else { "_Znwm" };
    (operator.starts_with("_Zn") && operator != plain).then_some(plain)
}

pub fn is_cpp_runtime(path: &str) -> bool {
    CPP_RUNTIMES.iter().any(|name| base_name(path).starts_with(name))
}

/// The symbol of a frame that is the library's own `operator new`, and so has no module. It stands for the runtime's.
pub fn own_operator(frame: &Frame) -> Option<&str> {
    frame.symbol.as_deref().filter(|symbol| symbol.starts_with("_Zn") && frame.module.is_none())
}
