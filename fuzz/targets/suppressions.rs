//! Suppressions in both formats: any text is read and can be matched, and adding rules never shows a hidden leak.
#![no_main]

use std::sync::LazyLock;

use hunkgc_cli::report::Report;
use hunkgc_cli::suppress::Suppressions;
use hunkgc_fuzz::matches;

static REPORT: LazyLock<Report> =
    LazyLock::new(|| serde_json::from_str(include_str!("../borrowed/shop.json")).unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut suppressions = Suppressions::default();
    suppressions.add_text("input", input);
    let before = matches(&suppressions, &REPORT);
    assert!(suppressions.add_text("more", b"leak:malloc\nleak:operator new\n").is_empty());
    let after = matches(&suppressions, &REPORT);
    assert!(before.iter().zip(&after).all(|(before, after)| before.is_none() || before == after));
});
