//! Threads turn batches of generated documents into maps of strings and vectors. Another thread merges those into an index
//! of the latest batches, and frees them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::sync::mpsc;
use std::thread;

const WORKERS: u64 = 4;
const BATCHES: u64 = 60;
const DOCUMENTS: u64 = 200;
/// The index forgets older batches.
const KEPT: usize = 40;

/// With fixed keys, so that every run does the same work.
type Map<V> = HashMap<String, V, BuildHasherDefault<DefaultHasher>>;

struct Batch {
    titles: BTreeMap<u64, String>,
    /// The documents that have each word.
    words: Map<Vec<u64>>,
}

fn next(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    *state >> 33
}

fn document(mut state: u64) -> Vec<String> {
    let word = |state: &mut u64| {
        let number = next(state) % (1 << (next(state) % 18));
        format!("{number:x}") + &"-ing".repeat((number % 9) as usize)
    };
    (0..10 + next(&mut state) % 150).map(|_| word(&mut state)).collect()
}

fn batch(number: u64) -> Batch {
    let (mut titles, mut words) = (BTreeMap::new(), Map::<Vec<u64>>::default());
    for id in number * DOCUMENTS..(number + 1) * DOCUMENTS {
        let text = document(id);
        titles.insert(id, text[..text.len() / 4].join(" "));
        text.into_iter().for_each(|word| words.entry(word.to_uppercase()).or_default().push(id));
    }
    Batch { titles, words }
}

/// Prints a sum that does not depend on the order in which batches arrive.
pub fn run() {
    let (sender, receiver) = mpsc::sync_channel(2);
    for worker in 0..WORKERS {
        let sender = sender.clone();
        thread::spawn(move || (0..BATCHES).for_each(|number| sender.send(batch(worker * BATCHES + number)).unwrap()));
    }
    drop(sender);
    let (mut latest, mut counts, mut sum) = (VecDeque::<Batch>::new(), Map::<usize>::default(), 0);
    for batch in receiver {
        sum += batch.titles.values().map(String::len).sum::<usize>() + batch.words.len();
        batch.words.iter().for_each(|(word, ids)| *counts.entry(word.clone()).or_default() += ids.len());
        latest.push_back(batch);
        latest.drain(..latest.len().saturating_sub(KEPT));
    }
    println!("{sum} {} {}", counts.len(), counts.values().sum::<usize>());
}
