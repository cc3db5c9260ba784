// The collector works before any constructor and in a destructor, and runs no finalizer at exit.
#include "collector.h"

static void *volatile held[100];

static void early(void) {
  stamp_into(held, NULL, 100, 0);
  collect_checked();
}
__attribute__((section(FIRST_OF_ALL), used)) static void (*const run_early)(void) = early;

__attribute__((destructor)) static void late(void) {
  collect_checked();
  CHECK(all_intact(held, 100, 0));
}

static void never(void *block UNUSED, void *context UNUSED) { FAIL("a finalizer ran at exit"); }

int main(void) {
  collect_checked();
  CHECK(all_intact(held, 100, 0));
  gc_heap *heap = gc_heap_new(0, NULL, NULL);
  CHECK(gc_set_finalizer(held[0], never, NULL) == 0 &&
        gc_set_finalizer(gc_heap_alloc(heap, GC_LEAF, 16), never, NULL) == 0);
  return 0;
}
