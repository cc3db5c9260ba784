//! Child processes that the program cannot notice: they run no fork handler, send no `SIGCHLD`, and `wait` skips them.

use core::ffi::{CStr, c_int, c_void};
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, Ordering};
use core::time::Duration;

use super::local::local;
use super::own;
use super::relaxed::Relaxed;
use super::sys::{self, Errno, ThreadId, call};

/// Starts a child that shares this process's memory and runs `work` on `stack`. The kernel clears `shares` once it no
/// longer does.
///
/// # Safety
/// Until then the arguments must live, and the calling thread, whose variables the child has, must do nothing but wait.
unsafe fn start(
    stack: &mut [MaybeUninit<u8>],
    work: &mut &mut dyn FnMut(),
    flags: c_int,
    shares: &AtomicU32,
) -> Result<ThreadId, Errno> {
    extern "C" fn run(work: *mut c_void) -> c_int {
        // SAFETY: the argument is the address of `work`, whose owner waits meanwhile.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        0
    }
    let (top, none) = (stack.as_mut_ptr_range().end as usize & !15, core::ptr::null_mut::<c_void>());
    let (flags, work) = (flags | libc::CLONE_VM | libc::CLONE_CHILD_CLEARTID, core::ptr::from_mut(work));
    // SAFETY: the child has the stack to itself, and the caller vouches for the rest.
    let id = unsafe { libc::clone(run, top as _, flags, work.cast(), none, none, shares.as_ptr()) };
    if id < 0 { Err(Errno::current()) } else { Ok(ThreadId(id as u32)) }
}

/// Runs `work` in a child that shares this process's memory, and returns once that has ended or called `exec`. The
/// calling thread cannot be stopped meanwhile, so the work must be short.
pub fn borrow(stack: &mut [MaybeUninit<u8>], mut work: &mut dyn FnMut()) -> Result<ThreadId, Errno> {
    let errno = Errno::current();
    // SAFETY: with this flag, the kernel does the waiting.
    let outcome = unsafe { start(stack, &mut work, libc::CLONE_VFORK, &AtomicU32::new(1)) };
    errno.set();
    outcome
}

/// Like [`borrow`], for long work that never calls `exec`. The calling thread can be stopped, and the child then goes
/// on, so it must stay out of the heap and take no lock.
fn run_beside(stack: &mut [MaybeUninit<u8>], mut work: &mut dyn FnMut()) {
    let (errno, shares) = (Errno::current(), AtomicU32::new(1));
    // SAFETY: this waits until the word is cleared, even if a filter refuses to let it reap.
    if let Ok(child) = unsafe { start(stack, &mut work, 0, &shares) } {
        reap(child, true);
        while shares.load(Ordering::Acquire) != 0 {
            sys::sleep(Duration::from_millis(1));
        }
    }
    errno.set();
}

/// Copies the process, with only the calling thread. The copy gets nothing back.
///
/// # Safety
/// The copy may use no lock that another thread could hold.
pub unsafe fn copy() -> Result<Option<ThreadId>, Errno> {
    // SAFETY: with no flag, nothing is shared.
    unsafe { call(libc::SYS_clone, []) }.map(|id| (id != 0).then_some(ThreadId(id as u32)))
}

/// Collects a child's remains, waiting for its end if `waits`. Returns whether it is gone.
pub fn reap(child: ThreadId, waits: bool) -> bool {
    let options = libc::__WALL | if waits { 0 } else { libc::WNOHANG };
    loop {
        // SAFETY: asks for no status.
        match unsafe { call(libc::SYS_wait4, [child.0 as usize, 0, options as usize]) } {
            Err(Errno(libc::EINTR)) => {}
            outcome => return outcome != Ok(0),
        }
    }
}

pub fn exit(status: u8) -> ! {
    loop {
        // SAFETY: ends the process.
        let _ = unsafe { call(libc::SYS_exit_group, [status.into()]) };
    }
}

pub fn close(descriptor: i32) {
    // SAFETY: callers pass descriptors of their own.
    let _ = unsafe { call(libc::SYS_close, [descriptor as usize]) };
}

/// Closes every descriptor but those in `kept`, which is in order. Only for a child.
pub fn close_all_but(kept: &[i32]) {
    const MOST_WITHOUT_RANGES: usize = 1 << 16;
    let mut first = 0;
    for end in kept.iter().map(|&kept| kept as usize).chain([i32::MAX as usize]) {
        // SAFETY: the descriptors are this child's copies.
        if first < end && unsafe { call(libc::SYS_close_range, [first, end - 1]) }.is_err() {
            (first..end.min(MOST_WITHOUT_RANGES)).for_each(|descriptor| close(descriptor as i32));
        }
        first = end + 1;
    }
}

