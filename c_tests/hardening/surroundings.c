// Without /proc, file descriptors or privileges, the library works or says once why it does not collect.
// options: markers=3
#include "everything.h"
#include "scenario.h"
#include <grp.h>
#include <sched.h>

static void lose_proc(void) {
  char folder[] = "/tmp/hunkgc-empty-XXXXXX";
  CHECK(mkdtemp(folder) && chdir(folder) == 0 && rmdir(folder) == 0);
  if (chroot(".") != 0 && (unshare(CLONE_NEWUSER) != 0 || chroot(".") != 0))
    skip("hiding /proc needs root or a user namespace");
  CHECK(access("/proc/self", F_OK) != 0);
}

static void lose_descriptors(void) {
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
  while (dup(2) >= 0) continue;
}

static void *sleep_for_good(void *argument UNUSED) {
  for (;;) pause();
  return NULL;
}

static void collect_alone(void *lose) {
  ((void (*)(void))lose)();
  use_collector(1);
  use_collector(0);
  collect_checked();
  CHECK(refusals == 0);
}

static void collect_in_company(void *lose) {
  ((void (*)(void))lose)();
  start_thread(sleep_for_good, 0);
  use_everything();
  CHECK(refusals == 0 && gc_collect() == 0 && collection_count(NULL) == 0);
}

static void check_run(void (*body)(void *), void (*lose)(void), const char *reason, int complaints) {
  const struct outcome *outcome = in_child_or_skip(body, lose);
  CHECKF(outcome->status == 0, "status %#x: %s", outcome->status, outcome->output);
  CHECKF(strstr(outcome->output, reason) && count_of(outcome->output, "nothing is collected") == complaints,
         "it printed: %s", outcome->output);
}

// The audit needs the list of mappings, and says so. Marking threads would make the collector need /proc too.
SCENARIO(one_thread_collects_without_proc) { check_run(collect_alone, lose_proc, "/proc cannot be read", 0); }
SCENARIO(one_thread_collects_without_descriptors) {
  check_run(collect_alone, lose_descriptors, "no file descriptor", 0);
}

SCENARIO(threads_lose_nothing_without_proc) { check_run(collect_in_company, lose_proc, "/proc cannot be read", 1); }
SCENARIO(threads_lose_nothing_without_descriptors) {
  check_run(collect_in_company, lose_descriptors, "no file descriptor", 1);
}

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
