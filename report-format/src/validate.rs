//! Checks the indices in decoded findings once, so that the command can use them freely.

use crate::{Findings, LeakGroup, LiveGroup, Origin, SiteSet};

impl Findings {
    pub(crate) fn is_consistent(&self) -> bool {
        let origin = |origin: &Origin| origin.stack.is_none_or(|id| (id as usize) < self.stacks.len());
        let set = |(position, set): (usize, &SiteSet)| match *set {
            SiteSet::One { site } => (site.stack as usize) < self.stacks.len(),
            SiteSet::Union { low, high } => (low.max(high) as usize) < position,
        };
        let is_direct = |id: u32| self.leaks.get(id as usize).is_some_and(|group| group.held_by.is_none());
        let leak = |group: &LeakGroup| {
            origin(&group.origin)
                && group.held_by.is_none_or(is_direct)
                && group.reached_from.is_none_or(|id| (id as usize) < self.site_sets.len())
        };
        let live = |group: &LiveGroup| {
            origin(&group.origin) && group.holder.iter().flat_map(|holder| &holder.path).all(|s| origin(&s.origin))
        };
        self.site_sets.iter().enumerate().all(set) && self.leaks.iter().all(leak) && self.live.iter().all(live)
    }
}
