//! Finding the process's threads, and telling which of them can take a signal.
//!
//! `/proc` lists them all, but needs a descriptor and is gone after `chroot`. The C library's list then stands in, with
//! the threads that earlier stops have met. That may lack a thread of a bare `clone`, which only the kernel's count shows.

use super::StopError;
use super::context::Context;
use crate::base::fallible;
use crate::os::kernel::emulator;
use crate::os::kernel::process::ThreadId;
use crate::os::kernel::threads::{self, Activity};
use crate::os::libc::descriptors::ThreadLayout;

/// A few threads, in order. Short of memory it leaves some out.
#[derive(Default)]
pub struct ThreadSet(Vec<ThreadId>);

impl ThreadSet {
    pub const fn new() -> ThreadSet {
        ThreadSet(Vec::new())
    }

    pub fn has(&self, thread: ThreadId) -> bool {
        self.0.binary_search(&thread).is_ok()
    }

    pub fn set(&mut self, thread: ThreadId, is_member: bool) {
        match self.0.binary_search(&thread) {
            Err(position) if is_member && self.0.try_reserve(1).is_ok() => self.0.insert(position, thread),
            Ok(position) if !is_member => _ = self.0.remove(position),
            _ => {}
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// What earlier stops have learnt of the threads.
pub struct Known {
    /// Those that the last stop parked.
    answered: ThreadSet,
    /// Those that never run the program's code.
    inert: ThreadSet,
}

/// What a listing says of a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listed {
    /// It can take a signal, as far as is known.
    Active,
    Inert,
}

impl Known {
    pub const fn new() -> Known {
        Known { answered: ThreadSet::new(), inert: ThreadSet::new() }
    }

    pub fn has_active(&self) -> bool {
        !self.answered.0.is_empty()
    }

    /// Notes the threads of a stop that has succeeded.
    pub fn remember<'a>(&mut self, process: ThreadId, parked: impl Iterator<Item = &'a Context>) {
        let answered = &mut self.answered.0;
        answered.clear();
        fallible::try_extend(answered, parked.map(|context| context.id));
        answered.sort_unstable();
        answered.dedup();
        self.inert.0.retain(|&thread| !self.answered.has(thread) && !thread.has_left(process));
    }

    /// Asks the kernel whether `thread` is inert. If it cannot say, an earlier answer stands.
    pub fn finds_inert(&mut self, thread: ThreadId) -> bool {
        if let Some(activity) =
            if emulator::is_known(thread) { Some(Activity::Inert) } else { threads::activity(thread) }
        {
            self.inert.set(thread, activity == Activity::Inert);
            self.answered.set(thread, activity != Activity::Inert && self.answered.has(thread));
            return activity == Activity::Inert;
        }
        self.inert.has(thread)
    }

    /// Calls `each` with the threads that `is_settled` does not know. Returns false if the C library's list is in use.
    pub fn list(
        &mut self,
        (process, own): (ThreadId, ThreadId),
        is_settled: impl Fn(ThreadId) -> bool,
        mut each: impl FnMut(ThreadId, Listed),
    ) -> Result<bool, StopError> {
        // Where /proc belongs to another namespace, its numbers mean nothing here.
        let has_proc = threads::is_in_proc(own)
            && threads::for_each(|thread| {
                if !is_settled(thread) {
                    // A signal for a worker of the kernel's would stay queued for good, so a new thread is looked at first.
                    let is_inert = !self.answered.has(thread) && self.finds_inert(thread);
                    each(thread, if is_inert { Listed::Inert } else { Listed::Active });
                }
            })
            .is_ok();
        if has_proc { Ok(true) } else { self.list_without_proc(process, is_settled, each) }
    }

    fn list_without_proc(
        &self,
        process: ThreadId,
        is_settled: impl Fn(ThreadId) -> bool,
        mut each: impl FnMut(ThreadId, Listed),
    ) -> Result<bool, StopError> {
        let (layout, mut has_first) = (ThreadLayout::get().ok_or(StopError::UnknownLibc)?, false);
        let mut note = |thread, listed| _ = (!is_settled(thread)).then(|| each(thread, listed));
        let is_remembered = |thread| thread != process && (self.answered.has(thread) || self.inert.has(thread));
        let is_whole = layout
            .for_each_running(|thread| {
                has_first |= thread == process;
                // The number of a worker that has ended may be an ordinary thread's by now.
                if !is_remembered(thread) || self.inert.has(thread) {
                    note(thread, Listed::Active);
                }
            })
            .ok_or(StopError::UnknownLibc)?;
        for (set, listed) in [(&self.answered, Listed::Active), (&self.inert, Listed::Inert)] {
            let present = set.0.iter().filter(|&&thread| thread != process && !thread.has_left(process));
            present.for_each(|&thread| note(thread, listed));
        }
        if is_whole && !has_first {
            // The kernel counts the first thread until the process ends.
            note(process, Listed::Inert);
        }
        Ok(is_whole)
    }
}
