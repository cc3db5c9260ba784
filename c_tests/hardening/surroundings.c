// Without /proc, file descriptors or privileges, the library collects, and says why if it cannot audit.
// options: markers=3
#include "everything.h"
#include "scenario.h"
#include "surroundings.h"
#include <grp.h>

static void lose_descriptors(void) { use_up_descriptors(); }

static void collect_alone(void *lose) {
  ((void (*)(void))lose)();
  use_collector(1);
  use_collector(0);
  collect_checked();
  CHECK(refusals == 0);
}

static void collect_in_company(void *lose) {
  start_thread(sleep_for_good, 0);
  collect_alone(lose);
}

static void check_run(void (*body)(void *), void (*lose)(void), const char *reason) {
  const struct outcome *outcome = in_child_or_skip(body, lose);
  CHECKF(outcome->status == 0, "status %#x: %s", outcome->status, outcome->output);
  CHECKF(strstr(outcome->output, reason) && !strstr(outcome->output, "nothing is collected"), "it printed: %s",
         outcome->output);
}

// The audit needs the list of mappings, and says so.
SCENARIO(one_thread_collects_without_proc) { check_run(collect_alone, lose_proc, "/proc cannot be read"); }
SCENARIO(one_thread_collects_without_descriptors) { check_run(collect_alone, lose_descriptors, "no file descriptor"); }

SCENARIO(threads_collect_without_proc) { check_run(collect_in_company, lose_proc, "/proc cannot be read"); }
SCENARIO(threads_collect_without_descriptors) { check_run(collect_in_company, lose_descriptors, "no file descriptor"); }

// A change of user also makes root the owner of the process's files in /proc.
static void use_everything_unprivileged(void *argument UNUSED) {
  enum { NOBODY = 65534 };
  start_thread(sleep_for_good, 0);
  collect_checked();
  if (geteuid() == 0 && (setgroups(0, NULL) != 0 || setgid(NOBODY) != 0 || setuid(NOBODY) != 0))
    skip("root cannot become another user here");
  void *volatile *sparse = calloc(8, MIB);
  stamp_into(sparse + 4 * MIB / 8, NULL, 100, 0);
  use_everything();
  collect_checked();
  CHECK(refusals == 0 && all_intact(sparse + 4 * MIB / 8, 100, 0));
}

SCENARIO(an_unprivileged_user_gets_everything) {
  const struct outcome *outcome = in_child_or_skip(use_everything_unprivileged, NULL);
  CHECKF(outcome->status == 0 && !*outcome->output, "status %#x: %s", outcome->status, outcome->output);
}
