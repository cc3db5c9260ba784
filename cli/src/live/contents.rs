//! Pages of the process, held in the command's memory on their way to a snapshot.
//!
//! The process stands still while they are read. So the buffers are made resident beforehand, and all processors copy.

use super::maps::Span;
use super::memory::{MOST_SPANS, Memory, Pages, length};
use super::tracee::Tracee;
use memmap2::{Advice, MmapMut};
use std::io::Result;
use std::sync::Mutex;

/// No system page is smaller.
const LEAST_PAGE: usize = 4096;
/// One system call can move this much, even if no two pages are neighbours.
const BATCH: usize = MOST_SPANS * LEAST_PAGE;
/// More than this many threads only compete for the memory bus.
const MOST_THREADS: usize = 8;

/// Resident buffers that hold nothing yet.
#[derive(Default)]
pub struct Buffers(Mutex<Vec<MmapMut>>);

pub struct Contents {
    batches: Vec<(Vec<Pages>, MmapMut)>,
    pub unreadable: Vec<Span>,
}

impl Buffers {
    /// Makes sure that there is room for `bytes`.
    pub fn prepare(&mut self, bytes: u64) -> Result<()> {
        let ready = self.0.get_mut().expect("no thread has panicked");
        let missing = (bytes as usize).div_ceil(BATCH).saturating_sub(ready.len());
        ready.extend(in_parallel(vec![(); missing], |()| {
            let mut buffer = new_buffer()?;
            buffer.iter_mut().step_by(LEAST_PAGE).for_each(|byte| *byte = 1);
            Ok(buffer)
        })?);
        Ok(())
    }

    pub fn size(&self) -> u64 {
        (self.0.lock().expect("no thread has panicked").len() * BATCH) as u64
    }

    fn take(&self) -> Result<MmapMut> {
        let ready = self.0.lock().expect("no thread has panicked").pop();
        ready.map_or_else(new_buffer, Ok)
    }
}

fn new_buffer() -> Result<MmapMut> {
    let buffer = MmapMut::map_anon(BATCH)?;
    // Huge pages only save time.
    let _ = buffer.advise(Advice::HugePage);
    Ok(buffer)
}

impl Contents {
    pub fn read(memory: &Memory, pages: Vec<Pages>, buffers: &Buffers) -> Result<Self> {
        let read = in_parallel(batches(pages), |batch| {
            let mut buffer = buffers.take()?;
            let unreadable = memory.gather(&batch, &mut buffer)?;
            Ok(((batch, buffer), unreadable))
        })?;
        let (batches, unreadable): (_, Vec<_>) = read.into_iter().unzip();
        Ok(Self { batches, unreadable: unreadable.concat() })
    }

    /// Each buffer goes as soon as it is written, so that the pages take their room only once.
    pub fn write(self, snapshot: &Tracee) -> anyhow::Result<()> {
        if snapshot.is_writable() {
            let memory = snapshot.memory();
            return Ok(in_parallel(self.batches, |(batch, buffer)| memory.scatter(&batch, &buffer)).map(drop)?);
        }
        for (batch, buffer) in self.batches {
            let mut rest = &buffer[..];
            for Pages { span, .. } in batch {
                let bytes = rest.split_off(..length(&span)).expect("bytes for all pages");
                // gVisor does not tell which pages are untouched, so they are left out only now.
                if bytes.iter().any(|&byte| byte != 0) {
                    snapshot.write(span.start, bytes)?;
                }
            }
        }
        Ok(())
    }
}

/// Cuts `all` into batches that each fill a buffer.
fn batches(all: Vec<Pages>) -> Vec<Vec<Pages>> {
    let (mut batches, mut room) = (Vec::<Vec<Pages>>::new(), 0);
    for Pages { mut span, are_resident } in all {
        while !span.is_empty() {
            if room == 0 {
                batches.push(Vec::new());
                room = BATCH;
            }
            let size = length(&span).min(room);
            let part = Pages { span: span.start..span.start + size as u64, are_resident };
            batches.last_mut().expect("a batch with room").push(part);
            (span.start, room) = (span.start + size as u64, room - size);
        }
    }
    batches
}

/// The results of `work` for all `items`, in any order. The calling thread does it all if no other can be started.
fn in_parallel<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(items.len());
    let items = Mutex::new(items.into_iter());
    let next = || items.lock().expect("no thread has panicked").next();
    let share = || std::iter::from_fn(next).map(&work).collect::<Result<Vec<R>>>();
    std::thread::scope(|scope| {
        let helpers: Vec<_> =
            (1..threads).flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, share)).collect();
        let mut results = share()?;
        for helper in helpers {
            results.extend(helper.join().expect("no thread has panicked")?);
        }
        Ok(results)
    })
}
