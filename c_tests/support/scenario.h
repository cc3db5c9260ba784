// Lets one file hold several related tests. This header supplies main, which runs each scenario in a fresh process and
// names those that fail. `PROGRAM NAME` runs one directly, as a debugger needs.
#pragma once
#include "child.h"

static struct scenario {
  const char *name, *options;
  void (*body)(void);
} scenarios[64];
static size_t scenario_count;

// `options` are added to HUNKGC_OPTIONS, except in a direct run.
#define SCENARIO_WITH(name, options)                                       \
  static void name(void);                                                  \
  __attribute__((constructor)) static void register_##name(void) {         \
    CHECK(scenario_count < COUNT(scenarios));                              \
    scenarios[scenario_count++] = (struct scenario){#name, options, name}; \
  }                                                                        \
  static void name(void)
#define SCENARIO(name) SCENARIO_WITH(name, "")

// TEST_SKIPPED has a line "NAME: REASON" for each scenario to leave out.
static int is_left_out(const char *name) {
  const char *line = getenv("TEST_SKIPPED");
  for (size_t length; line && *line; line += length + (line[length] != 0)) {
    length = strcspn(line, "\n");
    if (strncmp(line, name, strlen(name)) == 0 && line[strlen(name)] == ':')
      return fprintf(stderr, "skipped: %.*s\n", (int)length, line);
  }
  return 0;
}

// Returns 0, 1 or SKIPPED.
static int run_in_new_process(const struct scenario *scenario) {
  if (is_left_out(scenario->name)) return SKIPPED;
  pid_t child = fork();
  if (child == 0) {
    alarm(patience(20));  // survives exec, so that one hang does not hide the scenarios after it
    exec_self(scenario->options, scenario->name);
  }
  int status = wait_for_child(child);
  if (WIFSIGNALED(status))
    fprintf(stderr, "%s: %s\n", scenario->name, strsignal(WTERMSIG(status)));
  else if (WEXITSTATUS(status) == SKIPPED)
    return SKIPPED;
  else if (status)
    fprintf(stderr, "%s: status %d\n", scenario->name, WEXITSTATUS(status));
  return status != 0;
}

int main(int argc, char **argv) {
  const char *wanted = argc > 1 && !strchr(argv[1], '/') ? argv[1] : NULL;  // a path is a plugin's, and no name
  int outcome = 0;
  for (size_t i = 0; i < scenario_count; i++) {
    if (!wanted) {
      int result = run_in_new_process(&scenarios[i]);
      if (result && outcome != 1) outcome = result;
    } else if (strcmp(wanted, scenarios[i].name) == 0) {
      scenarios[i].body();
      return 0;
    }
  }
  CHECKF(!wanted, "no scenario is called %s", wanted);
  return outcome;
}
