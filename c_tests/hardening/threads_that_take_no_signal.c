// No collection is refused beside a thread that glibc holds back at its start, or beside one of the kernel's own.
#include "collector.h"
#include "measure.h"
#include "scenario.h"
#include "surroundings.h"

static int started;

static void *count_start(void *unused) { return INCREMENT(started), unused; }

static void *start_threads_for_good(void *way) {
  for (;;) join_thread(start_thread_in_way((uintptr_t)way, count_start, 0));
  return NULL;
}

// A stop that stalls ends in a refusal.
static void collect_while_threads_start(enum thread_start way) {
  start_thread(start_threads_for_good, way);
  for (int i = 0; i < 300; i++) {
    await(&started, LOAD(started) + 1);
    must_collect(NULL);
  }
}

SCENARIO(threads_start_plainly) { collect_while_threads_start(PLAINLY); }
SCENARIO(threads_start_with_an_affinity) { collect_while_threads_start(WITH_AFFINITY); }
SCENARIO(threads_start_with_a_policy) { collect_while_threads_start(WITH_POLICY); }

// Signals that were left queued on it would reach the limit, which is lowered only to get there sooner.
SCENARIO(io_uring_has_a_thread) {
  if (!start_io_uring_thread()) skip("io_uring is not available");
  start_thread(sleep_for_good, 0);
  rlim_t limit = status_field("SigQ:") + 300;
  CHECK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){limit, limit}) == 0);
  for (int i = 0; i < 1000; i++) must_collect(NULL);
}
