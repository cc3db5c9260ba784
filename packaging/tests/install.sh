#!/usr/bin/env bash
# install.sh VERSION TARBALL: installs outside the checkout, by `make install`, from the tarball and from the Debian
# package, and uses each tree.
set -uo pipefail
version=$1 tarball=$2
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
cp -r packaging/tests "$scratch/source"
unset HUNKGC_OPTIONS LD_LIBRARY_PATH
passed=0 failed=0

check() {
  # A subshell whose status is tested would ignore its own `set -e`.
  (set -ex; "$@") >"$scratch/log" 2>&1
  if (($? == 0)); then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
    echo "FAILED $* ${prefix:-}"
    tail -n 20 "$scratch/log"
  fi
}

# The command must exit with 23, and name the line that leaked.
reports_the_leak() {
  local status=0
  "$@" text 2>"$scratch/report" || status=$?
  cat "$scratch/report"
  ((status == 23))
  grep -q 'Direct leak of' "$scratch/report"
  grep -q 'main .*leaky.c:7' "$scratch/report"
}

uses_the_allocator() { [[ $(HUNKGC_OPTIONS=stats=1 "$1" 2>&1) == hunkgc:* ]]; }

installs() {
  (umask 077 && make -s install DESTDIR="$scratch/staged" PREFIX=/opt/hunkgc)
  [[ $(ls "$scratch/staged") == opt && -z $(find "$scratch/staged/opt" ! -type l ! -perm -o=r) ]]
}

unpacks() {
  make -s dist
  mkdir "$scratch/unpacked"
  tar -C "$scratch/unpacked" -xzf "$tarball"
  mv "$scratch/unpacked/$(basename "$tarball" .tar.gz)" "$scratch/moved"
  rmdir "$scratch/unpacked"
  diff -r --no-dereference "$scratch/moved" "$scratch/staged/opt/hunkgc"
}

# The scratch root takes the system's word for which libraries it has, so that dpkg checks the package's needs.
scratch_dpkg() { PATH=$PATH:/usr/sbin:/sbin dpkg --root="$scratch/root" --log="$scratch/dpkg.log" --force-not-root "$@"; }

installs_the_package() {
  (umask 077 && make -s deb)
  local package=build/hunkgc_${version}_$(dpkg --print-architecture).deb status=0
  mkdir -p "$scratch/root/var/lib/dpkg"
  scratch_dpkg --install "$package" 2>"$scratch/refusal" || status=$?
  ((status == 1))
  grep -q 'depends on libc6 (>= 2\.' "$scratch/refusal"
  dpkg-query -W -f 'Package: ${Package}\nStatus: ${Status}\nArchitecture: ${Architecture}\nVersion: ${Version}\n\n' \
    "libc6:$(dpkg --print-architecture)" "libgcc-s1:$(dpkg --print-architecture)" >>"$scratch/root/var/lib/dpkg/status"
  scratch_dpkg --install "$package"
  [[ -z $(scratch_dpkg --verify hunkgc) && -z $(find "$scratch/root/usr" ! -type l ! -perm -o=r) ]]
  LD_PRELOAD=$scratch/root/usr/lib/libhunkgc.so.0 uses_the_allocator /bin/true
  man -M "$scratch/root/usr/share/man" hunkgc | grep -c SYNOPSIS
}

removes_the_package() {
  scratch_dpkg --purge hunkgc
  [[ ! -e $scratch/root/usr ]]
}

builds_with_pkg_config() {
  cd "$(mktemp -d -p "$scratch")"
  export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
  [[ $(pkg-config --modversion hunkgc) == "$version" ]]
  read -ra shared < <(pkg-config --cflags --libs hunkgc)
  read -ra static < <(pkg-config --static --cflags --libs hunkgc)
  cc -g ../source/leaky.c "${shared[@]}" -Wl,-rpath,"$prefix/lib" -o leaky
  "$prefix/bin/hunkgc" run -- ./leaky
  reports_the_leak "$prefix/bin/hunkgc" run -- ./leaky
  reports_the_leak env HUNKGC_OPTIONS=leaks=1 ./leaky
  c++ ../source/only_new.cpp -Wl,--as-needed "${shared[@]}" -Wl,-rpath,"$prefix/lib" -o only_new
  uses_the_allocator ./only_new
  c++ -std=c++17 -fsyntax-only "${shared[0]}" -include hunkgc.hpp ../source/only_new.cpp
  cc -g -static -Wl,--fatal-warnings ../source/leaky.c "${static[@]}" -o static
  "$prefix/bin/hunkgc" run -- ./static
  reports_the_leak "$prefix/bin/hunkgc" run -- ./static
}

builds_with_cmake() {
  cd "$(mktemp -d -p "$scratch")"
  cmake ../source -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_BUILD_TYPE=Debug
  cmake --build .
  ctest --output-on-failure --no-tests=error
  reports_the_leak "$prefix/bin/hunkgc" run -- ./leaky
  for program in only_new_{hunkgc,static,malloc}; do uses_the_allocator "./$program"; done
}

stands_in_for_libgc() {
  cd "$(mktemp -d -p "$scratch")"
  echo 'void *GC_malloc(unsigned long); int main(void) { return !GC_malloc(100); }' >client.c
  cc client.c "$prefix/lib/hunkgc/libgc.so.1" -o client
  "$prefix/bin/hunkgc" run --libgc -- ./client
  [[ $("$prefix/bin/hunkgc" run --libgc -- ldd ./client) == *"$prefix/lib/hunkgc/libgc.so.1"* ]]
}

has_manuals() {
  for page in hunkgc.1 hunkgc-run.1 hunkgc-leaks.1 hunkgc.3; do
    [[ $(man --warnings -M "$prefix/share/man" "$page" 2>&1 >"$scratch/page") == '' ]]
    grep -q SYNOPSIS "$scratch/page"
  done
  grep -q suppressions "$prefix/share/zsh/site-functions/_hunkgc"
  grep -q suppressions "$prefix/share/fish/vendor_completions.d/hunkgc.fish"
  source "$prefix/share/bash-completion/completions/hunkgc"
  COMP_WORDS=(hunkgc run --supp) COMP_CWORD=2
  _hunkgc hunkgc --supp run
  [[ ${COMPREPLY[*]} == --suppressions ]]
}

check installs
check unpacks
for prefix in "$scratch/staged/opt/hunkgc" "$scratch/moved"; do
  check builds_with_pkg_config
  check builds_with_cmake
  check stands_in_for_libgc
  check has_manuals
done
prefix=$scratch/root/usr
check installs_the_package
check builds_with_pkg_config
check stands_in_for_libgc
check removes_the_package
echo "install: $passed passed, $failed failed"
((failed == 0))
