// Blocks are aligned, distinct, zeroed even when recycled, found by gc_base, and resized without loss.
#include "collector.h"

int main(void) {
  static const size_t sizes[] = {1, 15, 16, 17, 100, 256, 1000, 4096, 8193, 70000, 1 << 20};
  for (int round = 0; round < 20; round++) {
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
      size_t size = sizes[i];
      char *block = gc_alloc(size);
      CHECK(block && (uintptr_t)block % 16 == 0 && gc_size(block) >= size);
      CHECK(all_bytes(block, size, 0));
      CHECK(gc_base(block) == block && gc_base(block + size - 1) == block);
      memset(block, 0xee, size);
      block = gc_realloc(block, size * 3);
      CHECK(block && all_bytes(block, size, 0xee) && all_bytes(block + size, size * 2, 0));
      memset(block, 0xee, size * 3);
      block = gc_realloc(block, size);
      CHECK(block && all_bytes(block, size, 0xee));
      if (round % 3 == 1) gc_free(block);
      if (round % 3 == 2) free(block);
    }
    if (round % 5 == 0) gc_collect();
  }

  void *empty = gc_alloc(0), *other = gc_alloc(0);
  CHECK(empty && other && empty != other);
  char *fresh = gc_realloc(NULL, 40);
  CHECK(fresh && all_bytes(fresh, 40, 0));
  CHECK(gc_realloc(fresh, 0) == NULL);
  gc_free(NULL);

  char *plain = malloc(100);
  CHECK(plain);
  memset(plain, 1, 100);
  CHECK(gc_base(plain + 50) == plain && gc_size(plain) >= 100);
  gc_free(plain);
  CHECK(gc_base(NULL) == NULL && gc_base(sizes) == NULL && gc_base(&empty) == NULL);

  static void *many[3000];
  CHECK(gc_heap_alloc_many(NULL, GC_CONSERVATIVE, 32, 3000, many) == 3000);
  for (int i = 0; i < 3000; i++) {
    CHECK(gc_base(many[i]) == many[i] && all_bytes(many[i], 32, 0));
    memset(many[i], 0xee, 32);  // a duplicate would no longer be zero
  }
  collect_checked();
  for (int i = 0; i < 3000; i++) CHECK(gc_base(many[i]) == many[i] && all_bytes(many[i], 32, 0xee));
  CHECK(gc_heap_verify(NULL) == 0);
  return 0;
}
