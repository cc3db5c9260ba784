// A finalizer may take away what it would return to: it may leave by longjmp, or destroy its own heap.
#include "cells.h"
#include "scenario.h"
#include <setjmp.h>

static jmp_buf handler;
static int runs;

static void raise_error(void *block UNUSED, void *context UNUSED) { longjmp(handler, 1); }

static NOINLINE void drop_blocks(int count) {
  for (int i = 0; i < count; i++) CHECK(gc_set_finalizer(gc_alloc(16), count_run, &runs) == 0);
}

// The later blocks are in another heap, since it is the thread that must recover.
SCENARIO(others_run_after_a_longjmp) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  CHECK(gc_set_finalizer(gc_heap_alloc(heap, GC_LEAF, 16), raise_error, NULL) == 0);
  if (!setjmp(handler)) {
    gc_heap_collect(heap);
    FAIL("the finalizer did not run");
  }
  drop_blocks(1000);
  gc_collect();
  gc_collect();
  gc_run_finalizers();
  CHECKF(runs >= MOST_OF(1000), "%d of 1000 finalizers ran", runs);
}

static void destroy_heap(void *block UNUSED, void *heap) { runs++, gc_heap_destroy(heap); }

static void end_heaps_by(void (*end)(gc_heap *)) {
  for (int i = 0; i < 50; i++) {
    gc_heap *heap = heap_rooted_at(NULL, 0);
    CHECK(gc_set_finalizer(gc_heap_alloc(heap, GC_LEAF, 16), destroy_heap, heap) == 0);
    end(heap);
  }
  CHECKF(runs == 50, "%d of 50 finalizers ran", runs);
}

static void collect(gc_heap *heap) { gc_heap_collect(heap); }

SCENARIO(one_destroys_its_heap_after_a_collection) { end_heaps_by(collect); }
SCENARIO(one_destroys_its_heap_while_that_is_destroyed) { end_heaps_by(gc_heap_destroy); }

static void finalize_the_rest(void *block, void *heap) {
  CHECK(gc_heap_finalize_all(heap) == 1);
  must_pack(heap);
  runs += is_cell(block, 1);
}

static void move_twice(void *block, void *heap) {
  block = gc_realloc(gc_realloc(block, 1000), 10000);
  must_pack(heap);
  runs += is_cell(block, 2);
}

SCENARIO(its_block_stays_while_it_runs_other_finalizers_or_moves_it) {
  struct cell *root;
  gc_heap *heap = heap_rooted_at(&root, 0);
  CHECK(gc_set_finalizer(root = new_cell(heap, NULL, 0), count_run, &runs) == 0);
  CHECK(gc_set_finalizer(new_cell(heap, NULL, 1), finalize_the_rest, heap) == 0);
  must_collect(heap);
  CHECK(runs == 2 && gc_set_finalizer(new_cell(heap, NULL, 2), move_twice, heap) == 0);
  must_collect(heap);
  CHECK(runs == 3);
}
