#!/usr/bin/env bash
# aarch64.sh [PATTERN]: cross-builds the library, and runs the C suite under qemu-user. With PAGE_KIB set to 4, 16 or 64,
# each test runs instead on a real kernel with such pages, under qemu-system. docs/install.md says what both need.
set -euo pipefail
pattern=${1:-} target=aarch64-unknown-linux-gnu tree=build/aarch64 here=$PWD/packaging/tests
cross=aarch64-linux-gnu
export MAKEFLAGS='' MARKERS=${MARKERS:-2} TEST_SLOWNESS=${TEST_SLOWNESS:-5} CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$cross-gcc

need() { command -v "$1" >/dev/null || { echo "$1 is missing: install $2" >&2; exit 2; }; }
cross_cargo() { cargo rustc "${ignored[@]}" --release --locked --target $target --target-dir $tree/target "$@"; }
built=$tree/target/$target/release

use_qemu_user() {
  need qemu-aarch64 qemu-user
  export TEST_LAUNCHER=$here/emulate TEST_EMULATOR=qemu-aarch64 QEMU_LD_PREFIX=/usr/$cross
}

use_kernel() {
  need qemu-system-aarch64 qemu-system-arm
  need cpio cpio
  export TEST_LAUNCHER=$here/kernel/boot TEST_KERNEL=$PWD/$tree/linux-${PAGE_KIB}k TEST_ROOT=$PWD/$tree/root
  [[ $TEST_KERNEL -nt $here/kernel/options ]] || "$here/kernel/build" "$PAGE_KIB" "$TEST_KERNEL"
  cross_cargo --package hunkgc-cli --bin hunkgc
  install -D -s --strip-program=$cross-strip $built/hunkgc $tree/build/bin/hunkgc
  install -d "$TEST_ROOT"/{dev,lib,proc}
  install -d -m 1777 "$TEST_ROOT/tmp"
  cp /usr/$cross/lib/{ld-linux-aarch64.so.1,lib{c,m,stdc++}.so.6,libgcc_s.so.1,libasan.so.8} "$TEST_ROOT/lib"
  $cross-gcc -O2 -Wall -Wextra -Werror -o "$TEST_ROOT/init" "$here/kernel/init.c"
}

need $cross-g++ g++-$cross
if [[ ! -d $(rustc --print target-libdir --target $target) ]]; then
  echo "Rust has no $target: rustup target add $target, or see docs/install.md" >&2
  exit 2
fi

# conda-forge has this target up to Rust 1.94, where one hint that the library uses is not yet stable.
unstable=() ignored=()
if [[ $(rustc -V) == 'rustc 1.94.'* ]]; then
  export RUSTC_BOOTSTRAP=hunkgc
  unstable=('-Zcrate-attr=feature(cold_path)') ignored=(--ignore-rust-version)
fi
cross_cargo --lib --features c-library --crate-type staticlib -- "${unstable[@]}"
install -C -D -m 644 $built/libhunkgc.a $tree/build/link/libhunkgc.a
if [[ -n ${PAGE_KIB:-} ]]; then use_kernel; else use_qemu_user; fi

# The project's own rules link the library and run the tests, in a tree of links with a build folder of its own.
ln -sft $tree ../../{Makefile,Cargo.toml,c_tests,cli,include,link,report-format,src}
cd $tree
export CC=$cross-gcc CXX=$cross-g++ AR=$cross-ar OBJCOPY=$cross-objcopy
[[ build/lib/libhunkgc.a -nt build/link/libhunkgc.a ]] || rm -rf build/lib
make -s -o build/link/libhunkgc.a build/lib/libhunkgc.{so,a}
# The scripts among the tests are left out, since they run programs themselves.
names=$(cd c_tests && printf '%s\n' */*.c */*.cpp | grep -E -- "$pattern" | paste -sd '|')
exec c_tests/run "^($names)$"
