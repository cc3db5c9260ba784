//! Profiles: any file is refused, or can be written in every format with nothing that would drive a terminal.
#![no_main]

use hunkgc_cli::formats::{html, json, pprof, profile, saved};
use hunkgc_cli::report::profile::Profile;
use hunkgc_cli::symbols::Symbols;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(mut raw) = saved::read_profile(input) else { return };
    // Without paths, the input cannot have a file of this machine opened.
    raw.modules.iter_mut().for_each(|module| module.path.retain(|&byte| byte != b'/'));
    raw.header.process.pid = 0;
    let mut named = Profile::build(raw, input.len().is_multiple_of(2), &mut Symbols::under("/".into()));
    for _ in 0..2 {
        for text in [profile::render(&named, usize::MAX, false), json::render(&named)] {
            assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'));
        }
        html::render_profile(&named);
        pprof::render_profile(&named);
        let mut earlier = named.clone();
        earlier.absorb(named.clone());
        named.subtract(earlier);
    }
});
