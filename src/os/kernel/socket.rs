//! Unix sockets, for asking another process one question.

use super::{call, file};
use crate::base::errno::Errno;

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

    pub fn descriptor(&self) -> i32 {
        self.0
    }

    pub fn pair() -> Result<[Socket; 2], Errno> {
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
        file::close(self.0);
    }
}
