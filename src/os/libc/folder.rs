//! Temporary folders, for the Rust interface. This allocates, so it is not for use inside the library.

use std::ffi::{CString, OsString};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// Makes a new folder that only its owner can use, whose path begins with `start`.
pub fn make_private_folder(start: PathBuf) -> io::Result<PathBuf> {
    let mut path = CString::new([start.into_os_string().into_vec(), b"XXXXXX".into()].concat())?.into_bytes_with_nul();
    // SAFETY: the path is a string, which the call changes in place.
    if unsafe { libc::mkdtemp(path.as_mut_ptr().cast()) }.is_null() {
        return Err(io::Error::last_os_error());
    }
    path.pop();
    Ok(OsString::from_vec(path).into())
}
