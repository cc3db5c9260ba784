//! Picking out the words of a span that point into the heap.
//!
//! Both ways append the same offsets, in order, to a batch that is not yet due to be marked, and return its new length.
//! Neither branches on a word. The span is a whole number of pairs of readable words, at most [`SHORT_SPAN`].

use super::mark::View;
use super::marker::BATCH_LEN;
use super::scan::read;
use super::work::SHORT_SPAN;
use crate::os::{Span, WORD, arch};

type Batch = [usize; 2 * BATCH_LEN];

const _: () = assert!(SHORT_SPAN <= BATCH_LEN * WORD);

/// For a block of a few words, or any processor.
#[inline(always)]
pub fn by_pairs(view: View, span: Span, batch: &mut Batch, mut len: usize) -> usize {
    debug_assert!(len < BATCH_LEN && span.len() <= SHORT_SPAN && span.len().is_multiple_of(2 * WORD));
    let mut at = span.start;
    loop {
        for offset in [at, at + WORD].map(|at| view.offset_of(read(at))) {
            // SAFETY: the batch has room for `BATCH_LEN` more.
            unsafe { *batch.get_unchecked_mut(len) = offset };
            len += usize::from(offset < view.size);
        }
        // Hidden from the compiler, whose unrolling costs short blocks more than it saves long ones.
        at = arch::materialize(at + 2 * WORD);
        if at >= span.end {
            return len;
        }
    }
}

/// For a longer span, with the widest instructions that pay.
#[inline]
pub fn widely(view: View, span: Span, batch: &mut Batch, len: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if span.len().is_multiple_of(4 * WORD) && std::arch::is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has the instructions.
        return unsafe { by_fours(view, span, batch, len) };
    }
    by_pairs(view, span, batch, len)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn by_fours(view: View, span: Span, batch: &mut Batch, mut len: usize) -> usize {
    use core::arch::x86_64::*;
    /// For each set of lanes, the permutation of half-lanes that moves them to the front.
    static FRONTS: [[u32; 8]; 16] = {
        let (mut fronts, mut position) = ([[0; 8]; 16], 0);
        while position < 16 * 4 {
            let (set, lane) = (position / 4, position % 4);
            let rank = (set & ((1usize << lane) - 1)).count_ones() as usize;
            (fronts[set][2 * rank], fronts[set][2 * rank + 1]) = (2 * lane as u32, 2 * lane as u32 + 1);
            position += 1;
        }
        fronts
    };
    assert!(len < BATCH_LEN && span.len() <= SHORT_SPAN);
    // The comparison is signed, so both of its sides have their top bit flipped.
    let [mask, base, sign, size] =
        [view.pointer_mask, view.base, 1 << 63, view.size ^ 1 << 63].map(|word| _mm256_set1_epi64x(word as i64));
    for at in span.step_by(4 * WORD) {
        // SAFETY: the span is readable, and the batch has room for all of its words.
        unsafe {
            let offsets = _mm256_sub_epi64(_mm256_and_si256(_mm256_loadu_si256(at as *const _), mask), base);
            let inside =
                _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpgt_epi64(size, _mm256_xor_si256(offsets, sign))));
            let front = _mm256_loadu_si256(FRONTS[inside as usize % 16].as_ptr().cast());
            _mm256_storeu_si256(batch.as_mut_ptr().add(len).cast(), _mm256_permutevar8x32_epi32(offsets, front));
            len += inside.count_ones() as usize;
        }
    }
    len
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::heap::process::HEAP;

    #[test]
    fn both_ways_keep_exactly_the_words_that_point_into_the_heap() {
        let (mut random, mut view) = (fastrand::Rng::with_seed(3), View::of(&HEAP.directory));
        (view.base, view.size, view.pointer_mask) = (0x3000_0000_0000, 1 << 20, usize::MAX >> 8);
        let edges = [0, view.base - 1, view.base, view.base + view.size - 1, view.base + view.size, usize::MAX];
        for _ in 0..2000 {
            let word = |_| {
                if random.bool() {
                    edges[random.usize(..6)]
                } else {
                    (view.base + random.usize(..2 << 20)) | random.usize(..2) << 63
                }
            };
            let words: [usize; SHORT_SPAN / WORD] = core::array::from_fn(word);
            let (words, len) = (&words[..2 * random.usize(1..=words.len() / 2)], random.usize(..BATCH_LEN));
            let wanted: Vec<_> =
                words.iter().map(|&word| view.offset_of(word)).filter(|&offset| offset < view.size).collect();
            for filter in [by_pairs, widely] {
                let (span, mut batch) = (words.as_ptr_range(), [0; _]);
                let end = filter(view, span.start as usize..span.end as usize, &mut batch, len);
                assert_eq!(batch[len..end], wanted);
            }
        }
    }
}
