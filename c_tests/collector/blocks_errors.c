// Impossible requests fail with errno set, change nothing, and leave the collector working.
#include "collector.h"

#define FAILS(call, result)    \
  do {                         \
    errno = 0;                 \
    CHECK((call) == (result)); \
    CHECK(errno != 0);         \
  } while (0)

int main(void) {
  static const size_t huge[] = {SIZE_MAX, SIZE_MAX - 15, SIZE_MAX - 4096, SIZE_MAX / 2 + 1, (size_t)1 << 60};
  void *block = stamped(1), *out[4];
  gc_heap *heap = gc_heap_new(16 << 20, NULL, NULL);
  CHECK(heap);
  for (size_t i = 0; i < sizeof huge / sizeof *huge; i++) {
    FAILS(gc_alloc(huge[i]), NULL);
    FAILS(gc_alloc_leaf(huge[i]), NULL);
    FAILS(gc_heap_alloc(heap, GC_LEAF, huge[i]), NULL);
    FAILS(gc_realloc(block, huge[i]), NULL);
    CHECK(gc_heap_alloc_many(NULL, GC_LEAF, huge[i], 4, out) == 0);
    CHECK(intact(block, 1));
  }
  FAILS(gc_alloc_typed(0, 16), NULL);
  FAILS(gc_alloc_typed(0x7ffffff0, 16), NULL);
  FAILS(gc_heap_leave(heap, NULL, NULL), -1);
  CHECK(gc_heap_alloc(heap, GC_LEAF, 16) && gc_heap_verify(heap) == 0);
  gc_heap_destroy(heap);
  collect_checked();
  CHECK(intact(block, 1) && gc_heap_verify(NULL) == 0);
  return 0;
}
