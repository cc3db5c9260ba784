//! Files and descriptors, with buffers on the stack.

use core::ffi::CStr;

use super::call;
use crate::base::errno::Errno;

const HERE: usize = libc::AT_FDCWD as usize;

/// An open file, which is closed on `exec` and when it is dropped.
pub struct File(pub(super) i32);

impl File {
    fn open_with(path: &CStr, flags: i32) -> Result<File, Errno> {
        let args = [HERE, path.as_ptr() as usize, (flags | libc::O_CLOEXEC) as usize, 0o600];
        // SAFETY: `path` ends in NUL.
        unsafe { call(libc::SYS_openat, args) }.map(|descriptor| File(descriptor as i32))
    }

    /// Opens a file for reading.
    pub fn open(path: &CStr) -> Result<File, Errno> {
        File::open_with(path, libc::O_RDONLY)
    }

    /// Opens a file for reading, without following a link or waiting.
    pub fn open_at_once(path: &CStr) -> Result<File, Errno> {
        File::open_with(path, libc::O_RDONLY | libc::O_NOFOLLOW | libc::O_NOCTTY | libc::O_NONBLOCK)
    }

    /// Opens a file for adding to its end. A new one is readable only by its owner.
    pub fn create_or_append(path: &CStr) -> Result<File, Errno> {
        File::open_with(path, libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND)
    }

    /// Opens an existing file, pipe or terminal for adding to its end, without waiting for a reader.
    pub fn append(path: &CStr) -> Result<File, Errno> {
        let file = File::open_with(path, libc::O_WRONLY | libc::O_APPEND | libc::O_NOCTTY | libc::O_NONBLOCK)?;
        // SAFETY: the descriptor is new. From now on a write waits.
        unsafe { call(libc::SYS_fcntl, [file.0 as usize, libc::F_SETFL as usize, libc::O_APPEND as usize]) }
            .map(|_| file)
    }

    /// Opens a file for reading and writing, without following a link or waiting. A new one is its owner's alone.
    pub fn create_or_update(path: &CStr) -> Result<File, Errno> {
        File::open_with(path, libc::O_RDWR | libc::O_CREAT | libc::O_NOFOLLOW | libc::O_NOCTTY | libc::O_NONBLOCK)
    }

    /// Whether it is a plain file, and belongs to the process's user.
    pub fn is_own_and_regular(&self) -> bool {
        // SAFETY: touches no memory.
        let user = unsafe { call(libc::SYS_geteuid, []) };
        status(self.0).is_some_and(|it| it.st_mode & libc::S_IFMT == libc::S_IFREG && Ok(it.st_uid as usize) == user)
    }

    /// Whether `path` names this file.
    pub fn is_at(&self, path: &CStr) -> bool {
        status_at(path).is_ok_and(|it| Some((it.st_dev, it.st_ino)) == identity(self.0))
    }

    /// Lets only its owner use the file.
    pub fn keep_private(&self) -> Result<(), Errno> {
        // SAFETY: touches no memory.
        unsafe { call(libc::SYS_fchmod, [self.0 as usize, 0o600]) }.map(drop)
    }

    /// Locks the whole file until it is closed and unmapped. `EAGAIN` means that another has locked it.
    pub fn try_lock(&self) -> Result<(), Errno> {
        let lock = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
        // SAFETY: `lock` is readable.
        unsafe { call(libc::SYS_fcntl, [self.0 as usize, libc::F_OFD_SETLK as usize, &raw const lock as usize]) }
            .map(drop)
    }

    pub fn descriptor(&self) -> i32 {
        self.0
    }

    /// Leaves the file open for good.
    pub fn into_descriptor(self) -> i32 {
        core::mem::ManuallyDrop::new(self).0
    }

    /// Reads from `offset`, and returns how many bytes came.
    pub fn read_at(&self, offset: usize, buffer: &mut [u8]) -> Result<usize, Errno> {
        // SAFETY: `buffer` is writable.
        unsafe { call(libc::SYS_pread64, [self.0 as usize, buffer.as_mut_ptr() as usize, buffer.len(), offset]) }
    }

    /// Calls `line` with the start of each line: at most 256 bytes of it.
    pub fn for_each_line(&self, line: impl FnMut(&[u8])) -> Result<(), Errno> {
        self.for_each_line_in(&mut [0; 256], line)
    }

    /// Calls `line` with as much of each line as fits in `current`.
    pub fn for_each_line_in(&self, current: &mut [u8], mut line: impl FnMut(&[u8])) -> Result<(), Errno> {
        let (mut buffer, mut offset, mut len) = ([0; 1024], 0, 0);
        loop {
            let count = self.read_at(offset, &mut buffer)?;
            if count == 0 {
                return Ok(());
            }
            offset += count;
            for &byte in &buffer[..count] {
                if byte == b'\n' {
                    line(&current[..core::mem::take(&mut len)]);
                } else if len < current.len() {
                    current[len] = byte;
                    len += 1;
                }
            }
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        close(self.0);
    }
}

/// Writes all of `bytes`, and returns whether that worked.
pub fn write_all(descriptor: i32, mut bytes: &[u8]) -> bool {
    while !bytes.is_empty() {
        // SAFETY: `bytes` is readable.
        match unsafe { call(libc::SYS_write, [descriptor as usize, bytes.as_ptr() as usize, bytes.len()]) } {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno(libc::EINTR)) => {}
            Err(_) => return false,
        }
    }
    true
}

