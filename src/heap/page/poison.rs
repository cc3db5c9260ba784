//! Under AddressSanitizer, free pages and free collectable hunks are poisoned, so that a use of one is reported.
//!
//! No fast path knows of this. A bin claims one hunk at a time, and every collectable page is flagged, so each
//! allocation and each free takes a slow path.

use super::Page;
use super::kind::Kind;
use crate::base::relaxed::Relaxed;
use crate::os::sanitizer;

impl Page {
    /// Poisons the free hunks of a collectable page, and turns its frees away from the fast path.
    #[inline]
    pub(in crate::heap) fn poison_free_hunks(&self) {
        if sanitizer::is_present() && self.kind() != Kind::Manual && !self.is_large() {
            self.note_attachment();
            self.for_each_span(|word| self.free(word).get(), sanitizer::poison);
        }
    }
}
