#!/usr/bin/env bash
# musl.sh ARCHIVE: uses the archive of `make dist-musl` as a user would, and runs the Rust project of rust/ for musl.
set -euo pipefail
root=$PWD work=$(mktemp -d) target=$(uname -m)-unknown-linux-musl
trap 'rm -rf "$work"' EXIT
tar -C "$work" -xzf "$1"
prefix=$(echo "$work"/hunkgc-*-musl)
source packaging/tests/expect.sh

with() { HUNKGC_OPTIONS=$1 PATH=$prefix/bin:$PATH timeout 120 "${@:2}"; }

CC=musl-gcc c_tests/libcs/as_a_user musl "$prefix"
read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --static --cflags --libs hunkgc)
expect 0 '' musl-gcc -g -static packaging/tests/leaky.c "${flags[@]}" -o "$work/leaky"
expect 23 'leaked in 100 allocation' with leaks=1 "$work/leaky" text
expect 0 '' musl-gcc -O2 -static -Ic_tests/support c_tests/malloc/fork_beside_flush.c "${flags[@]}" -o "$work/forks"
expect 0 '' with '' "$work/forks"
echo "ok: the archive"

RUSTFLAGS=$(packaging/musl-rust "$target" build/libcs/rust)
export RUSTFLAGS CARGO_TARGET_DIR=$root/build/libcs/rust/user
cp -r packaging/tests/rust "$work/user"
cd "$work/user"
# A static target has no plugins.
rm src/lib.rs
sed "s|git = \"@URL@\"|path = \"$root\"|; /^\[lib\]/,/^\$/d" Cargo.toml.in >Cargo.toml
program=$CARGO_TARGET_DIR/$target/debug/user
for features in '' malloc; do
  expect 0 '' cargo build --target "$target" --bin user --features "$features"
  for scene in layouts threads forks interface; do
    for options in '' leaks=1 stacks=sample; do expect 0 '' with "$options" "$program" $scene; done
  done
  expect 134 'double free of' with '' "$program" double_free
  expect 0 'leaked in 20 allocation' with '' "$program" checks
  expect 23 'make_cycle' with leaks=1 "$program" leak
  expect 0 '' with '' "$program" profile
  expect 0 'fill_cache' zcat heap.pb.gz
done
expect 0 '^hunkgc$' "$program" c_malloc
echo "ok: the crate"
