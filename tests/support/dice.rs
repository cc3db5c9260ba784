//! The source of every choice that a property test makes: a seed, or a fuzzer's bytes.

pub struct Dice<'a> {
    /// Bytes that decide the next choices. Once they are used up, `random` does.
    pub script: &'a [u8],
    random: fastrand::Rng,
}

impl<'a> Dice<'a> {
    pub fn new(seed: u64, script: &'a [u8]) -> Dice<'a> {
        Dice { script, random: fastrand::Rng::with_seed(seed) }
    }

    pub fn below(&mut self, bound: usize) -> usize {
        match self.script.split_off(..(usize::BITS - (bound - 1).leading_zeros()).div_ceil(8) as usize) {
            Some(bytes) => bytes.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)) % bound,
            None => {
                self.script = &[];
                self.random.usize(..bound)
            }
        }
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// From 1 to `2^bits`, with each power of two about as likely as the next.
    pub fn size(&mut self, bits: usize) -> usize {
        let range = 2 << self.below(bits);
        1 + self.below(range)
    }
}