/// Closes a descriptor of the library's own.
pub fn close(descriptor: i32) {
    // SAFETY: touches no memory.
    let _ = unsafe { call(libc::SYS_close, [descriptor as usize]) };
}

/// Closes every descriptor but those in `kept`, which is in order. Only for a child.
pub fn close_all_but(kept: &[i32]) {
    const MOST_WITHOUT_RANGES: usize = 1 << 16;
    let mut first = 0;
    for end in kept.iter().map(|&kept| kept as usize).chain([i32::MAX as usize]) {
        // SAFETY: touches no memory.
        if first < end && unsafe { call(libc::SYS_close_range, [first, end - 1]) }.is_err() {
            (first..end.min(MOST_WITHOUT_RANGES)).for_each(|descriptor| close(descriptor as i32));
        }
        first = end + 1;
    }
}

/// Makes `to` a copy of `from`, which stays open across `exec`. Only for a child.
pub fn copy_to(from: i32, to: i32) {
    // SAFETY: touches no memory.
    let _ = unsafe { call(libc::SYS_dup3, [from as usize, to as usize]) };
}

/// A copy of a descriptor, with the lowest free number from `least`.
pub fn copy_above(descriptor: i32, least: usize) -> Result<File, Errno> {
    // SAFETY: touches no memory.
    unsafe { call(libc::SYS_fcntl, [descriptor as usize, libc::F_DUPFD_CLOEXEC as usize, least]) }
        .map(|new| File(new as i32))
}

pub fn is_open(descriptor: i32) -> bool {
    // SAFETY: touches no memory.
    unsafe { call(libc::SYS_fcntl, [descriptor as usize, libc::F_GETFD as usize]) }.is_ok()
}

fn status(descriptor: i32) -> Option<libc::stat> {
    // SAFETY: zero bytes are a valid `stat`, which the kernel then fills.
    unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        call(libc::SYS_fstat, [descriptor as usize, &raw mut status as usize]).ok().map(|_| status)
    }
}

fn status_at(path: &CStr) -> Result<libc::stat, Errno> {
    // SAFETY: `path` ends in NUL, and zero bytes are a valid `stat`, which the kernel then fills.
    unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        call(libc::SYS_newfstatat, [HERE, path.as_ptr() as usize, &raw mut status as usize]).map(|_| status)
    }
}

/// The device and the inode of an open file.
pub fn identity(descriptor: i32) -> Option<(u64, u64)> {
    status(descriptor).map(|status| (status.st_dev, status.st_ino))
}

/// How many links a file or a folder has. This takes no descriptor.
pub fn link_count(path: &CStr) -> Result<usize, Errno> {
    status_at(path).map(|status| status.st_nlink as usize)
}

pub fn rename(from: &CStr, to: &CStr) -> Result<(), Errno> {
    // SAFETY: both paths end in NUL.
    unsafe { call(libc::SYS_renameat2, [HERE, from.as_ptr() as usize, HERE, to.as_ptr() as usize]) }.map(drop)
}

pub fn remove(path: &CStr) -> Result<(), Errno> {
    // SAFETY: `path` ends in NUL.
    unsafe { call(libc::SYS_unlinkat, [HERE, path.as_ptr() as usize]) }.map(drop)
}

/// Calls `each` with the names in a folder that are numbers.
pub fn for_each_number_in(path: &CStr, mut each: impl FnMut(u32)) -> Result<(), Errno> {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let folder = File::open(path)?;
    let mut buffer = [0u8; 1024];
    loop {
        // SAFETY: `buffer` is writable.
        let count =
            unsafe { call(libc::SYS_getdents64, [folder.0 as usize, buffer.as_mut_ptr() as usize, buffer.len()]) }?;
        if count == 0 {
            return Ok(());
        }
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            let name = CStr::from_bytes_until_nul(&rest[NAME_AT..]).ok().and_then(|name| name.to_str().ok());
            name.and_then(|name| name.parse().ok()).into_iter().for_each(&mut each);
            rest = &rest[u16::from_ne_bytes([rest[LENGTH_AT], rest[LENGTH_AT + 1]]) as usize..];
        }
    }
}

pub fn is_executable(path: &CStr) -> bool {
    // SAFETY: `path` ends in NUL.
    unsafe { call(libc::SYS_faccessat, [HERE, path.as_ptr() as usize, libc::X_OK as usize]) }.is_ok()
}

/// The target of a symbolic link, cut off at the length of `buffer`.
pub fn read_link<'a>(link: &CStr, buffer: &'a mut [u8]) -> Result<&'a [u8], Errno> {
    // SAFETY: `link` ends in NUL, and `buffer` is writable.
    unsafe { call(libc::SYS_readlinkat, [HERE, link.as_ptr() as usize, buffer.as_mut_ptr() as usize, buffer.len()]) }
        .map(|len| &buffer[..len])
}

/// The working directory, which is empty if it has gone.
pub fn working_directory(buffer: &mut [u8]) -> &[u8] {
    // SAFETY: `buffer` is writable.
    let len = unsafe { call(libc::SYS_getcwd, [buffer.as_mut_ptr() as usize, buffer.len()]) };
    &buffer[..len.map_or(0, |len| len - 1)]
}
