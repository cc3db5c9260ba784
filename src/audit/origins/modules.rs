//! The objects that stacks run through, and the unwinding rules that were read from them.
//!
//! An unloaded object is remembered, so that its frames keep their names. It gives up its addresses only when another
//! object takes them. That begins a new *epoch*, in which nothing that was learnt about an address holds any more.

use hunkgc_findings::Module;

use crate::os::images::{self, Image, Listing};
use crate::os::table::{AddressMap, address_map};
use crate::os::unwind::rule::{Reader, Rule};

struct Known {
    image: Image,
    /// Nothing once it is unloaded.
    listing: Option<Listing>,
    since: u32,
    is_in_stacks: bool,
}

pub struct Modules {
    pub epoch: u32,
    /// No two overlap.
    current: Vec<Known>,
    displaced: Vec<Module>,
    rules: AddressMap<Option<Rule>>,
    reader: Option<Box<Reader>>,
}

impl Known {
    fn describe(&self, unloaded: Option<u32>) -> Module {
        let Image { path, build_id, bias, span, .. } = self.image.clone();
        let (bias, start, end) = (bias as u64, span.start as u64, span.end as u64);
        Module { path, build_id, bias, start, end, loaded: self.since, unloaded }
    }
}

impl Modules {
    pub const fn new() -> Modules {
        Modules { epoch: 0, current: Vec::new(), displaced: Vec::new(), rules: address_map(), reader: None }
    }

    /// Catches up with the loader.
    pub fn refresh(&mut self) {
        let mut listed = Vec::new();
        images::for_each_listing(|listing| listed.push(listing));
        for known in &mut self.current {
            let position = listed.iter().position(|&listing| Some(listing) == known.listing);
            known.listing = position.map(|position| listed.remove(position));
        }
        for listing in listed {
            listing.image().into_iter().for_each(|image| self.add(image, listing));
        }
    }

    fn add(&mut self, image: Image, listing: Listing) {
        if let Some(same) = self.current.iter_mut().find(|known| known.image == image) {
            return same.listing = Some(listing);
        }
        let overlaps =
            |known: &mut Known| known.image.span.start < image.span.end && image.span.start < known.image.span.end;
        let before = self.displaced.len();
        let ousted = self.current.extract_if(.., overlaps).filter(|known| known.is_in_stacks);
        self.displaced.extend(ousted.map(|known| known.describe(Some(self.epoch + 1))));
        if self.displaced.len() > before {
            self.epoch += 1;
            self.rules.clear();
        }
        self.current.push(Known { image, listing: Some(listing), since: self.epoch, is_in_stacks: false });
    }

    fn position_of(&self, address: usize) -> Option<usize> {
        let is_loaded = |known: &Known| known.listing.is_some_and(Listing::is_current);
        self.current.iter().position(|known| known.image.span.contains(&address) && is_loaded(known))
    }

    /// The rule for a call that is on the calling thread's stack.
    pub fn rule_at(&mut self, address: usize) -> Option<Rule> {
        if let Some(&rule) = self.rules.get(&address) {
            return rule;
        }
        let position = self.position_of(address).or_else(|| {
            self.refresh();
            self.position_of(address)
        });
        self.reader = self.reader.take().or_else(Reader::new);
        let rule = position.zip(self.reader.as_mut()).and_then(|(position, reader)| {
            let known = &mut self.current[position];
            known.is_in_stacks = true;
            // SAFETY: the object has a function that is running.
            unsafe { reader.read(known.image.unwind_index.clone(), known.image.span.end, address) }
        });
        if self.rules.try_reserve(1).is_ok() {
            self.rules.insert(address, rule);
        }
        rule
    }

    /// Those that are loaded, and those that a stack may name.
    pub fn describe(&self) -> Vec<Module> {
        let wanted = self.current.iter().filter(|known| known.listing.is_some() || known.is_in_stacks);
        wanted.map(|known| known.describe(None)).chain(self.displaced.iter().cloned()).collect()
    }
}
