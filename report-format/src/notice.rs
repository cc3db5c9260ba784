//! What a process tells `hunkgc run` so that, if no findings come from it, the command can say who it was and why.
//!
//! A notice takes a connection of its own, as findings do, and gets no answer. It may be sent from a signal handler or
//! after `vfork`, so making one allocates nothing. Without `--children`, only the last two events are sent.

const MAGIC: &[u8; 8] = b"hunkgc\0N";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The sender is the new child of a `fork`.
    Forked,
    /// The sender runs the program with the library: that has been loaded, or an `exec` has failed.
    Running,
    /// The sender is about to replace its program with this one.
    Executing,
    /// The sender has started the program in a new process, which may have sent its own notices by now.
    Spawned,
    /// The sender is not going to be checked, or may not be.
    Skipped,
    /// The check at `exit` could not be made, which fails the run.
    Failed,
}

/// Why a process has no check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The environment of the new program lacks a variable that `hunkgc run` has set.
    Environment,
    OwnMalloc,
    /// It called `_exit`, and was made by a call that runs no fork handlers.
    Vfork,
    /// A signal handler that had interrupted the allocator ended it.
    InAllocator,
    /// It may have a filter that kills it for a system call of ours.
    Sandbox,
    TurnedOff,
    /// The check could not be made, and the library has said why.
    Failed,
}

const EVENTS: [Event; 6] =
    [Event::Forked, Event::Running, Event::Executing, Event::Spawned, Event::Skipped, Event::Failed];
const OBSTACLES: [Obstacle; 7] = {
    use Obstacle::*;
    [Environment, OwnMalloc, Vfork, InAllocator, Sandbox, TurnedOff, Failed]
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notice<'a> {
    pub event: Event,
    pub obstacle: Option<Obstacle>,
    /// The process that it is about, as the sender numbers it, or 0 if that is not known.
    pub pid: u32,
    /// A path, a name to be found on the `PATH`, or `argv[0]`.
    pub program: &'a [u8],
    /// The working directory, where `program` is a path relative to it.
    pub directory: &'a [u8],
}

impl<'a> Notice<'a> {
    /// Every notice has this size. Texts that do not fit are cut short.
    pub const SIZE: usize = 512;

    /// Whether a message that begins with these [`HEADER_SIZE`](crate::HEADER_SIZE) bytes is a notice.
    pub fn starts(header: &[u8]) -> bool {
        header.starts_with(MAGIC)
    }

    pub fn encode(&self) -> [u8; Notice::SIZE] {
        let kind = [self.event as u8, self.obstacle.map_or(u8::MAX, |obstacle| obstacle as u8)];
        let parts = [MAGIC, &kind[..], &self.pid.to_le_bytes(), self.program, b"\0", self.directory];
        let mut bytes = [0; Notice::SIZE];
        bytes.iter_mut().zip(parts.into_iter().flatten()).for_each(|(to, from)| *to = *from);
        bytes
    }

    pub fn decode(bytes: &'a [u8; Notice::SIZE]) -> Option<Self> {
        let (&[event, obstacle, pid @ ..], texts) = bytes.strip_prefix(MAGIC)?.split_first_chunk::<6>()?;
        let mut texts = texts.split(|&byte| byte == 0);
        Some(Self {
            event: *EVENTS.get(usize::from(event))?,
            obstacle: OBSTACLES.get(usize::from(obstacle)).copied(),
            pid: u32::from_le_bytes(pid),
            program: texts.next()?,
            directory: texts.next().unwrap_or_default(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_comes_back_as_it_was_or_with_its_texts_cut_short() {
        for (event, obstacle) in EVENTS.into_iter().cycle().zip(OBSTACLES.map(Some).into_iter().chain([None])) {
            let notice = Notice { event, obstacle, pid: 4711, program: b"./test", directory: b"/work" };
            assert_eq!(Notice::decode(&notice.encode()), Some(notice));
            let long = Notice { program: &[b'x'; 600], ..notice };
            let cut = Notice { program: &long.program[..498], directory: b"", ..notice };
            assert_eq!(Notice::decode(&long.encode()), Some(cut));
        }
    }
}
