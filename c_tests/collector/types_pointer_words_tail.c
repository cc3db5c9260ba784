// Bit 63 of pointer_words stands for every later word, set or clear.
#include "collector.h"

enum { N = 1000 };
static void **volatile pointers, **volatile numbers;
static uintptr_t decoys[N];

int main(void) {
  gc_type_info tail = {.name = "vector", .pointer_words = ~0ull << 1}, none = {.name = "numbers", .pointer_words = 1};
  CHECK(pointers = gc_alloc_typed(gc_type_register(&tail), (N + 1) * sizeof(void *)));
  CHECK(numbers = gc_alloc_typed(gc_type_register(&none), (N + 1) * sizeof(void *)));
  for (int i = 0; i < N; i++) pointers[i + 1] = stamped(i), decoys[i] = hide(numbers[i + 1] = stamped(N + i));
  collect_checked();
  gc_pack();
  for (int i = 0; i < N; i++) CHECK(intact(pointers[i + 1], i));
  CHECK(gone(decoys, N, N) >= MOST_OF(N));
  return 0;
}
