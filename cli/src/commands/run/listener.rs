//! The ways by which processes reach `hunkgc run`. `hunkgc_report_format::delivery` says when each is needed.

use anyhow::{Context, Result};
use hunkgc_report_format::delivery::{HIGH_DESCRIPTORS, Relay};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, Shutdown, recvmsg, shutdown};
use std::ffi::CString;
use std::fs::{self, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

/// With the socket's own name, a directory of this length still fits in an address.
const LONGEST_DIRECTORY: usize = 80;

pub struct Listener {
    /// The name in the abstract namespace, and the path of the file.
    pub name: String,
    /// In the order in which the library tries them.
    ways: Vec<Way>,
    has_file: bool,
}

enum Way {
    Socket(UnixListener),
    Relay(UnixStream),
}

/// The end of the relay that the program inherits.
pub struct Bequest(OwnedFd);

impl Listener {
    pub fn new() -> Result<(Self, Bequest)> {
        Self::open().context("cannot make a socket for the program's findings")
    }

    fn open() -> io::Result<(Self, Bequest)> {
        let directory = std::env::temp_dir().into_os_string().into_string().ok();
        let directory =
            directory.filter(|it| it.starts_with('/') && it.len() <= LONGEST_DIRECTORY && !it.contains(':'));
        let unique = RandomState::new().hash_one(std::process::id());
        let name = format!("{}/hunkgc-{unique:016x}", directory.as_deref().unwrap_or("/tmp"));

        let without_file = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        let (ours, theirs) = UnixStream::pair()?;
        let high = HIGH_DESCRIPTORS.into_iter().find_map(|from| fcntl_dupfd_cloexec(&theirs, from).ok());
        let bequest = Bequest(high.unwrap_or(theirs.into()));
        fcntl_setfd(&bequest.0, FdFlags::empty())?;
        crate::memory::remove_on_giving_up(CString::new(name.as_str())?);
        // The other ways serve nearly every process, so a read-only file system is no reason to stop.
        let file = UnixListener::bind(&name).ok();
        let has_file = file.is_some();
        let ways = [Way::Socket(without_file), Way::Relay(ours)].into_iter().chain(file.map(Way::Socket)).collect();
        let listener = Self { name, ways, has_file };
        if has_file {
            // A child may change its user. The server asks the kernel who each peer is.
            fs::set_permissions(&listener.name, Permissions::from_mode(0o666))?;
        }
        Ok((listener, bequest))
    }

    /// Gives each connection, until the listener has been closed and none is left. A process only ever moves on to a
    /// later way, so serving earlier ways first keeps its messages in order.
    pub fn incoming(&self) -> impl Iterator<Item = UnixStream> {
        let mut open = Vec::from_iter(&self.ways);
        std::iter::from_fn(move || {
            while !open.is_empty() {
                let mut waited = Vec::from_iter(open.iter().map(|&way| PollFd::new(way, PollFlags::IN)));
                poll(&mut waited, None).or_else(|error| if error == Errno::INTR { Ok(0) } else { Err(error) }).ok()?;
                let Some(ready) = waited.iter().position(|way| !way.revents().is_empty()) else { continue };
                match open[ready].accept() {
                    Ok(None) => {}
                    Ok(connection) => return connection,
                    Err(_) => _ = open.remove(ready),
                }
            }
            None
        })
    }

    /// Refuses new connections. Those that were made can still be served.
    pub fn close(&self) {
        self.ways.iter().for_each(|way| _ = shutdown(way, Shutdown::Both));
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.has_file {
            let _ = fs::remove_file(&self.name);
        }
    }
}

impl Way {
    /// Gives nothing for a byte that a program has written to the relay by mistake, and fails once the way is closed.
    fn accept(&self) -> io::Result<Option<UnixStream>> {
        let relay = match self {
            Self::Socket(listener) => return Ok(Some(listener.accept()?.0)),
            Self::Relay(relay) => relay,
        };
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut room);
        if recvmsg(relay, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next().map(UnixStream::from),
            _ => None,
        }))
    }
}

impl AsFd for Way {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Socket(listener) => listener.as_fd(),
            Self::Relay(relay) => relay.as_fd(),
        }
    }
}

impl Bequest {
    pub fn describe(&self) -> io::Result<Relay> {
        let status = rustix::fs::fstat(&self.0)?;
        Ok(Relay { descriptor: self.0.as_raw_fd(), identity: (status.st_dev, status.st_ino) })
    }
}
