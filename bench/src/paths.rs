//! Where `bench.mk` puts things, relative to the top of the repository.

use std::path::{Path, PathBuf};

use crate::Result;

pub const LIBRARY: &str = "build/lib/libhunkgc.so";
pub const MUSL_LIBRARY: &str = "build/musl/lib/libhunkgc.so";
pub const MUSL_MIMALLOC: &str = "build/bench/musl/libmimalloc.so";
pub const CHART: &str = "build/bench/chart.svg";
pub const MEMORY_CHART: &str = "build/bench/footprint.svg";
pub const RUST_PROGRAMS: &str = "build/bench/rust/release";
pub const INSTRUCTION_COUNTS: &str = "bench/instruction-counts.txt";

/// What a workload was linked with.
#[derive(Clone, Copy, PartialEq)]
pub enum Flavour {
    /// Only the C library: `LD_PRELOAD` chooses its allocator.
    Plain,
    /// The same, with musl as the C library.
    Musl,
    Hunkgc,
    Boehm,
}

/// A compiled workload, such as `malloc/lifo`.
pub fn program(flavour: Flavour, name: &str) -> PathBuf {
    let folder = match flavour {
        Flavour::Plain => "plain",
        Flavour::Musl => "musl",
        Flavour::Hunkgc => "hunkgc",
        Flavour::Boehm => "boehm",
    };
    Path::new("build/bench").join(folder).join(name)
}

/// The original Wren, or a port, as `examples/examples.mk` builds it.
pub fn wren(port: &str) -> PathBuf {
    format!("build/examples/wren-{port}").into()
}

/// One of Wren's own benchmarks.
pub fn wren_benchmark(name: &str) -> String {
    format!("build/bench/wren/{name}.wren")
}

/// A workload's source, such as `malloc/objects.lua`.
pub fn source(name: &str) -> String {
    format!("bench/workloads/{name}")
}

/// A file for this process alone; the caller removes it. The path stays short enough to name a socket.
pub fn scratch(name: &str) -> String {
    format!("build/bench/scratch-{}-{name}", std::process::id())
}

/// Finds a program that Debian's `package` installs. The system's own comes before `PATH`, where a version manager's
/// wrapper script would be measured along with it.
pub fn installed(program: &str, package: &str) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::iter::once("/usr/bin".into()).chain(std::env::split_paths(&path));
    let found = folders.map(|folder: PathBuf| folder.join(program)).find(|file| file.is_file());
    found.ok_or_else(|| format!("{program} is missing: install {package}").into())
}
