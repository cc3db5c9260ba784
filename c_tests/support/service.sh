# Sourced by the scripts that make live checks. It builds and starts c_tests/programs/service.c, with the library.
source c_tests/support/programs.sh
hunkgc=$TEST_PREFIX/bin/hunkgc
${CC:-cc} -O2 -g -pthread -Wall -Wextra -Werror -Ic_tests/support c_tests/programs/service.c -o "$scratch/service"

coproc service { LD_PRELOAD=$HUNKGC_LIBRARY exec "$scratch/service"; }
pid=$service_PID
read -r <&"${service[0]}"
tell() { echo "$1" >&"${service[1]}" && read -r <&"${service[0]}"; }

# expect STATUS PATTERN ARGUMENT...
expect() {
  local status=0
  "$hunkgc" "${@:3}" --pid "$pid" >"$scratch/report" 2>&1 || status=$?
  ((status == $1)) && grep -q -- "$2" "$scratch/report" || fail "${*:3}: status $status, or no '$2': $(<"$scratch/report")"
}

end_service() {
  exec {service[1]}>&-
  wait "$pid" || fail "the service ended with status $?"
}
