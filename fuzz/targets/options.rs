//! `HUNKGC_OPTIONS`: any text is read to its end, and leaves only values that the library can work with.
#![no_main]

use std::sync::atomic::Ordering::Relaxed;

use hunkgc::embed::options::{self, parse};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Ending with this keeps what the input has set from acting at exit.
    const DEFAULTS: &[u8] = b"leaks=0:stacks=off:stats=0";
    assert!(parse::pairs(input).map(|(name, value)| name.len() + value.len()).sum::<usize>() <= input.len());
    for (name, value) in parse::pairs(input).chain(parse::pairs(DEFAULTS)) {
        let _ = options::set(name, value);
    }
    assert!(options::MARKERS.load(Relaxed) <= options::MOST_MARKERS && options::HEAP_LIMIT.load(Relaxed) > 0);
    assert_eq!(!options::POINTER_MASK.load(Relaxed) & 0x7fff_ffff_fff0, 0);
});
