/* One gc_heap_alloc of a small typed block in a private heap, as many times as the argument says. Refills count. */
#include "../common.h"
#include <hunkgc.h>

int main(int argc, char **argv) {
  gc_heap *heap = must(gc_heap_new(64 << 20, NULL, NULL));
  gc_type type = gc_type_register(&(gc_type_info){.name = "block", .pointer_words = 1});
  CHECK(type != 0);
  for (long left = number_argument(argc, argv, 1); left > 0; left--) gc_heap_alloc(heap, type, 32);
  return 0;
}