/// A connected stream socket.
pub struct Socket(i32);

impl Socket {
    const KIND: usize = (libc::SOCK_STREAM | libc::SOCK_CLOEXEC) as usize;

    /// Connects to a name in the abstract namespace.
    pub fn connect(name: &[u8]) -> Result<Socket, Errno> {
        const NAME_AT: usize = 3;
        let mut room = [0; size_of::<libc::sockaddr_un>()];
        let address = room.get_mut(..NAME_AT + name.len()).ok_or(Errno::INVALID)?;
        address[..2].copy_from_slice(&(libc::AF_UNIX as u16).to_ne_bytes());
        address[NAME_AT..].copy_from_slice(name);
        // SAFETY: the address is a `sockaddr_un` of this length.
        unsafe {
            let socket = Socket(call(libc::SYS_socket, [libc::AF_UNIX as usize, Socket::KIND])? as i32);
            call(libc::SYS_connect, [socket.0 as usize, address.as_ptr() as usize, address.len()]).map(|_| socket)
        }
    }

    fn pair() -> Result<[Socket; 2], Errno> {
        let mut ends = [0; 2];
        // SAFETY: `ends` is writable.
        unsafe { call(libc::SYS_socketpair, [libc::AF_UNIX as usize, Socket::KIND, 0, ends.as_mut_ptr() as usize]) }?;
        Ok(ends.map(Socket))
    }

    /// Sends all of `question`, and reads into `answer` until that is full or the other end closes. Returns how much came.
    pub fn ask(&self, mut question: &[u8], answer: &mut [u8]) -> usize {
        let (descriptor, flags, mut len) = (self.0 as usize, libc::MSG_NOSIGNAL as usize, 0);
        while len < answer.len() {
            // SAFETY: each buffer is valid for its length.
            let outcome = unsafe {
                if question.is_empty() {
                    call(libc::SYS_read, [descriptor, answer[len..].as_mut_ptr() as usize, answer.len() - len])
                } else {
                    call(libc::SYS_sendto, [descriptor, question.as_ptr() as usize, question.len(), flags])
                }
            };
            match outcome {
                Err(Errno(libc::EINTR)) => {}
                Ok(0) | Err(_) => break,
                Ok(count) if question.is_empty() => len += count,
                Ok(count) => question = &question[count..],
            }
        }
        len
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        close(self.0);
    }
}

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
        let pointers = |list: &[&CStr]| own::try_collect(list.iter().map(|text| text.as_ptr() as usize).chain([0]));
        let (arguments, environment) = (pointers(&self.arguments)?, pointers(self.environment)?);
        let (mut stacks, mut len) = (Vec::<u8>::new(), 0);
        stacks.try_reserve_exact(2 * STACK_SIZE).ok()?;
        let (outer, inner) = stacks.spare_capacity_mut().split_at_mut(STACK_SIZE);
        let _blocked = super::signal::Blocked::program_signals();
        local().is_waiting_away.set(true);
        run_beside(outer, &mut || {
            // SAFETY: the descriptors are this child's copies.
            let copy_to = |from: i32, to: usize| _ = unsafe { call(libc::SYS_dup3, [from as usize, to]) };
            copy_to(self.standard_error, 2);
            // Filling the first three numbers keeps the sockets off them.
            [0, 1].into_iter().for_each(|standard| copy_to_if_closed(2, standard));
            close_all_but(&[0, 1, 2]);
            let Ok([ours, theirs]) = Socket::pair() else { return };
            let started = borrow(inner, &mut || {
                copy_to(theirs.0, 0);
                let lists = [arguments[0], arguments.as_ptr() as usize, environment.as_ptr() as usize];
                // SAFETY: both lists are of strings, and end in null.
                let _ = unsafe { call(libc::SYS_execve, lists) };
            });
            drop(theirs);
            len = ours.ask(question, answer);
            drop(ours);
            let _ = started.map(|helper| reap(helper, true));
        });
        local().is_waiting_away.set(false);
        Some(len)
    }
}

fn copy_to_if_closed(from: usize, to: usize) {
    // SAFETY: only a number that is not in use is filled.
    unsafe {
        if call(libc::SYS_fcntl, [to, libc::F_GETFD as usize]).is_err() {
            let _ = call(libc::SYS_dup3, [from, to]);
        }
    }
}
