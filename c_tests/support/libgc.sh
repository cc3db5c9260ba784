# Sourced by the scripts that run programs which link libgc.so.1.
source c_tests/support/programs.sh
libgc=${HUNKGC_LIBRARY%/*}/hunkgc
workloads=$PWD/bench/workloads/libgc
scripts=$PWD/c_tests/programs/scripts

# A workload starts each client through this. $options is unset for Boehm.
client() {
  if [[ -v options ]]; then
    LD_LIBRARY_PATH=$libgc HUNKGC_OPTIONS=stats=1:$options "$@" 2>>"$scratch/errors"
  else
    LD_LIBRARY_PATH='' "$@" 2>>"$scratch/errors"
  fi
}

# Runs the shell function $1 in an empty folder, which is also its home, and leaves what it printed in $scratch/$2.
run_workload() {
  local status
  rm -rf "$scratch/work" && mkdir "$scratch/work" && : >"$scratch/errors"
  set +e # a subshell whose status is tested would ignore its own `set -e`
  (set -e && cd "$scratch/work"; HOME=$PWD "$1") >"$scratch/$2"
  status=$?
  set -e
  ((status == 0)) || fail "$1 ended with status $status on $2 ${options:-}: $(grep -v '^hunkgc:  ' "$scratch/errors" | tail)"
}

# hunkgc must have collected in the last workload, which is named $1.
check_collected() { grep -q '^hunkgc: [1-9][0-9]* collections' "$scratch/errors" || fail "$1: hunkgc never collected"; }

# check_like_boehm FUNCTION OPTIONS...: it must print the same on Boehm as on hunkgc in slices and with each of these sets
# of options, and hunkgc must have collected.
check_like_boehm() {
  local workload=$1 options
  shift
  run_workload "$workload" Boehm
  [[ -s $scratch/Boehm ]] || fail "$workload printed nothing"
  for options in pause=60us "$@"; do
    run_workload "$workload" hunkgc
    diff "$scratch/Boehm" "$scratch/hunkgc" | head -n 20 || fail "$workload differs from Boehm with '$options'"
    check_collected "$workload"
  done
}

# The last workload must have printed this file.
check_printed() { diff "$1" "$scratch/hunkgc" || fail "the output is not that in $1"; }
