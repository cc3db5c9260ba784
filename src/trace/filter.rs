//! Picking out the words of a span that point into the heap.
//!
//! The offsets are appended, in order, to a batch that is not yet due to be marked. Two ways give the same result, and
//! neither branches on a word. A span is a whole number of pairs of readable words: at least one, and at most
//! [`SHORT_SPAN`] bytes.

use super::mark::View;
use super::marker::BATCH_LEN;
use super::work::{SHORT_SPAN, Work};
use crate::base::WORD;
use crate::base::address::Span;
use crate::os::arch;

type Batch = [usize; 2 * BATCH_LEN];

const _: () = assert!(SHORT_SPAN <= BATCH_LEN * WORD && SHORT_SPAN.is_multiple_of(4 * WORD));

/// Filters one span. Returns the batch's new length.
///
/// # Safety
/// The span and the batch must be as this file's head says.
#[inline]
pub unsafe fn span(view: View, span: Span, batch: &mut Batch, len: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has the instructions, and the caller vouches for the rest.
        return unsafe { by_fours(view, span, batch, len) };
    }
    // SAFETY: the caller vouches for the span and the batch.
    unsafe { by_pairs(view, span, batch, len) }
}

/// Filters `items` until one is not short words, or the batch is due. Returns how many it did, and the new length.
#[inline]
pub fn items(view: View, items: &[Work], batch: &mut Batch, len: usize) -> (usize, usize) {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn widely(view: View, items: &[Work], batch: &mut Batch, len: usize) -> (usize, usize) {
            // SAFETY: an item's span is readable, and `each_item` checks the rest.
            each_item(items, len, |span, len| unsafe { by_fours(view, span, batch, len) })
        }
        // SAFETY: the processor has the instructions.
        return unsafe { widely(view, items, batch, len) };
    }
    // SAFETY: an item's span is readable, and `each_item` checks the rest.
    each_item(items, len, |span, len| unsafe { by_pairs(view, span, batch, len) })
}

#[inline(always)]
fn each_item(items: &[Work], mut len: usize, mut filter: impl FnMut(Span, usize) -> usize) -> (usize, usize) {
    for (done, work) in items.iter().enumerate() {
        if !work.is_short_words() || len >= BATCH_LEN {
            return (done, len);
        }
        len = filter(work.span(), len);
    }
    (items.len(), len)
}

/// # Safety
/// As for [`span`].
#[inline(always)]
unsafe fn by_pairs(view: View, span: Span, batch: &mut Batch, mut len: usize) -> usize {
    debug_assert!(len < BATCH_LEN && span.len() <= SHORT_SPAN && span.len().is_multiple_of(2 * WORD));
    let mut at = span.start;
    loop {
        // SAFETY: the span is readable.
        for offset in [at, at + WORD].map(|at| view.offset_of(unsafe { at.read() })) {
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

/// # Safety
/// As for [`span`].
#[inline]
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn by_fours(view: View, span: Span, batch: &mut Batch, mut len: usize) -> usize {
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
    debug_assert!(len < BATCH_LEN && span.len() <= SHORT_SPAN);
    // The comparison is signed, so both of its sides have their top bit flipped.
    let [mask, base, sign, size] =
        [view.pointer_mask, view.base.get(), 1 << 63, view.size ^ 1 << 63].map(|word| _mm256_set1_epi64x(word as i64));
    let mut keep = |words: __m256i, lanes: usize| {
        let offsets = _mm256_sub_epi64(_mm256_and_si256(words, mask), base);
        let is_inside = _mm256_cmpgt_epi64(size, _mm256_xor_si256(offsets, sign));
        let inside = _mm256_movemask_pd(_mm256_castsi256_pd(is_inside)) as usize & lanes;
        // SAFETY: the batch has room for a short span, rounded up to four words.
        unsafe {
            let front = _mm256_loadu_si256(FRONTS[inside].as_ptr().cast());
            _mm256_storeu_si256(batch.as_mut_ptr().add(len).cast(), _mm256_permutevar8x32_epi32(offsets, front));
        }
        len += inside.count_ones() as usize;
    };
    let mut at = span.start;
    while at + 4 * WORD <= span.end {
        // SAFETY: the span is readable. It may be this very frame, which the intrinsic for a load takes for an overlap.
        keep(unsafe { core::mem::transmute::<[usize; 4], __m256i>(*at.as_ptr()) }, 0b1111);
        at = arch::materialize(at + 4 * WORD);
    }
    if at < span.end {
        // SAFETY: as above.
        keep(_mm256_zextsi128_si256(unsafe { core::mem::transmute::<[usize; 2], __m128i>(*at.as_ptr()) }), 0b11);
    }
    len
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::heap::process::HEAP;
    use crate::trace::Address;

    #[test]
    fn both_ways_keep_exactly_the_words_that_point_into_the_heap() {
        let (mut random, mut view) = (fastrand::Rng::with_seed(3), View::of(&HEAP.directory, usize::MAX >> 8));
        (view.base, view.size) = (Address::new(0x3000_0000_0000), 1 << 20);
        let base = view.base.get();
        let edges = [0, base - 1, base, base + view.size - 1, base + view.size, usize::MAX];
        for _ in 0..2000 {
            let word = |_| {
                if random.bool() {
                    edges[random.usize(..6)]
                } else {
                    (base + random.usize(..2 << 20)) | random.usize(..2) << 63
                }
            };
            let words: [usize; SHORT_SPAN / WORD] = core::array::from_fn(word);
            let (words, len) = (&words[..2 * random.usize(1..=words.len() / 2)], random.usize(..BATCH_LEN));
            let wanted: Vec<_> = words
                .iter()
                .map(|&word| view.offset_of(Address::new(word)))
                .filter(|&offset| offset < view.size)
                .collect();
            for filter in [by_pairs, super::span] {
                let mut batch = [0; _];
                // SAFETY: the words are a short span of whole pairs, and the batch is not due.
                let end = unsafe { filter(view, Span::of(words), &mut batch, len) };
                assert_eq!(batch[len..end], wanted);
            }
        }
    }
}
