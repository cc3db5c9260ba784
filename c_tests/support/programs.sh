# Sourced by the scripts in c_tests/programs. The runner starts them in the project's root, and sets HUNKGC_LIBRARY and
# TEST_PREFIX. $scratch is an empty folder that goes when the script ends.
set -euo pipefail
: "${HUNKGC_LIBRARY:?run this through c_tests/run --programs NAME}"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "$*" >&2
  exit 1
}

# need PROGRAM DEBIAN_PACKAGE
need() { command -v "$1" >/dev/null || fail "$1 is missing: apt-get install $2"; }

# The workloads below start each program through this, so that only programs under test get the library.
under_test() {
  if [[ -n $preloading ]]; then
    LD_PRELOAD=$HUNKGC_LIBRARY HUNKGC_OPTIONS=${preload_options:-} "$@"
  else
    "$@"
  fi
}

# Fails unless the dynamic loader gives the library's malloc to a command, and the library prints its statistics.
check_served() {
  local preloading=yes preload_options=stats=1
  LD_DEBUG=bindings LD_DEBUG_OUTPUT=$scratch/bindings under_test "$@" >/dev/null 2>"$scratch/stats"
  grep -q '^hunkgc:' "$scratch/stats" || fail "$1 printed no statistics: the library was not loaded"
  grep -qE "to [^ ]*libhunkgc[^ ]* .*symbol .malloc'" "$scratch"/bindings.* || fail "$1 got its malloc elsewhere"
  rm "$scratch"/bindings.*
}

# Runs a shell function twice, each time in an empty folder: first plainly, then with `under_test` preloading. It must
# succeed and print the same, on standard error too.
check_same_results() {
  local preloading status
  for preloading in '' yes; do
    mkdir "$scratch/work"
    set +e # a subshell whose status is tested would ignore its own `set -e`
    (set -e && cd "$scratch/work"; "$1") >"$scratch/output$preloading" 2>&1
    status=$?
    set -e
    ((status == 0)) || fail "status $status${preloading:+ when preloaded}: $(tail "$scratch/output$preloading")"
    rm -rf "$scratch/work"
  done
  [[ -s $scratch/output ]] || fail "$1 printed nothing"
  diff "$scratch/output" "$scratch/outputyes" || fail "the results differ when preloaded"
}
