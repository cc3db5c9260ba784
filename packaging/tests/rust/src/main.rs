//! A user's program. Its argument names what it does.

use std::alloc::{Layout, alloc, alloc_zeroed, dealloc, realloc};
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;
use std::io::ErrorKind;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;

#[global_allocator]
static ALLOCATOR: hunkgc::Hunkgc = hunkgc::Hunkgc;

const MIB: usize = 1 << 20;

fn main() {
    match std::env::args().nth(1).expect("what to do").as_str() {
        "layouts" => layouts(),
        "threads" => amid_work(|| ()),
        "forks" => amid_work(forks),
        "interface" => interface(),
        "checks" => checks(),
        "profile" => profile(),
        "c_malloc" => c_malloc(),
        "leak" => lose_cycles(),
        "double_free" => double_free(),
        "serve" => serve(),
        other => panic!("cannot {other}"),
    }
}

/// Each block is dirtied before it is freed, so a later one is zero only if it was cleared.
fn layouts() {
    let sizes = [1, 7, 16, 24, 100, 1000, 1025, 5000, 40_000, 65_537, 300_000, 3 * MIB];
    for (alignment, size) in (0..=22).flat_map(|shift| sizes.map(|size| (1 << shift, size))) {
        let layout = |size| Layout::from_size_align(size, alignment).unwrap();
        // SAFETY: every block is used within its size, and freed once.
        unsafe {
            let check = |block: *mut u8, size: usize, byte: u8| {
                assert!(!block.is_null() && black_box(block).addr() % alignment == 0, "{size} bytes at {alignment}");
                assert!(
                    std::slice::from_raw_parts(black_box(block), size) == vec![byte; size],
                    "{size} at {alignment}"
                );
            };
            let dirty = alloc(layout(size));
            dirty.write_bytes(0xa5, size);
            check(dirty, size, 0xa5);
            dealloc(dirty, layout(size));
            let zeroed = alloc_zeroed(layout(size));
            check(zeroed, size, 0);
            zeroed.write_bytes(7, size);
            let grown = realloc(zeroed, layout(size), 3 * size + 1);
            check(grown, size, 7);
            let shrunk = realloc(grown, layout(3 * size + 1), size.div_ceil(2));
            check(shrunk, size.div_ceil(2), 7);
            dealloc(shrunk, layout(size.div_ceil(2)));
        }
    }
    assert!(black_box(Vec::<u8>::new()).try_reserve(1 << 60).is_err());
}

