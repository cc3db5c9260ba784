//! How other checkers show the top of a stack.
//!
//! A stack here begins with the function that the program called. valgrind's begin inside its own allocator, where one
//! function may call another or jump to it, and which does which changes between its versions.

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
