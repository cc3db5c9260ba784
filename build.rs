//! Generates `include/hunkgc.h` from the exported functions.

use std::path::Path;

/// In the header's order.
const SOURCES: [&str; 7] = ["blocks", "roots", "finalizers", "heaps", "leaks", "audit", "stats"];

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = root.join("cbindgen.toml");
    println!("cargo::rerun-if-changed={}", config.display());
    let mut builder = cbindgen::Builder::new().with_config(cbindgen::Config::from_file(config).expect("cbindgen.toml"));
    for source in SOURCES.map(|name| root.join(format!("src/ffi/{name}.rs"))) {
        println!("cargo::rerun-if-changed={}", source.display());
        builder = builder.with_src(source);
    }
    // A file that does not parse gets a better message from the compiler.
    match builder.generate() {
        Ok(bindings) => _ = bindings.write_to_file(root.join("include/hunkgc.h")),
        Err(error) => println!("cargo::warning=the header was not generated: {error}"),
    }
}
