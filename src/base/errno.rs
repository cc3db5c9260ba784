//! Error numbers, as the kernel and the C interface use them.

/// An error number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    pub const NO_MEMORY: Errno = Errno(libc::ENOMEM);
    pub const INVALID: Errno = Errno(libc::EINVAL);
    pub const BUSY: Errno = Errno(libc::EBUSY);
}

impl From<std::collections::TryReserveError> for Errno {
    fn from(_: std::collections::TryReserveError) -> Errno {
        Errno::NO_MEMORY
    }
}
