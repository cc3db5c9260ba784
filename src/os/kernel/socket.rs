//! Unix sockets, for asking another process one question.

use super::{call, file, uninterrupted};
use crate::base::errno::Errno;

const NO_SIGNAL: usize = libc::MSG_NOSIGNAL as usize;

/// A connected stream socket.
pub struct Socket(i32);

impl Socket {
    const KIND: usize = (libc::SOCK_STREAM | libc::SOCK_CLOEXEC) as usize;

    /// Connects to a name in the abstract namespace.
    pub fn connect_to_name(name: &[u8]) -> Result<Socket, Errno> {
        Socket::connect(b"\0", name)
    }

    pub fn connect_to_file(path: &[u8]) -> Result<Socket, Errno> {
        Socket::connect(path, b"\0")
    }

    /// Connects to the address whose `sun_path` has these two parts.
    fn connect(first: &[u8], second: &[u8]) -> Result<Socket, Errno> {
        let (family, mut room) = ((libc::AF_UNIX as u16).to_ne_bytes(), [0; size_of::<libc::sockaddr_un>()]);
        let address = room.get_mut(..family.len() + first.len() + second.len()).ok_or(Errno::INVALID)?;
        address.iter_mut().zip(family.iter().chain(first).chain(second)).for_each(|(to, from)| *to = *from);
        // SAFETY: the address is a `sockaddr_un` of this length.
        unsafe {
            let socket = Socket(call(libc::SYS_socket, [libc::AF_UNIX as usize, Socket::KIND])? as i32);
            uninterrupted(|| call(libc::SYS_connect, [socket.0 as usize, address.as_ptr() as usize, address.len()]))
                .map(|_| socket)
        }
    }

    /// Connects to whoever reads the socket `relay`, by sending it one end of a new pair.
    pub fn connect_through(relay: i32) -> Result<Socket, Errno> {
        #[repr(C)]
        struct Rights {
            size: usize,
            level_and_type: [i32; 2],
            descriptor: i32,
        }
        let [ours, theirs] = Socket::pair()?;
        let size = size_of::<libc::cmsghdr>() + size_of::<i32>();
        let mut rights = Rights { size, level_and_type: [libc::SOL_SOCKET, libc::SCM_RIGHTS], descriptor: theirs.0 };
        let mut byte = libc::iovec { iov_base: c"".as_ptr() as _, iov_len: 1 };
        // SAFETY: zero bytes are a valid message. The kernel only reads the buffers, which outlive the call.
        unsafe {
            let mut message: libc::msghdr = core::mem::zeroed();
            (message.msg_iov, message.msg_iovlen) = (&raw mut byte, 1);
            (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), size_of::<Rights>() as _);
            uninterrupted(|| call(libc::SYS_sendmsg, [relay as usize, &raw const message as usize, NO_SIGNAL]))?;
        }
        Ok(ours)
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

    /// Sends all of `bytes`, and returns whether that worked.
    pub fn send(&self, mut bytes: &[u8]) -> bool {
        while !bytes.is_empty() {
            let arguments = [self.0 as usize, bytes.as_ptr() as usize, bytes.len(), NO_SIGNAL];
            // SAFETY: the buffer is valid for its length.
            let Ok(count) = uninterrupted(|| unsafe { call(libc::SYS_sendto, arguments) }) else { return false };
            bytes = &bytes[count..];
        }
        true
    }

    /// Sends all of `question`, and reads into `answer` until that is full or the other end closes. Returns how much came.
    pub fn ask(&self, question: &[u8], answer: &mut [u8]) -> usize {
        let (is_sent, mut len) = (self.send(question), 0);
        while is_sent && len < answer.len() {
            let arguments = [self.0 as usize, answer[len..].as_mut_ptr() as usize, answer.len() - len];
            // SAFETY: the buffer is valid for its length.
            let Ok(count @ 1..) = uninterrupted(|| unsafe { call(libc::SYS_read, arguments) }) else { break };
            len += count;
        }
        len
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        file::close(self.0);
    }
}
