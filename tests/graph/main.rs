//! Random graphs of every kind of block, compared word for word with a model after each collection, pack and leave.
//!
//! [`model`] says what should happen, [`layout`] how a graph looks in memory, [`edit`] changes both, and [`compare`],
//! [`slices`] and [`audit`] judge the library. Rust's own memory is never a root, so the model keeps nothing alive.

mod audit;
mod compare;
#[path = "../support/dice.rs"]
mod dice;
mod edit;
mod layout;
mod model;
#[path = "../support/seeds.rs"]
mod seeds;
mod slices;
mod subject;

use slices::Mode;
use subject::{Place, Subject, Tally};

fn run(seeds: u64, steps: usize, mode: Mode, place: impl Fn(u64) -> Place) -> Tally {
    // SAFETY: both are strings.
    assert_eq!(unsafe { hunkgc::ffi::stats::gc_set_option(c"markers".as_ptr(), c"3".as_ptr()) }, 0);
    let total = std::cell::Cell::new(Tally::default());
    seeds::for_each_seed(seeds, |seed| {
        let (mut subject, mut dice) = (Subject::new(place(seed), total.get()), dice::Dice::new(seed, &[]));
        subject.set_mode(mode);
        (0..steps).for_each(|_| subject.step(&mut dice));
        total.set(subject.finish());
    });
    let total = total.get();
    assert!(total.died > 0 && total.moved > 0 && total.finalized > 0 && total.leaks > 0, "too tame: {total:?}");
    assert!(mode == Mode::OnRequest || total.paced > 0, "too tame: {total:?}");
    println!("{total:?}");
    total
}

#[test]
fn a_private_heap_matches_the_model_exactly() {
    run(24, 2500, Mode::OnRequest, |_| Place::Private { limit: 0 });
}

#[test]
fn a_private_heap_that_is_often_full_matches_the_model_exactly() {
    assert!(run(24, 2500, Mode::OnRequest, |seed| Place::Private { limit: (1 + seed as usize % 6) << 20 }).refused > 0);
}

#[test]
fn the_process_heap_matches_the_model_but_for_what_stale_words_keep() {
    let total = run(10, 2500, Mode::OnRequest, |_| Place::Process);
    assert!(total.spared < total.died, "{total:?}");
    // There is one such heap, and a barrier is for good.
    run(4, 4000, Mode::TrackedByKernel, |_| Place::Process);
    assert!(run(4, 4000, Mode::WithBarrier, |_| Place::Process).young > 0);
}

#[test]
fn a_private_heap_with_a_pause_target_keeps_all_that_is_reachable() {
    run(8, 4000, Mode::TrackedByKernel, |_| Place::Private { limit: 0 });
    assert!(run(8, 4000, Mode::WithBarrier, |_| Place::Private { limit: 0 }).young > 0);
}
