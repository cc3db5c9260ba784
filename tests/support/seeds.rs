//! Which seeds a property test runs: the first few, or those in `SEEDS=100..200`.

/// Runs `test` with each seed. The last line that a failing test printed names its seed.
pub fn for_each_seed(usual: u64, test: impl Fn(u64)) {
    let parse = |text: String| {
        let (first, end) = text.split_once("..")?;
        Some(first.parse().ok()?..end.parse().ok()?)
    };
    for seed in std::env::var("SEEDS").map_or(0..usual, |text| parse(text).expect("a range, as in SEEDS=100..200")) {
        println!("SEEDS={seed}..{}", seed + 1);
        test(seed);
    }
}
