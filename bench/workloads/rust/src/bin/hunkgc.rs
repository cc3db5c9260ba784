//! The workload on hunkgc.

#[global_allocator]
static ALLOCATOR: hunkgc::Hunkgc = hunkgc::Hunkgc;

fn main() {
    hunkgc_bench_rust::run()
}
