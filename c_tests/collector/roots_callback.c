// A root callback keeps encoded pointers, is told apart by its context, and keeps nothing once removed.
#include "collector.h"

enum { N = 1000 };
static uintptr_t first[N], second[N];
static int foreign_changed;

static void roots(gc_visitor *visitor, void *context) {
  uintptr_t *table = context;
  for (int i = 0; i < N; i++)
    if (table[i]) table[i] = hide((char *)gc_visit(visitor, (char *)show(table[i]) + i % 48) - i % 48);
  if (gc_visit(visitor, NULL) || gc_visit(visitor, first) != first || gc_visit(visitor, (void *)40) != (void *)40)
    foreign_changed = 1;
}

static NOINLINE void fill(volatile uintptr_t *table, int id) {
  for (int i = 0; i < N; i++) table[i] = hide(stamped(id + i));
}

int main(void) {
  CHECK(gc_add_root_callback(roots, first) == 0 && gc_add_root_callback(roots, second) == 0);
  fill(first, 0);
  fill(second, N);
  collect_checked();
  gc_pack();
  CHECK(gone(first, N, 0) == 0 && gone(second, N, N) == 0 && !foreign_changed);

  CHECK(gc_remove_root_callback(roots, first) == 0);
  collect_checked();
  CHECK(gone(first, N, 0) >= MOST_OF(N) && gone(second, N, N) == 0);
  return 0;
}
