//! Leak checks and the heap profile, for a Rust program.

use core::hint::black_box;
use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::{env, fs, io};

use super::{error, from_status, inside, missing};
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::leaks::{self, record, report};
use crate::os::libc::folder::make_private_folder;
use crate::runtime::sharing::{self, call};

/// Reports the blocks that nothing points to any more, and returns how many there are.
///
/// ```
/// # #[global_allocator]
/// # static ALLOCATOR: hunkgc::Hunkgc = hunkgc::Hunkgc;
/// let names = vec![String::from("kept")];
/// assert_eq!(hunkgc::check_leaks()?, 0);
/// # drop(names);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// It finds cycles of `Rc` and `Arc`, what `mem::forget` dropped, and raw pointers that were lost. It stops the other
/// threads and searches the whole process, so it counts every leak so far, of any thread. The report goes to standard
/// error, or where the option `log_path` says. With the option `stacks=all`, it says where each block was allocated, and no
/// stale pointer in a reused block can hide a leak.
///
/// # Errors
/// It fails if [`Hunkgc`](crate::Hunkgc) is not the global allocator. It also fails if the threads cannot be stopped or
/// memory is short, and then says why on standard error.
#[inline(never)]
pub fn check_leaks() -> io::Result<usize> {
    let outcome = match sharing::library() {
        Some(library) => {
            Errno(0).set();
            let count = call!(library, gc_check_leaks()).ok_or_else(missing)?;
            if count == 0 && Errno::current().0 != 0 { Err(Errno::current()) } else { Ok(count) }
        }
        None if !sharing::is_global() => {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "hunkgc::Hunkgc is not the global allocator"));
        }
        None => inside(|| {
            leaks::load_options();
            report::check_now(Address::of(check_leaks as *const ())).map(|count| count as usize)
        }),
    };
    // The call is no tail call, so that this frame can be found.
    black_box(outcome).map_err(error)
}

/// Keeps the block that holds `value`, and all that it reaches, out of leak reports until it is freed.
///
/// ```
/// # #[global_allocator]
/// # static ALLOCATOR: hunkgc::Hunkgc = hunkgc::Hunkgc;
/// let table: &'static [u32] = vec![1, 2, 3].leak();
/// hunkgc::ignore_leak(table)?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
/// A value that lies in no allocated block gives [`InvalidInput`](io::ErrorKind::InvalidInput).
pub fn ignore_leak<T: ?Sized>(value: &T) -> io::Result<()> {
    ignore(Address::of(core::ptr::from_ref(value).cast::<u8>()))
}

fn ignore(address: Address) -> io::Result<()> {
    let ignore = || {
        leaks::load_options();
        record::ignore(address)
    };
    match sharing::library() {
        Some(library) => from_status(call!(library, gc_ignore_leak(address))),
        None => inside(ignore).map_err(error),
    }
}

/// The heap profile as it is now, in pprof's gzipped form, such as an endpoint `/debug/pprof/heap` should send.
///
/// ```no_run
/// # #[global_allocator]
/// # static ALLOCATOR: hunkgc::Hunkgc = hunkgc::Hunkgc;
/// hunkgc::set_option("profile", "/tmp/service.%p.profile")?; // at the start
/// let body: Vec<u8> = hunkgc::profile()?; // for each request
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// This runs the `hunkgc` command, which finds the names, and waits for it. The result passes through a private folder in
/// [`env::temp_dir`].
///
/// # Errors
/// It gives [`InvalidInput`](io::ErrorKind::InvalidInput) unless the option `profile` is set, and
/// [`Unsupported`](io::ErrorKind::Unsupported) if the command is not on the `PATH`.
pub fn profile() -> io::Result<Vec<u8>> {
    let folder = make_private_folder(env::temp_dir().join("hunkgc-"))?;
    let file = folder.join("heap.pb.gz");
    let path = CString::new(file.clone().into_os_string().into_vec())?;
    let write = || {
        leaks::load_options();
        report::deliver::write_profile(&path)
    };
    let written = match sharing::library() {
        Some(library) => from_status(call!(library, gc_write_profile(path.as_ptr()))),
        None => inside(write).map_err(error),
    };
    let bytes = written.and_then(|()| fs::read(file));
    fs::remove_dir_all(folder).and(bytes)
}
