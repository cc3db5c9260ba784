//! A program's resident size over time, read from outside so that the program does nothing for it, even when idle.

use std::fs;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Point {
    pub seconds: f64,
    pub mib: f64,
}

/// Whose memory is followed.
#[derive(Clone, Copy)]
pub enum Followed {
    Program,
    /// The program only drives the one that it starts.
    ItsChild,
}

/// Samples the process `pid`, or its child, for as long as `wait` runs.
pub fn record<T>(pid: u32, followed: Followed, wait: impl FnOnce() -> T) -> (T, Vec<Point>) {
    let (running, ended) = mpsc::channel::<()>();
    let sampler = std::thread::spawn(move || {
        let (mut start, mut points) = (None, Vec::new());
        loop {
            if let Some(mib) = resident_mib(pid, followed) {
                points.push(Point { seconds: start.get_or_insert_with(Instant::now).elapsed().as_secs_f64(), mib });
            }
            if ended.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                return points;
            }
        }
    });
    let result = wait();
    drop(running);
    (result, sampler.join().expect("sampling does not panic"))
}

/// Nothing before the process has started or after it has ended.
fn resident_mib(pid: u32, followed: Followed) -> Option<f64> {
    let read = |file: String| fs::read_to_string(file).ok();
    let pid = match followed {
        Followed::Program => pid,
        Followed::ItsChild => read(format!("/proc/{pid}/task/{pid}/children"))?.split(' ').next()?.parse().ok()?,
    };
    let status = read(format!("/proc/{pid}/status"))?;
    let kib: f64 = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024.0)
}
