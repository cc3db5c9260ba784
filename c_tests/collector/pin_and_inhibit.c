// Nested pins keep otherwise unreachable blocks; nested gc_inhibit holds off every collection until the last gc_allow.
#include "collector.h"

enum { N = 500 };
static uintptr_t hidden[N];

int main(void) {
  for (int i = 0; i < N; i++) {
    void *block = stamped(i);
    CHECK(gc_pin(block) == 0 && gc_pin(block) == 0);
    hidden[i] = hide(block);
  }
  for (int pins = 2; pins > 0; pins--) {
    collect_checked();
    gc_pack();
    CHECK(gone(hidden, N, 0) == 0);
    if (pins == 1) {
      gc_inhibit();
      gc_inhibit();
    }
    for (int i = 0; i < N; i++) CHECK(gc_unpin(show(hidden[i])) == 0);
  }

  uint64_t collections = gc_heap_stat(NULL, GC_STAT_COLLECTIONS);
  gc_allow();
  for (int i = 0; i < 16384; i++) CHECK(gc_alloc_leaf(4096));
  CHECK(gc_collect() == 0);
  gc_pack();
  CHECK(gc_heap_stat(NULL, GC_STAT_COLLECTIONS) == collections && gone(hidden, N, 0) == 0);

  gc_allow();
  scrub();
  gc_collect();
  CHECK(gone(hidden, N, 0) >= MOST_OF(N));
  return 0;
}
