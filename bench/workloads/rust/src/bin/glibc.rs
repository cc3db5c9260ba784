//! The workload on the system's allocator.

fn main() {
    hunkgc_bench_rust::run()
}
