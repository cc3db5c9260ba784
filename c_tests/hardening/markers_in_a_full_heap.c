// Marking threads first start when the heap is full. glibc needs memory for a new thread, and crashes without it.
// options: heap_limit=8M:markers=3
#include "collector.h"

int main(void) {
  static void *spares[12][4];
  for (size_t size = 0; size < COUNT(spares); size++)
    for (int i = 0; i < 4; i++) CHECK(spares[size][i] = malloc(256 + size * 16));
  CHECK(gc_alloc_leaf(48));
  while (malloc(3000)) continue;
  // Enough for pthread_create, but only this thread can use it.
  for (size_t size = 0; size < COUNT(spares); size++)
    for (int i = 1; i < 4; i++) free(spares[size][i]);
  for (int round = 0; round < 20; round++, usleep(2000)) gc_collect();
  CHECK(collection_count(NULL) == 20);
}
