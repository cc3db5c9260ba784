//! Child processes that the program cannot notice: they run no fork handler, send no `SIGCHLD`, and `wait` skips them.

use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, Ordering};
use core::time::Duration;

use super::process::ThreadId;
use super::{call, time, uninterrupted};
use crate::base::address::Address;
use crate::base::errno::Errno;
use crate::os::libc::internals::CLONE_CLEARS_ID;

/// A child's work, and a word that is not 0 while the child may use this process's memory.
type Task<'a> = (&'a mut dyn FnMut(), &'a AtomicU32);

/// Starts a child that shares this process's memory and does its work on `stack`. The kernel clears the word once it no
/// longer does, unless the child is killed as it starts.
///
/// # Safety
/// Until then the arguments must live, and the calling thread, whose variables the child has, must do nothing but wait.
unsafe fn start(stack: &mut [MaybeUninit<u8>], task: &mut Task, flags: c_int) -> Result<ThreadId, Errno> {
    extern "C" fn run(task: *mut c_void) -> c_int {
        // SAFETY: the argument is the address of a task, whose owner waits meanwhile.
        let (work, shares) = unsafe { &mut *task.cast::<Task>() };
        if !CLONE_CLEARS_ID {
            // SAFETY: the word outlives the child's use of this memory.
            let _ = unsafe { call(libc::SYS_set_tid_address, [shares.as_ptr() as usize]) };
        }
        work();
        0
    }
    let (top, none) = (stack.as_mut_ptr_range().end as usize & !15, core::ptr::null_mut::<c_void>());
    let flags = flags | libc::CLONE_VM | if CLONE_CLEARS_ID { libc::CLONE_CHILD_CLEARTID } else { 0 };
    let shares = task.1.as_ptr();
    // SAFETY: the child has the stack to itself, and the caller vouches for the rest.
    let id = unsafe { libc::clone(run, top as _, flags, core::ptr::from_mut(task).cast(), none, none, shares) };
    if id < 0 { Err(Errno::current()) } else { Ok(ThreadId(id as u32)) }
}

/// Runs `work` in a child that shares this process's memory, and returns once that has ended or called `exec`. The
/// calling thread cannot be stopped meanwhile, so the work must be short.
pub fn borrow(stack: &mut [MaybeUninit<u8>], work: &mut dyn FnMut()) -> Result<ThreadId, Errno> {
    let errno = Errno::current();
    // SAFETY: with this flag, the kernel does the waiting.
    let outcome = unsafe { start(stack, &mut (work, &AtomicU32::new(1)), libc::CLONE_VFORK) };
    errno.set();
    outcome
}

/// Like [`borrow`], for long work that never calls `exec`. The calling thread can be stopped, and the child then goes
/// on, so it must stay out of the heap and take no lock.
pub fn run_beside(stack: &mut [MaybeUninit<u8>], work: &mut dyn FnMut()) {
    let (errno, shares) = (Errno::current(), AtomicU32::new(1));
    let mut task: Task = (work, &shares);
    // SAFETY: this waits until the child has ended, by the word if a filter refuses to let it reap.
    if let Ok(child) = unsafe { start(stack, &mut task, 0) }
        && !reap(child)
    {
        while shares.load(Ordering::Acquire) != 0 {
            time::sleep(Duration::from_millis(1));
        }
    }
    errno.set();
}

/// Waits for a child's end, and collects its remains. Returns whether it could.
pub fn reap(child: ThreadId) -> bool {
    // SAFETY: asks for no status.
    let wait = || unsafe { call(libc::SYS_wait4, [child.0 as usize, 0, libc::__WALL as usize]) };
    uninterrupted(wait) == Ok(child.0 as usize)
}

/// Replaces the calling child with the program that the first argument names. Returns only if that fails.
///
/// # Safety
/// Both lists must be of C strings, and end in null.
pub unsafe fn execute(arguments: &[Address], environment: &[Address]) {
    // SAFETY: the caller vouches for the lists.
    let _ = unsafe {
        call(libc::SYS_execve, [arguments[0].get(), arguments.as_ptr() as usize, environment.as_ptr() as usize])
    };
}
