# Sourced by the scripts that check what a command prints. They set $work to a scratch folder.

fail() {
  echo "FAIL: $*"
  cat "$work/out"
  exit 1
}

# expect STATUS PATTERN COMMAND...: the command ends with this status, and a line of its output matches.
expect() {
  local status=0 wanted=$1 pattern=$2
  shift 2
  "$@" >"$work/out" 2>&1 || status=$?
  ((status == wanted)) || fail "$* gave $status, not $wanted"
  [[ -z $pattern ]] || grep -aqE -- "$pattern" "$work/out" || fail "$* did not print $pattern"
}
