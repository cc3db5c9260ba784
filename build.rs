//! Generates `hunkgc.h` from the exported functions.
//!
//! It goes to Cargo's output folder. `make` also asks for a copy in `include/`, through `HUNKGC_HEADER`.

#[cfg(not(feature = "c-library"))]
fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}

/// In the header's order.
#[cfg(feature = "c-library")]
const SOURCES: [&str; 8] = ["blocks", "roots", "finalizers", "heaps", "runtimes", "leaks", "audit", "stats"];

#[cfg(feature = "c-library")]
fn main() {
    use std::env::var_os;
    use std::path::{Path, PathBuf};

    let root = PathBuf::from(var_os("CARGO_MANIFEST_DIR").expect("Cargo sets it"));
    let config = root.join("cbindgen.toml");
    println!("cargo::rerun-if-changed={}", config.display());
    println!("cargo::rerun-if-env-changed=HUNKGC_HEADER");
    let mut builder = cbindgen::Builder::new().with_config(cbindgen::Config::from_file(config).expect("cbindgen.toml"));
    for source in SOURCES.map(|name| root.join(format!("src/ffi/{name}.rs"))) {
        println!("cargo::rerun-if-changed={}", source.display());
        builder = builder.with_src(source);
    }
    let bindings = match builder.generate() {
        Ok(bindings) => bindings,
        // A file that does not parse gets a better message from the compiler.
        Err(error) => return println!("cargo::warning=the header was not generated: {error}"),
    };
    bindings.write_to_file(Path::new(&var_os("OUT_DIR").expect("Cargo sets it")).join("hunkgc.h"));
    if let Some(copy) = var_os("HUNKGC_HEADER") {
        bindings.write_to_file(root.join(copy));
    }
}
