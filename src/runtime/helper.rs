//! Running a helper program from inside the allocator, unseen by the program.

use crate::base::relaxed::Relaxed;
use core::ffi::CStr;

use super::thread::local;
use crate::base::address::Address;
use crate::base::fallible;
use crate::os::kernel::signal::Blocked;
use crate::os::kernel::socket::Socket;
use crate::os::kernel::{child, file};

/// A program that answers a question on its standard input, which is a socket.
pub struct Helper<'a> {
    pub arguments: [&'a CStr; 2],
    pub environment: &'a [&'a CStr],
    pub standard_error: i32,
}

impl Helper<'_> {
    /// Runs the program to its end, as [`Socket::ask`]. Its parent is a hidden child, since `exec` makes a child visible.
    ///
    /// Gives nothing if memory is short.
    pub fn ask(&self, question: &[u8], answer: &mut [u8]) -> Option<usize> {
        const STACK_SIZE: usize = 64 << 10;
        let pointers =
            |list: &[&CStr]| fallible::try_collect(list.iter().map(|text| Address::of(*text)).chain([Address::NULL]));
        let (arguments, environment) = (pointers(&self.arguments)?, pointers(self.environment)?);
        let (mut stacks, mut len) = (Vec::<u8>::new(), 0);
        stacks.try_reserve_exact(2 * STACK_SIZE).ok()?;
        let (outer, inner) = stacks.spare_capacity_mut().split_at_mut(STACK_SIZE);
        let _blocked = Blocked::program_signals();
        local().is_waiting_away.set(true);
        child::run_beside(outer, &mut || {
            file::copy_to(self.standard_error, 2);
            // Filling the first three numbers keeps the sockets off them.
            [0, 1]
                .into_iter()
                .filter(|&standard| !file::is_open(standard))
                .for_each(|standard| file::copy_to(2, standard));
            file::close_all_but(&[0, 1, 2]);
            let Ok([ours, theirs]) = Socket::pair() else { return };
            let started = child::borrow(inner, &mut || {
                file::copy_to(theirs.descriptor(), 0);
                // SAFETY: both lists are of strings, and end in null.
                unsafe { child::execute(&arguments, &environment) };
            });
            drop(theirs);
            len = ours.ask(question, answer);
            drop(ours);
            let _ = started.map(child::reap);
        });
        local().is_waiting_away.set(false);
        Some(len)
    }
}