/// Runs `work` while short-lived threads build maps, and another checks and frees them.
fn amid_work(work: impl FnOnce()) {
    let (is_done, (sender, receiver)) = (&AtomicBool::new(false), mpsc::sync_channel::<HashMap<String, Vec<usize>>>(4));
    let build = || (0..200).map(|number| (format!("key {number}"), (0..number).collect())).collect();
    thread::scope(|scope| {
        scope.spawn(move || {
            for _ in (0..).take_while(|&round| round < 20 || !is_done.load(Ordering::Relaxed)) {
                sender.send(thread::spawn(build).join().unwrap()).unwrap();
            }
        });
        scope.spawn(move || receiver.iter().for_each(|map| assert!(map == build())));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

fn forks() {
    for _ in 0..20 {
        let mut status = -1;
        // SAFETY: the child only allocates, which the allocator allows.
        unsafe {
            match libc::fork() {
                0 => {
                    libc::_exit(black_box((0..5000).map(|size| vec![1u8; size]).collect::<Vec<_>>()).len() as i32 % 100)
                }
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!(status, 0);
    }
}

fn interface() {
    hunkgc::set_option("decay", "never").unwrap();
    let before = hunkgc::stats();
    let blocks: Vec<_> = (0..32 << 10).map(|_| vec![1u8; 1024]).collect();
    let full = hunkgc::stats();
    assert!((32 * MIB..42 * MIB).contains(&(full.live_bytes - before.live_bytes)), "{full:?}");
    assert_eq!(full.committed_bytes, full.live_bytes + full.idle_bytes + full.free_page_bytes);
    drop(black_box(blocks));
    assert!(hunkgc::stats().free_page_bytes > 16 * MIB, "{:?}", hunkgc::stats());
    assert!(hunkgc::trim());
    assert!(hunkgc::stats().committed_bytes < 4 * MIB, "{:?}", hunkgc::stats());

    for (name, value) in [("decay", "soon"), ("decays", "1s"), ("decay", "1\0s")] {
        assert_eq!(hunkgc::set_option(name, value).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    hunkgc::set_option("background", "1").unwrap();
    hunkgc::set_option("heap_limit", "16M").unwrap();
    assert!(black_box(Vec::<u8>::new()).try_reserve(32 * MIB).is_err());
}

struct Node(RefCell<Option<Rc<Node>>>);

/// Loses 20 blocks, on a thread whose stack then counts for nothing.
fn lose_cycles() {
    #[inline(never)]
    fn make_cycle() {
        let first = Rc::new(Node(RefCell::new(None)));
        *first.0.borrow_mut() = Some(Rc::new(Node(RefCell::new(Some(black_box(first.clone()))))));
    }
    thread::spawn(|| (0..10).for_each(|_| make_cycle())).join().unwrap();
}

fn checks() {
    thread_local!(static NAMES: RefCell<BTreeMap<u32, String>> = RefCell::default());
    hunkgc::set_option("stacks", "all").unwrap();
    NAMES.with_borrow_mut(|names| names.extend((0..100).map(|number| (number, number.to_string()))));
    // SAFETY: each block of C's has room for the pointer.
    let keep_in_c = |size| unsafe {
        let holder = libc::malloc(size).cast::<*mut [u8; 100]>();
        holder.write(Box::into_raw(Box::new([1; 100])));
        holder.expose_provenance()
    };
    let holders = [keep_in_c(8), keep_in_c(MIB), thread::spawn(move || keep_in_c(8)).join().unwrap()];
    thread::spawn(|| hunkgc::ignore_leak(vec![String::from("for good")].leak()).unwrap()).join().unwrap();
    assert_eq!(hunkgc::ignore_leak(&holders).unwrap_err().kind(), ErrorKind::InvalidInput);

    amid_work(|| (0..5).for_each(|_| assert_eq!(hunkgc::check_leaks().unwrap(), 0)));
    lose_cycles();
    assert_eq!(hunkgc::check_leaks().unwrap(), 20);
    black_box(holders);
}

/// Writes the profile of 4,096 blocks of 1,000 bytes to `heap.pb.gz`.
fn profile() {
    #[inline(never)]
    fn fill_cache() -> Vec<Vec<u8>> {
        black_box((0..4096).map(|_| vec![1; 1000]).collect())
    }
    assert_eq!(hunkgc::profile().unwrap_err().kind(), ErrorKind::InvalidInput);
    hunkgc::set_option("profile_rate", "16K").unwrap();
    hunkgc::set_option("profile", "heap.profile").unwrap();
    let _cache = fill_cache();
    amid_work(|| std::fs::write("heap.pb.gz", hunkgc::profile().unwrap()).unwrap());
    assert_eq!(hunkgc::check_leaks().unwrap(), 0);
}

/// Says whose heap a block of the C library's lies in.
fn c_malloc() {
    let (text, before) = (std::ffi::CString::new(vec![b'x'; 8 * MIB]).unwrap(), hunkgc::stats().live_bytes);
    // SAFETY: the text is a string, and its copy is freed once.
    unsafe {
        let copy = black_box(libc::strdup(black_box(text.as_ptr())));
        println!("{}", if hunkgc::stats().live_bytes >= before + 8 * MIB { "hunkgc" } else { "system" });
        libc::free(copy.cast());
    }
}

fn double_free() {
    let layout = Layout::new::<[u64; 6]>();
    // SAFETY: none; this is the fault that must be caught.
    unsafe {
        let block = alloc(layout);
        dealloc(black_box(block), layout);
        dealloc(black_box(block), layout);
    }
}

/// Holds 32 MiB and has lost 20 blocks, until its input ends.
fn serve() {
    let held = vec![1u8; 32 * MIB];
    lose_cycles();
    println!("ready");
    std::io::stdin().lines().for_each(drop);
    black_box(held);
}
