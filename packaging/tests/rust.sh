#!/usr/bin/env bash
# Builds the project in rust/ as a user would, outside the checkout and from a git URL, and runs it.
# With the argument `plain`, it stops after Cargo's usual build.
set -euo pipefail
root=$PWD work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
hunkgc=$root/build/bin/hunkgc
source packaging/tests/expect.sh

with() { HUNKGC_OPTIONS=$1 timeout 120 "${@:2}"; }

# The repository holds the files as they are now. The user's Cargo has a home of its own, less the registry's cache.
mkdir "$work/repository" "$work/cargo"
git ls-files -z --cached --others --exclude-standard | tar --null -T - --ignore-failed-read -c | tar -C "$work/repository" -x
git -C "$work/repository" init -q
git -C "$work/repository" add -A
git -C "$work/repository" -c user.name=test -c user.email=test@example.invalid commit -qm test
home=${CARGO_HOME:-$HOME/.cargo}
ln -s "$home/registry" "$work/cargo"
[[ ! -e $home/config.toml ]] || ln -s "$home/config.toml" "$work/cargo"
export CARGO_HOME=$work/cargo CC=false CXX=false MAKE=false
unset CARGO_TARGET_DIR

cp -r packaging/tests/rust "$work/user"
cd "$work/user"
sed "s|@URL@|file://$work/repository|" Cargo.toml.in >Cargo.toml

# check_program PROGRAM: what holds for every build.
check_program() {
  local scene options preload
  for scene in layouts threads forks interface; do
    for options in '' leaks=1 stacks=sample; do expect 0 '' with "$options" "$1" $scene; done
    expect 0 '' with '' "$hunkgc" run -- "$1" $scene
  done
  expect 0 'live' with stats=1 "$1" threads
  expect 0 "unknown option 'stat'" with stat=1 "$1" threads
  expect 134 'double free of' with '' "$1" double_free
  expect 0 'leaked in 20 allocation' with '' "$1" checks
  PATH=${hunkgc%/*}:$PATH expect 0 'make_cycle' with '' "$1" checks
  LD_PRELOAD=$root/build/lib/libhunkgc.so expect 0 'make_cycle' "$1" checks
  PATH=${hunkgc%/*}:$PATH expect 23 'make_cycle' with leaks=1 "$1" leak
  expect 23 'make_cycle' with '' "$hunkgc" run -- "$1" leak
  ! grep -q 'hunkgc::' "$work/out" || fail "a stack shows the allocator's own frames"
  for preload in '' "$root/build/lib/libhunkgc.so"; do
    rm -f heap.*
    PATH=${hunkgc%/*}:$PATH LD_PRELOAD=$preload expect 0 '' "$1" profile
    expect 0 'fill_cache' zcat heap.pb.gz
  done
  check_from_outside "$1"
  check_from_outside env LD_PRELOAD="$root/build/lib/libhunkgc.so" "$1"
}

check_from_outside() {
  coproc SERVICE { HUNKGC_OPTIONS=stacks=all exec "$@" serve; }
  local pid=$SERVICE_PID input=${SERVICE[1]}
  read -r <&"${SERVICE[0]}"
  expect 23 'make_cycle' "$hunkgc" leaks --pid "$pid"
  expect 0 '"live_bytes": ?3[3-9][0-9]{6}[,}]' "$hunkgc" stats --pid "$pid" --format json
  exec {input}>&-
  wait "$pid"
}

expect 0 '' cargo build
check_program target/debug/user
expect 0 '^system$' target/debug/user c_malloc
expect 0 '' target/debug/bystander target/debug/libplugin.so
echo "ok: a plain build"

echo 'use hunkgc::{embed, ffi}; fn main() {}' >src/bin/intruder.rs
expect 101 'unresolved imports `hunkgc::embed`, `hunkgc::ffi`' cargo build --bin intruder
rm src/bin/intruder.rs
echo "ok: the internals are not public"
[[ ${1:-} != plain ]] || exit 0

expect 0 '' cargo build --release --features malloc --bins
check_program target/release/user
expect 0 '^hunkgc$' target/release/user c_malloc
expect 134 'needs hunkgc::Hunkgc' with '' target/release/bystander
echo "ok: an optimised build that serves malloc"

sed -i 's/^hunkgc = {/& default-features = false,/' Cargo.toml
echo '#[global_allocator] static A: hunkgc::Hunkgc = hunkgc::Hunkgc; fn main() {}' >src/bin/lean.rs
expect 0 '' cargo build --bin lean
for options in leaks=1 stacks=all profile=heap; do expect 0 "without its feature 'leaks'" with $options target/debug/lean; done
echo "ok: a build without leak checks says so"

cd "$work/repository"
unset CC CXX MAKE
# Only the crate is built again from its package: all of them would take minutes.
expect 0 '' cargo package --locked --workspace --no-verify
expect 0 '' cargo package --locked --package hunkgc --package hunkgc-report-format
echo "ok: cargo package"
