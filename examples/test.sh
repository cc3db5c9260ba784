#!/bin/sh
# Runs the built examples (their folder is the argument), and checks the tutorial against their source.
set -u
built=$(cd "$1" && pwd) || exit 2
cd "$(dirname "$0")" || exit 2
passed=0 failed=0

check() {
  name=$1
  shift
  if output=$("$@" 2>&1); then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
    printf 'FAILED: %s\n%s\n' "$name" "$output"
  fi
}

# An .expected file holds both output streams, then the exit status.
gives_expected_output() (
  cd lisp/programs || exit
  { "$built/lisp" --limit "$2" "$1.lisp" 2>&1; echo "exit $?"; } | diff -u "$1.expected" -
)

is_refused() {
  message=$(printf '%b' "$1" | "$built/lisp" /dev/stdin 2>&1)
  status=$?
  echo "exit $status: $message"
  [ "$status" = 1 ] && [ "$message" = "/dev/stdin:1: $2" ]
}

# Each block of C in the tutorial must be a run of whole lines from its sources, so that what a reader sees is compiled.
# quotes_the_source TUTORIAL SOURCE...
quotes_the_source() {
  tutorial=$1
  shift
  awk -v tutorial="$tutorial" '
    FILENAME != tutorial { source = source "\n" $0; next }
    /^```c$/ { start = FNR; snippet = ""; next }
    /^```$/ && start {
      if (!index(source "\n", snippet "\n")) { print tutorial ":" start ": not in the source"; stale = 1 }
      start = 0
      snippets++
    }
    start { snippet = snippet "\n" $0 }
    END { exit stale || !snippets }
  ' "$@" "$tutorial"
}

check collect "$built/collect"
for program in lisp/programs/*.lisp; do
  program=$(basename "$program" .lisp)
  check "$program.lisp" gives_expected_output "$program" 16
done
HUNKGC_OPTIONS=check_barrier=1:collect_every=1 check "no barrier is missing" gives_expected_output fragment 16
HUNKGC_OPTIONS=pause=60us check "fragment.lisp in slices" gives_expected_output fragment 16
check "basics.lisp in the smallest heap" gives_expected_output basics 1
check "a stray parenthesis" is_refused ')' 'unexpected )'
check "a bad number" is_refused '12x' '12x is not a number'
check "a NUL byte" is_refused '(a \0000)' 'unexpected character 0x00'
check "a quote at the end" is_refused "'" 'the text ends where a form should be'
check "endless nesting" is_refused "$(printf '%2000s' '' | tr ' ' '(')" 'forms are nested more than 1000 deep'
check "the tutorial" quotes_the_source ../docs/embedding.md lisp/*.[ch]
check "the ports of Wren" quotes_the_source ../docs/interpreters.md wren/*/port.[ch] hosts/host.h

echo "examples: $passed passed, $failed failed"
[ "$failed" = 0 ]
