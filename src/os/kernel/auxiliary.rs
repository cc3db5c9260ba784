//! What the kernel tells a process as it starts, in the auxiliary vector.

use crate::base::address::Address;
use crate::base::errno::Errno;

fn entry(key: libc::c_ulong) -> usize {
    // SAFETY: only reads the vector. The kernel gives every entry that is asked for, so `errno` stays as it is.
    unsafe { libc::getauxval(key) as usize }
}

/// The processor's features, as bits.
pub fn capabilities() -> usize {
    entry(libc::AT_HWCAP)
}

/// The ELF header of the vDSO. Emulators may have none, and asking then sets `errno`.
pub fn vdso() -> Option<Address> {
    let (errno, header) = (Errno::current(), entry(libc::AT_SYSINFO_EHDR));
    errno.set();
    Address::new(header).non_null()
}

/// An address in the process's first stack, above every frame. The arguments and the environment lie between.
pub fn first_stack_top() -> Address {
    Address::new(entry(libc::AT_RANDOM))
}

/// Whether the program is linked dynamically.
pub fn has_loader() -> bool {
    entry(libc::AT_BASE) != 0 || is_started_by_loader()
}

/// Whether the kernel ran the loader as the program, as in `ld.so ./program`. That has then loaded the real one, and
/// has put its headers into the vector.
pub fn is_started_by_loader() -> bool {
    let (headers, count) = program_headers();
    // SAFETY: the C library of a process that the kernel gave no loader has read these headers as it started.
    let headers = || unsafe { core::slice::from_raw_parts(headers.as_ptr::<libc::Elf64_Phdr>(), count) };
    entry(libc::AT_BASE) == 0 && headers().iter().any(|header| header.p_type == libc::PT_INTERP)
}

/// Whether the program has more privileges than its user, as a set-user-ID program does.
pub fn is_privileged() -> bool {
    entry(libc::AT_SECURE) != 0
}

pub fn page_size() -> usize {
    entry(libc::AT_PAGESZ)
}

/// Where the program's headers are, and how many.
pub fn program_headers() -> (Address, usize) {
    (Address::new(entry(libc::AT_PHDR)), entry(libc::AT_PHNUM))
}

/// The path that `exec` was given, as a C string.
pub fn executed_path() -> Address {
    Address::new(entry(libc::AT_EXECFN))
}
