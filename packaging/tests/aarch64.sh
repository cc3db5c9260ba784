#!/usr/bin/env bash
# aarch64.sh [PATTERN]: cross-builds the library, and runs the C suite under qemu-user with two sizes of system page.
# docs/install.md says what it needs. SYSTEM_PAGES=16384 replaces the sizes.
set -euo pipefail
shopt -s nullglob
pattern=${1:-} target=aarch64-unknown-linux-gnu tree=build/aarch64
export CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ QEMU_LD_PREFIX=/usr/aarch64-linux-gnu MAKEFLAGS=''
export TEST_EMULATOR=qemu-aarch64
unset HUNKGC_OPTIONS
ulimit -c 0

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

# The Makefile's own rules link the library and build the tests, in a tree of links with a build folder of its own.
env -u CC -u CXX cargo rustc --release --locked --lib --features malloc --crate-type staticlib --target $target \
  --target-dir $tree/target -- "${unstable[@]}"
install -D -p -m 644 $tree/target/$target/release/libhunkgc.a $tree/build/lib/libhunkgc.a
ln -sft $tree ../../{Makefile,Cargo.toml,c_tests,include,link,src}
skipped=$(sed '/^#/d' packaging/tests/aarch64-skipped.txt)
cd $tree
rm -f build/lib/libhunkgc.so
make -s -o build/lib/libhunkgc.a build/lib/libhunkgc.so
export HUNKGC_LIBRARY=$PWD/build/lib/libhunkgc.so

names=() programs=() passed=0 failed=0 left_out=0
for source in c_tests/{malloc,misuse,collector,linking}/*.{c,cpp}; do
  name=${source#c_tests/} name=${name%.*}
  [[ $name =~ $pattern ]] || continue
  if grep -qx "$name" <<<"$skipped"; then left_out=$((left_out + 1)) && continue; fi
  names+=("$name") programs+=("build/tests/$name")
  if grep -q '^// plugin: ' "$source"; then programs+=("build/tests/$name.so"); fi
done
make -s -j"$(nproc)" -f c_tests/tests.mk "${programs[@]}"

field() { sed -n "s|^// $1: ||p" c_tests/"$name".c*; }

for page in ${SYSTEM_PAGES:-4096 65536}; do
  for name in "${names[@]}"; do
    settings=(QEMU_PAGESIZE="$page" HUNKGC_OPTIONS="markers=2:$(field options)") status=0 wanted=0 plugin=()
    settings+=(TEST_SKIPPED=" $(sed -n "s|^$name ||p" <<<"$skipped" | xargs) ")
    # LD_PRELOAD itself would reach the emulator.
    [[ $name != malloc/* && $name != misuse/* ]] || settings+=(QEMU_SET_ENV=LD_PRELOAD="$HUNKGC_LIBRARY")
    [[ $(field expect) != abort* ]] || wanted=134
    [[ -z $(field plugin) ]] || plugin=("build/tests/$name.so")
    { env "${settings[@]}" timeout -k 2 120 $TEST_EMULATOR "build/tests/$name" "${plugin[@]}" </dev/null >log 2>&1; } \
      2>/dev/null || status=$?
    if ((status == wanted)); then
      passed=$((passed + 1))
    else
      failed=$((failed + 1))
      echo "FAILED $name (pages of $page): status $status"
      tail -n 12 log | sed 's/^/    /'
    fi
  done
done
echo "aarch64: $passed passed, $failed failed, $left_out tests left out"
((passed > 0 && failed == 0))
