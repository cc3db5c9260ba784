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

static int passes_in_new_process(const struct scenario *scenario) {
  pid_t child = fork();
  if (child == 0) {
    alarm(20);  // survives exec, so that one hang does not hide the scenarios after it
    exec_self(scenario->options, scenario->name);
  }
  int status = wait_for_child(child);
  if (WIFSIGNALED(status))
    fprintf(stderr, "%s: %s\n", scenario->name, strsignal(WTERMSIG(status)));
  else if (status)
    fprintf(stderr, "%s: status %d\n", scenario->name, WEXITSTATUS(status));
  return status == 0;
}

// TEST_SKIPPED lists scenarios to leave out, each between blanks.
static int is_skipped(const char *name) {
  char word[200];
  snprintf(word, sizeof word, " %s ", name);
  const char *list = getenv("TEST_SKIPPED");
  return list && strstr(list, word);
}

int main(int argc, char **argv) {
  const char *wanted = argc > 1 && !strchr(argv[1], '/') ? argv[1] : NULL;  // a path is a plugin's, and no name
  int failures = 0;
  for (size_t i = 0; i < scenario_count; i++) {
    if (!wanted) {
      if (is_skipped(scenarios[i].name)) continue;
      failures += !passes_in_new_process(&scenarios[i]);
    } else if (strcmp(wanted, scenarios[i].name) == 0) {
      scenarios[i].body();
      return 0;
    }
  }
  CHECKF(!wanted, "no scenario is called %s", wanted);
  return failures != 0;
}
