//! The suites. To add one, write its file, list it here, and say in `bench.mk` which programs it needs.

mod collector;
mod embedding;
mod finalizers;
mod footprint;
mod heaps;
mod leaks;
mod libgc;
mod malloc;
mod musl;
mod pauses;
mod profile;
mod rust;
mod scaling;
mod stacks;
mod startup;
mod untuned;
mod wren;

use crate::Result;
use crate::bench::Bench;

pub struct Suite {
    pub name: &'static str,
    pub summary: &'static str,
    pub run: fn(&mut Bench) -> Result<()>,
}

pub const SUITES: &[Suite] = &[
    Suite {
        name: "malloc",
        summary: "Twelve C workloads and four interpreters, beside five allocators",
        run: malloc::run,
    },
    Suite {
        name: "musl",
        summary: "The C workloads of malloc on musl, beside mimalloc and musl's own",
        run: musl::run,
    },
    Suite { name: "untuned", summary: "C++ containers, gcc, Redis and Perl, beside mimalloc", run: untuned::run },
    Suite { name: "embedding", summary: "Lua in a private heap, beside Lua on mimalloc", run: embedding::run },
    Suite { name: "rust", summary: "A threaded Rust program on the crate, beside two others", run: rust::run },
    Suite { name: "wren", summary: "Two ports of Wren to the collector, beside the original", run: wren::run },
    Suite { name: "startup", summary: "Starting a program that does nothing", run: startup::run },
    Suite { name: "leaks", summary: "Leak checking, beside LeakSanitizer, heaptrack and valgrind", run: leaks::run },
    Suite { name: "profile", summary: "A heap profile, beside jemalloc's and heaptrack", run: profile::run },
    Suite { name: "collector", summary: "Time, memory and pauses, beside Boehm", run: collector::run },
    Suite { name: "pauses", summary: "Stalls in heaps of up to 1 GiB, with pause=2ms, beside Boehm", run: pauses::run },
    Suite { name: "finalizers", summary: "Finalizers and weak references, beside Boehm", run: finalizers::run },
    Suite { name: "stacks", summary: "Collecting beside deep stacks and coroutines", run: stacks::run },
    Suite {
        name: "libgc",
        summary: "Five stock programs and Crystal's fibers, on Boehm and on hunkgc",
        run: libgc::run,
    },
    Suite { name: "heaps", summary: "Packs, roads, private heaps, audits and ephemerons", run: heaps::run },
    Suite { name: "scaling", summary: "Ten times the heap; 2, 16 and 200 threads", run: scaling::run },
    Suite { name: "footprint", summary: "Resident memory of services and commands, beside glibc", run: footprint::run },
];
