// A thread that waits for its report can be stopped, and what its check has left behind hides no leak from another's.
#include "leaks.h"
#include "scenario.h"

#include <hunkgc.h>
#include <sys/stat.h>

static void *check_leaks(void *unused UNUSED) { return (void *)gc_check_leaks(); }

// Runs `meanwhile` while the command, in another thread's check, waits for its suppressions to come through a pipe.
static void during_a_report(size_t leaks, void (*meanwhile)(void)) {
  char folder[] = "/tmp/hunkgc-XXXXXX", path[40];
  CHECK(mkdtemp(folder));
  snprintf(path, sizeof path, "%s/pipe", folder);
  CHECK(mkfifo(path, 0600) == 0 && gc_set_option("suppressions", path) == 0);
  for (size_t i = 0; i < leaks; i++) lose(48);
  scrub();
  pthread_t thread = start_thread(check_leaks, 0);
  int pipe = open(path, O_WRONLY | O_CLOEXEC);
  CHECK(pipe >= 0 && unlink(path) + rmdir(folder) + gc_set_option("suppressions", "/dev/null") == 0);
  meanwhile();
  CHECK(close(pipe) == 0 && (size_t)join_thread(thread) == leaks);
}

static void collect(void) {
  gc_collect();
  CHECK(gc_heap_stat(NULL, GC_STAT_COLLECTIONS) == 1);
}

SCENARIO_WITH(a_collection_goes_ahead, "stacks=all:log_path=/dev/null") { during_a_report(1, collect); }

static void check_again(void) {
  size_t found = gc_check_leaks();
  CHECKF(found == 100, "%zu of 100 leaks", found);
}

SCENARIO_WITH(a_second_check_finds_the_same, "stacks=all:log_path=/dev/null") { during_a_report(100, check_again); }
