//! A plugin with a heap of its own, like an extension of an interpreter.

#[global_allocator]
static ALLOCATOR: hunkgc::Hunkgc = hunkgc::Hunkgc;

#[unsafe(no_mangle)]
extern "C" fn live_bytes_with(size: usize) -> usize {
    let _block = std::hint::black_box(vec![1u8; size]);
    hunkgc::stats().live_bytes
}
