//! The input chooses the steps of `tests/graph`, which compares a heap with a model.
#![no_main]

#[path = "../../tests/graph/audit.rs"]
mod audit;
#[path = "../../tests/graph/compare.rs"]
mod compare;
#[path = "../../tests/support/dice.rs"]
mod dice;
#[path = "../../tests/graph/edit.rs"]
mod edit;
#[path = "../../tests/graph/layout.rs"]
mod layout;
#[path = "../../tests/graph/model.rs"]
mod model;
#[expect(dead_code, reason = "an audit of the process heap would scan the fuzzer")]
#[path = "../../tests/graph/subject.rs"]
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
