//! A Redis server on a Unix socket, with the harness as its only client.
//!
//! The commands are the same on every run, so a hash of the replies serves as the workload's checksum. Only the
//! server's resources are counted.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::job::{Client, Job};
use crate::{Result, paths};

const BATCHES: u64 = 800;
/// Enough that the socket's cost is small beside the commands'.
const COMMANDS_PER_BATCH: u64 = 500;

pub fn job(server: &Path) -> Job {
    static SOCKETS: AtomicUsize = AtomicUsize::new(0);
    let socket = paths::scratch(&format!("redis-{}", SOCKETS.fetch_add(1, Ordering::Relaxed)));
    let job = Job::new(server).args(["--port", "0", "--save", "", "--unixsocketperm", "700", "--unixsocket", &socket]);
    Job { client: Some(Client { socket, talk }), ..job }
}

fn talk(socket: &str) -> Result<String> {
    let mut stream = connect(socket)?;
    let mut replies = BufReader::new(stream.try_clone()?).lines();
    let mut checksum = DefaultHasher::new();
    for batch in 0..BATCHES {
        let steps = batch * COMMANDS_PER_BATCH..(batch + 1) * COMMANDS_PER_BATCH;
        stream.write_all(steps.clone().map(|step| encode(&command(step))).collect::<String>().as_bytes())?;
        for _ in steps {
            let reply = replies.next().ok_or("the server hung up")??;
            if reply.starts_with('-') {
                return Err(reply.into());
            }
            reply.hash(&mut checksum);
        }
    }
    stream.write_all(encode("SHUTDOWN NOSAVE").as_bytes())?;
    // Closing first could make the server drop the connection before it reads the command.
    replies.next();
    Ok(format!("redis {:016x}", checksum.finish()))
}

fn connect(socket: &str) -> Result<UnixStream> {
    let deadline = Instant::now() + Duration::from_secs(10);
    loop {
        match UnixStream::connect(socket) {
            Ok(stream) => return Ok(stream),
            Err(error) if Instant::now() > deadline => return Err(format!("{socket}: {error}").into()),
            Err(_) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// Every command here has a one-line reply.
fn command(step: u64) -> String {
    let bits = step.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 16;
    let (key, value) = ((bits >> 4) % 60_000, "v".repeat(8 + (bits >> 24) as usize % 200));
    match bits % 10 {
        0..=2 => format!("SET text:{key} {value}"),
        3 => format!("APPEND text:{key} {value}"),
        4 | 5 => format!("HSET record:{} field{} {value}", key % 5000, step % 40),
        6 => format!("RPUSH queue:{} {value}", key % 2000),
        7 => format!("ZADD rank:{} {} member{key}", key % 100, step % 1000),
        8 => format!("SADD tags:{} tag{}", key % 3000, step % 500),
        _ => format!("DEL text:{key} record:{key} queue:{key} tags:{key}"),
    }
}

fn encode(command: &str) -> String {
    let words = command.split(' ').map(|word| format!("${}\r\n{word}\r\n", word.len()));
    format!("*{}\r\n{}", command.split(' ').count(), words.collect::<String>())
}
