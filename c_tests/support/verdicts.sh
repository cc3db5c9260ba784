# Sourced by the scripts that look at the status and the messages of a checked run. It moves them into $scratch, with
# the command on the PATH and c_tests/programs/steps.c built there as ./steps.
source c_tests/support/programs.sh
PATH=$(realpath "$TEST_PREFIX/bin"):$PATH project=$PWD
cd "$scratch"

# build_steps OUTPUT FLAG...
build_steps() {
  ${CC:-cc} -O1 -g -pthread -Wl,--export-dynamic-symbol=__lsan_is_turned_off -Wall -Wextra -Werror \
    -I"$project/c_tests/support" "$project/c_tests/programs/steps.c" -o "$@"
}
build_steps steps

# expect STATUS PATTERN COMMAND...: the pattern is an extended one. All that the command prints is left in ./output.
expect() {
  local status=0
  "${@:3}" >output 2>&1 || status=$?
  ((status == $1)) && { [[ -z $2 ]] || grep -qE -- "$2" output; } || fail "${*:3}: status $status, not $1 and '$2': $(<output)"
}

# The last command has printed nothing that matches.
lacks() { ! grep -qE -- "$1" output || fail "'$1' is in: $(<output)"; }

# Ends the script as skipped unless a command works here.
skip_without() { "$@" 2>output || { echo "skipped: $* fails: $(<output)"; exit 77; }; }
