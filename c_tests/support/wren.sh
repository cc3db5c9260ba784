# Sourced by the tests of examples/wren, which compare each port with the original Wren.
source c_tests/support/programs.sh
wren=build/examples/wren
MAKEFLAGS='' make -s -j"$(nproc)" -o all wren

# outcome PORT OPTIONS SCRIPT [SCALE]: prints both streams, then the status. Resident sizes differ, so they are left out.
outcome() {
  local status=0
  HUNKGC_OPTIONS=$2 timeout 60 "$wren-$1" "${@:3}" </dev/null >"$scratch/streams" 2>&1 || status=$?
  grep -av '_mib=' "$scratch/streams" || true
  echo "exit $status"
}

# agree 'PORT:OPTIONS...' SCRIPT [SCALE]: each of these runs must have the outcome that is in $scratch/expected.
agree() {
  local run
  for run in $1; do
    outcome "${run%%:*}" "${run#*:}" "${@:2}" >"$scratch/got"
    diff "$scratch/expected" "$scratch/got" >"$scratch/diff" || fail "$2 differs on $run: $(head "$scratch/diff")"
  done
}
