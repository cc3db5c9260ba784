//! The input chooses the steps of `tests/graph`, which compares a heap with a model.
#![no_main]

#[path = "../borrowed/graph/audit.rs"]
mod audit;
#[path = "../borrowed/graph/compare.rs"]
mod compare;
#[path = "../borrowed/support/dice.rs"]
mod dice;
#[path = "../borrowed/graph/edit.rs"]
mod edit;
#[path = "../borrowed/graph/layout.rs"]
mod layout;
#[path = "../borrowed/graph/model.rs"]
mod model;
#[expect(dead_code, reason = "the input's heap collects only on request")]
#[path = "../borrowed/graph/slices.rs"]
mod slices;
#[expect(dead_code, reason = "an audit of the process heap would scan the fuzzer")]
#[path = "../borrowed/graph/subject.rs"]
mod subject;

use subject::{Place, Subject, Tally};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let dice = &mut dice::Dice::new(0, input);
    let limit = dice.pick(&[0, 128 << 10, 1 << 20, 4 << 20]);
    let mut subject = Subject::new(Place::Private { limit }, Tally::default());
    while !dice.script.is_empty() {
        subject.step(dice);
    }
    subject.collect(true);
    subject.finish();
});
