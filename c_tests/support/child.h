// Runs code in a child process, to see what it prints and how it ends.
#pragma once
#include "check.h"

struct outcome {
  int status;            // as from waitpid
  const void *culprit;   // what the child last gave to blame()
  char output[1 << 16];  // standard output and error together
};

// Shared with the child, and overwritten by the next one.
static struct outcome *last_outcome;

// Called by a child to say which address the abort message must name.
static inline void *blame(const void *pointer) {
  last_outcome->culprit = pointer;
  return opaque_pointer(pointer);
}

static inline const struct outcome *in_child(void (*body)(void *), const void *argument) {
  if (!last_outcome)
    last_outcome =
        (struct outcome *)mmap(NULL, sizeof *last_outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  int log = memfd_create("output", 0);
  CHECK(last_outcome != MAP_FAILED && log >= 0 && fcntl(log, F_SETFL, O_APPEND) == 0);
  last_outcome->culprit = NULL;
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    CHECK(dup2(log, 1) == 1 && dup2(log, 2) == 2 && close(log) == 0);
    deadline(20);
    body((void *)argument);
    fflush(NULL);
    _exit(0);
  }
  last_outcome->status = wait_for_child(child);
  ssize_t length = pread(log, last_outcome->output, sizeof last_outcome->output - 1, 0);
  CHECK(length >= 0 && close(log) == 0);
  last_outcome->output[length] = 0;
  char *from_emulator = strstr(last_outcome->output, "qemu: uncaught target signal");
  if (from_emulator) *from_emulator = 0;
  return last_outcome;
}

// Like in_child, but skips the test if the child does.
static inline const struct outcome *in_child_or_skip(void (*body)(void *), const void *argument) {
  const struct outcome *outcome = in_child(body, argument);
  if (outcome->status != W_EXITCODE(SKIPPED, 0)) return outcome;
  fputs(outcome->output, stderr);
  _exit(SKIPPED);
}

// Replaces this process by a new run of the same program, with more options after those it has.
static inline void exec_self(const char *options, const char *argument) {
  char joined[8192];
  const char *inherited = getenv("HUNKGC_OPTIONS");
  if (!inherited) inherited = "";
  snprintf(joined, sizeof joined, "%s%s%s", inherited, *inherited && *options ? ":" : "", options);
  CHECK(setenv("HUNKGC_OPTIONS", joined, 1) == 0);
  run_self(argument);
}

static inline int count_of(const char *text, const char *part) {
  int count = 0;
  for (; (text = strstr(text, part)); text += strlen(part)) count++;
  return count;
}

static inline int names_address(const char *text, const void *pointer) {
  char digits[20];
  snprintf(digits, sizeof digits, "%jx", (uintmax_t)(uintptr_t)pointer);
  return strstr(text, digits) != NULL;
}

static inline int aborted(const struct outcome *outcome) {
  return WIFSIGNALED(outcome->status) && WTERMSIG(outcome->status) == SIGABRT;
}

// The child must have aborted after one line that holds `words` and the address that it blamed.
static inline void check_abort(const struct outcome *outcome, const char *words, const char *what) {
  const char *text = outcome->output;
  CHECKF(aborted(outcome), "%s: status %#x, not an abort: %s", what, outcome->status, text);
  CHECKF(strstr(text, "hunkgc: ") == text && count_of(text, "\n") == 1, "%s: not one line from hunkgc: %s", what, text);
  CHECKF(strstr(text, words), "%s: no \"%s\" in: %s", what, words, text);
  CHECKF(names_address(text, outcome->culprit), "%s: no %p in: %s", what, outcome->culprit, text);
}
