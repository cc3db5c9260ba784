//! The objects that stacks run through, and the unwinding rules that were read from them.
//!
//! An unloaded object is remembered, so that its frames keep their names. It gives up its addresses only when another
//! object takes them. That begins a new *epoch*, in which nothing that was learnt about an address holds any more.

use hunkgc_report_format::Module;

use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::base::table::{AddressMap, address_map};
use crate::os::libc::images::{self, Image, Listing};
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
    /// Rises whenever [`Modules::describe`] would say more of the objects that stacks run through.
    pub changes: u64,
    /// No two overlap.
    current: Vec<Known>,
    /// Each with the first epoch that was not its own.
    displaced: Vec<(Known, u32)>,
    rules: AddressMap<Option<Rule>>,
    reader: Option<Box<Reader>>,
}

impl Known {
    /// The object as findings name it, unless memory is short.
    fn describe(&self, unloaded: Option<u32>) -> Option<Module> {
        let Image { path, build_id, bias, span, .. } = &self.image;
        let (path, build_id) = (fallible::try_copy(path)?, fallible::try_copy(build_id)?);
        let (bias, start, end) = (*bias as u64, span.start.into(), span.end.into());
        Some(Module { path, build_id, bias, start, end, loaded: self.since, unloaded })
    }
}

impl Modules {
    pub const fn new() -> Modules {
        Modules { epoch: 0, changes: 0, current: Vec::new(), displaced: Vec::new(), rules: address_map(), reader: None }
    }

    /// Catches up with the loader. What a lack of memory leaves undone, the next call does.
    pub fn refresh(&mut self) -> Result<(), Errno> {
        let mut listed = Some(Vec::new());
        images::for_each_listing(|listing| _ = listed.take_if(|listed| fallible::try_push(listed, listing).is_none()));
        let mut listed = listed.ok_or(Errno::NO_MEMORY)?;
        for known in &mut self.current {
            let position = listed.iter().position(|&listing| Some(listing) == known.listing);
            known.listing = position.map(|position| listed.remove(position));
        }
        listed.into_iter().try_for_each(|listing| listing.image()?.map_or(Ok(()), |image| self.add(image, listing)))
    }

    fn add(&mut self, image: Image, listing: Listing) -> Result<(), Errno> {
        if let Some(same) = self.current.iter_mut().find(|known| known.image == image) {
            same.listing = Some(listing);
            return Ok(());
        }
        let overlaps = |known: &Known| known.image.span.overlaps(image.span);
        let named = self.current.iter().filter(|known| overlaps(known) && known.is_in_stacks).count();
        self.displaced.try_reserve(named).and(self.current.try_reserve(1))?;
        if named > 0 {
            self.epoch += 1;
            self.changes += 1;
            self.rules.clear();
        }
        let ousted = self.current.extract_if(.., |known| overlaps(known)).filter(|known| known.is_in_stacks);
        self.displaced.extend(ousted.map(|known| (known, self.epoch)));
        self.current.push(Known { image, listing: Some(listing), since: self.epoch, is_in_stacks: false });
        Ok(())
    }

    fn position_of(&self, address: Address) -> Option<usize> {
        let is_loaded = |known: &Known| known.listing.is_some_and(Listing::is_current);
        self.current.iter().position(|known| known.image.span.contains(address) && is_loaded(known))
    }

    /// The rule for a call that is on the calling thread's stack, if it has one. This fails only if memory is short.
    pub fn rule_at(&mut self, address: Address) -> Result<Option<Rule>, Errno> {
        if let Some(&rule) = self.rules.get(&address) {
            return Ok(rule);
        }
        let mut position = self.position_of(address);
        if position.is_none() {
            self.refresh()?;
            position = self.position_of(address);
        }
        self.reader = self.reader.take().or_else(Reader::new);
        let reader = self.reader.as_mut().ok_or(Errno::NO_MEMORY)?;
        let rule = position.map_or(Some(Rule::BY_FRAME_POINTER), |position| {
            let known = &mut self.current[position];
            self.changes += u64::from(!core::mem::replace(&mut known.is_in_stacks, true));
            // SAFETY: the object has a function that is running.
            unsafe { reader.read(known.image.unwind_index, known.image.span.end, address) }
        });
        if self.rules.try_reserve(1).is_ok() {
            self.rules.insert(address, rule);
        }
        Ok(rule)
    }

    /// Those that a stack may name, and with `or_loaded` all that are loaded, unless memory is short.
    pub fn describe(&self, or_loaded: bool) -> Option<Vec<Module>> {
        let current = self.current.iter().filter(|known| (or_loaded && known.listing.is_some()) || known.is_in_stacks);
        let displaced = self.displaced.iter().map(|(known, epoch)| known.describe(Some(*epoch)));
        let mut modules = Vec::new();
        for module in current.map(|known| known.describe(None)).chain(displaced) {
            fallible::try_push(&mut modules, module?)?;
        }
        Some(modules)
    }
}
