# Sourced by the tests of examples/hosts: what holds for Lua, Duktape and MuJS alike.
source c_tests/support/programs.sh
scripts=examples/hosts/scripts

# use_host NAME: builds that host, and sets $host.
use_host() {
  need pkg-config pkg-config
  host=build/examples/$1-host
  MAKEFLAGS='' make -s -o all "$host"
}

# Runs the host, which must end with status $1. Its output goes to $scratch/out and $scratch/err.
run_host() {
  local wanted=$1 status=0
  shift
  "$host" "$@" >"$scratch/out" 2>"$scratch/err" || status=$?
  ((status == wanted)) || fail "status $status from $*: $(tail -n 5 "$scratch/err")"
}

# has COUNT PATTERN out|err
has() { [[ $(grep -cE -- "$2" "$scratch/$3") == "$1" ]] || fail "not $1 of '$2' in: $(head "$scratch/$3")"; }

# check_host EXTENSION STOCK_INTERPRETER OUT_OF_MEMORY_PATTERN
check_host() {
  "$2" "$scripts/words.$1" >"$scratch/expected"
  run_host 0 "$scripts/words.$1"
  diff "$scratch/expected" "$scratch/out" || fail "the output differs from that of $2"

  run_host 0 --instances 12 --threads 6 --stats "$scripts/words.$1"
  diff <(for _ in {1..12}; do cat "$scratch/expected"; done | sort) <(sort "$scratch/out") || fail "threads interfere"
  has 12 '^[1-9][0-9]* KiB live, [0-9]+ KiB idle, [1-9][0-9]* KiB committed$' err

  run_host 0 --limit 6 --stats "$scripts/limit.$1"
  has 3 "$3" out
  has 1 '^still running$' out
  awk '{ exit !($7 > 4096 && $7 <= 6144) }' "$scratch/err" || fail "not at the limit: $(cat "$scratch/err")"

  # Together these would need far more address space than they get, if a dropped instance left its pages mapped.
  (ulimit -v 200000 && run_host 1 --instances 100 --fuel 10000 --stats "$scripts/runaway.$1")
  has 100 'dropped after 10000 steps' err
  has 100 '^[0-9]{4,} KiB live' err

  echo 'error("planted")' >"$scratch/fails"
  run_host 1 "$scratch/fails"
  has 1 'planted|error' err
  echo '(((' >"$scratch/fails"
  run_host 1 "$scratch/fails"
  has 1 "fails" err
  run_host 2 "$scratch/missing"
  run_host 2 --limit 0 "$scripts/words.$1"
  run_host 1 --limit 1 "$scripts/words.$1"
  has 1 "$3" err
}
