// The more a collection's roots cost, the more is allocated before the next.
#include "holder.h"
#include "scenario.h"

static void expect_a_collection_every(size_t mib) {
  enum { PERIODS = 8, SIZE = 4000 };
  gc_collect();
  uint64_t before = collection_count(NULL);
  for (size_t i = 0; i < PERIODS * mib * MIB / SIZE; i++) CHECK(gc_alloc_leaf(SIZE));
  int count = collection_count(NULL) - before;
  CHECKF(count >= PERIODS - 2 && count <= PERIODS, "%d collections", count);
}

static void *wait_only(void *unused) { return wait_for_release(), unused; }

SCENARIO(many_threads) {
  for (int i = 0; i < 256; i++) start_thread(wait_only, 0);
  await(&holders_waiting, 256);
  expect_a_collection_every(8);
}

SCENARIO(a_long_range) {
  CHECK(gc_add_roots(map_memory(128 * MIB), 128 * MIB) == 0);
  expect_a_collection_every(16);
}
