// Mapped memory keeps blocks from gc_add_roots until gc_remove_roots, and only inside the range given.
#include "collector.h"

enum { N = 1024 };
static uintptr_t hidden[2 * N];

static NOINLINE void fill(void *volatile *table) {
  gc_inhibit();
  for (int i = 0; i < 2 * N; i++) hidden[i] = hide(table[i] = stamped(i));
  gc_allow();
}

int main(void) {
  size_t half = N * sizeof(void *);
  void **table = mmap(NULL, 2 * half, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(table != MAP_FAILED && gc_add_roots(table, half) == 0);
  fill(table);
  collect_checked();
  gc_pack();
  CHECK(gone(hidden, N, 0) == 0);
  for (int i = 0; i < N; i++) CHECK(table[i] == show(hidden[i]));
  CHECK(gone(hidden + N, N, N) >= MOST_OF(N));

  CHECK(gc_remove_roots(table) == 0);
  scrub();
  gc_collect();
  CHECK(gone(hidden, N, 0) >= MOST_OF(N));
  CHECK(munmap(table, 2 * half) == 0);
  collect_checked();
  return 0;
}
