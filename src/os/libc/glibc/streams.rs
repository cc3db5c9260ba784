//! glibc's list of open streams.

unsafe extern "C" {
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_iter_begin() -> *mut libc::FILE;
    fn _IO_iter_next(stream: *mut libc::FILE) -> *mut libc::FILE;
}

/// Calls `each` with every open stream, and takes the lock of none. They all stay open meanwhile.
pub fn for_each(mut each: impl FnMut(*mut libc::FILE)) {
    // SAFETY: the list is locked. Its iterators are the streams themselves, and end in null.
    unsafe {
        _IO_list_lock();
        let mut stream = _IO_iter_begin();
        while !stream.is_null() {
            each(stream);
            stream = _IO_iter_next(stream);
        }
        _IO_list_unlock();
    }
}
