// What the collector's interface keeps alive, or will hand back as a context, may hold the only pointer to a block.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

#include <hunkgc.h>

static uintptr_t disguised;

static void visit_disguised(gc_visitor *visitor, void *unused UNUSED) { gc_visit(visitor, (void *)~disguised); }
static void free_contents(void *block, void *unused UNUSED) { free(*(void **)block); }

static void **holding(void **holder, size_t size) {
  CHECK(holder && (*holder = malloc(size)));
  return holder;
}

static int is_collecting;

static void visit_for_ever(gc_visitor *visitor UNUSED, void *context UNUSED) {
  for (STORE(is_collecting, 1);;) pause();
}

static void *collect(void *heap) { return gc_heap_collect(heap), NULL; }

// The check comes in the middle of this heap's collection.
NOINLINE static void hand_over(void) {
  gc_heap *heap = gc_heap_new(0, visit_for_ever, malloc(16));
  holding(gc_heap_alloc(heap, GC_LEAF, 8), 1);
  CHECK(gc_set_finalizer(gc_heap_alloc(heap, GC_LEAF, 8), free_contents, malloc(32)) == 0);
  CHECK(gc_pin(holding(gc_alloc(8), 2)) == 0);
  CHECK(gc_set_finalizer(holding(gc_alloc(8), 4), free_contents, malloc(64)) == 0);
  disguised = ~(uintptr_t)malloc(8);
  CHECK(gc_add_root_callback(visit_disguised, malloc(128)) == 0);
  start_thread(collect, address(heap));
  await(&is_collecting, 1);
}

int main(void) {
  hand_over();
  scrub();
}
