#!/usr/bin/env bash
# aarch64.sh [PATTERN]: cross-builds the library, and runs the C suite under qemu-user with two sizes of system page.
# docs/install.md says what it needs. SYSTEM_PAGES=16384 replaces the sizes.
set -euo pipefail
shopt -s nullglob
pattern=${1:-} target=aarch64-unknown-linux-gnu tree=build/aarch64
export CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ QEMU_LD_PREFIX=/usr/aarch64-linux-gnu MAKEFLAGS=''
export TEST_EMULATOR=qemu-aarch64

for tool in $CC $CXX $TEST_EMULATOR; do
  command -v "$tool" >/dev/null || { echo "$tool is missing: install g++-aarch64-linux-gnu and qemu-user" >&2; exit 2; }
done
if [[ ! -d $(rustc --print target-libdir --target $target) ]]; then
  echo "Rust has no $target: rustup target add $target, or see docs/install.md" >&2
  exit 2
fi

# conda-forge has this target up to Rust 1.94, where one hint that the library uses is not yet stable.
unstable=()
if [[ $(rustc -V) == 'rustc 1.94.'* ]]; then
  export RUSTC_BOOTSTRAP=hunkgc
  unstable=('-Zcrate-attr=feature(cold_path)')
fi

# The project's own rules link the library and run the tests, in a tree of links with a build folder of its own.
env -u CC -u CXX cargo rustc --release --locked --lib --features malloc --crate-type staticlib --target $target \
  --target-dir $tree/target -- "${unstable[@]}"
install -D -p -m 644 $tree/target/$target/release/libhunkgc.a $tree/build/lib/libhunkgc.a
ln -sft $tree ../../{Makefile,Cargo.toml,c_tests,cli,include,link,src}
# The emulated library starts this machine's own command to write its reports.
ln -sfT ../../bin $tree/build/bin

sources=$(cd c_tests && printf '%s\n' {malloc,misuse,collector,leaks,linking}/*.{c,cpp} | grep -E -- "$pattern" |
  sed 's/\.[^.]*$//' | grep -vxFf ../packaging/tests/aarch64-skipped.txt | paste -sd '|')
export TEST_LAUNCHER=$PWD/packaging/tests/emulate MARKERS=2

cd $tree
rm -f build/lib/libhunkgc.so
make -s -o build/lib/libhunkgc.a build/lib/libhunkgc.so
status=0
for page in ${SYSTEM_PAGES:-4096 65536}; do
  echo "aarch64, with system pages of $page bytes:"
  QEMU_PAGESIZE=$page c_tests/run "^($sources)\.c" || status=1
done
exit $status
