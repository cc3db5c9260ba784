// The more a collection's roots cost, the more is allocated before the next.
#include "collector.h"
#include "scenario.h"

// How many KiB of garbage it takes to start a collection, on average.
static long period_kib(void) {
  enum { PERIODS = 4, SIZE = 4000 };
  gc_collect();
  size_t bytes = 0;
  for (uint64_t last = collection_count(NULL) + PERIODS; collection_count(NULL) < last; bytes += SIZE) {
    CHECK(gc_alloc_leaf(SIZE));
    CHECKF(bytes < PERIODS * 256 * MIB, "collections have ceased");
  }
  return bytes / PERIODS / KIB;
}

static void expect_longer_periods_between(void (*add_roots)(void), void (*remove_roots)(void)) {
  long before = period_kib();
  add_roots();
  long during = period_kib();
  remove_roots();
  long after = period_kib();
  CHECKF(2 * during >= 3 * before && 2 * during >= 3 * after,
         "a collection every %ld KiB before, %ld with the roots, and %ld after", before, during, after);
}

static pthread_t threads[512];

// The threads sleep, since so many that polled would take the whole machine.
static pthread_barrier_t released;

static void *wait_only(void *unused) { return pthread_barrier_wait(&released), unused; }

static void start_threads(void) {
  CHECK(pthread_barrier_init(&released, NULL, COUNT(threads) + 1) == 0);
  for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(wait_only, 0);
}

static void end_threads(void) {
  pthread_barrier_wait(&released);
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
}

SCENARIO(many_threads) { expect_longer_periods_between(start_threads, end_threads); }

static void *range;

// The range is written to, since pages that were never touched need not be read.
static void add_range(void) {
  range = memset(map_memory(128 * MIB), 1, 128 * MIB);
  CHECK(gc_add_roots(range, 128 * MIB) == 0);
}

static void remove_range(void) { CHECK(gc_remove_roots(range) == 0); }

SCENARIO(a_long_range) { expect_longer_periods_between(add_range, remove_range); }
