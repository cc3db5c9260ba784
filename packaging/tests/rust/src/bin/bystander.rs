//! Links the crate, but keeps the system's allocator.

use std::io::ErrorKind;

fn main() {
    assert_eq!(hunkgc::check_leaks().unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(hunkgc::stats().live_bytes, 0);
    // A thread of the plugin's outlives it, and then runs its hook for the end of a thread.
    let path = std::ffi::CString::new(std::env::args().nth(1).expect("the plugin's path")).unwrap();
    // SAFETY: the path and the name are strings, and the plugin has this function.
    let user = std::thread::spawn(move || unsafe {
        let plugin = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!plugin.is_null());
        let live_bytes_with: extern "C" fn(usize) -> usize =
            std::mem::transmute(libc::dlsym(plugin, c"live_bytes_with".as_ptr()));
        assert!(live_bytes_with(1 << 20) >= 1 << 20);
        assert_eq!(libc::dlclose(plugin), 0);
    });
    user.join().unwrap();
}
