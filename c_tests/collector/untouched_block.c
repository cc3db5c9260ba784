// Memory that is hardly used, such as a reserved arena, does not let garbage grow to its size, and keeps what it holds.
#include "garbage.h"
#include "manual.h"
#include "scenario.h"

static void *volatile *volatile arenas[1024];

static void serve_beside(void *(*allocate)(size_t), size_t count, int holds_pointers) {
  size_t size = 1024 * MIB / count, middle = size / sizeof(void *) / 2;
  for (size_t i = 0; i < count; i++) {
    CHECK((arenas[i] = allocate(size)));
    arenas[i][middle] = stamped(i);
  }
  make_garbage(600 * MIB, 64);
  expect_peak_mib(by_system_page(8) + 56);
  for (size_t i = 0; holds_pointers && i < count; i++) CHECK(intact(arenas[i][middle], i));
}

static void *allocate_pointers(size_t size) {
  return gc_alloc_typed(gc_type_register(&(gc_type_info){.pointer_words = ~0ull}), size);
}

SCENARIO(one_from_malloc) { serve_beside(malloc, 1, 1); }
SCENARIO(many_from_malloc) { serve_beside(malloc, COUNT(arenas), 1); }
SCENARIO(a_conservative_one) { serve_beside(gc_alloc, 1, 1); }
SCENARIO(a_typed_one) { serve_beside(allocate_pointers, 1, 1); }
SCENARIO(a_leaf) { serve_beside(gc_alloc_leaf, 1, 0); }
