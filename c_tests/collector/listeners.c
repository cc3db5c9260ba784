// A listener hears of the start and the end of each collection and of finalizers that are due, and cannot upset the
// call that collects. At shutdown the remaining finalizers can be run.
#include "cells.h"
#include "scenario.h"

static gc_heap *heap;
static char heard[4096];
static int runs;

// An end counts as one only once the collection does.
static void write_down(gc_event event, void *context) {
  static uint64_t before;
  CHECK(context == heard && strlen(heard) + 1 < sizeof heard);
  CHECK(event != GC_EVENT_END || collection_count(heap) == before + 1);
  before = collection_count(heap);
  strcat(heard, event == GC_EVENT_START ? "(" : event == GC_EVENT_END ? ")" : "f");
  errno = EDOM;
}

static NOINLINE void drop_finalizable(int count) {
  while (count--) CHECK(gc_set_finalizer(new_cell(heap, NULL, 0), count_run, &runs) == 0);
}

SCENARIO(a_private_heap_tells_only_its_own) {
  heap = heap_rooted_at(NULL, 0);
  CHECK(gc_heap_set_listener(heap, write_down, heard) == 0);
  must_collect(heap), must_collect(NULL), gc_heap_safepoint(heap);
  drop_finalizable(3);
  must_pack(heap);
  CHECK(gc_heap_set_listener(heap, NULL, NULL) == 0);
  must_collect(heap);
  CHECKF(strcmp(heard, "()()f") == 0 && runs == 3 && errno != EDOM, "%s", heard);
  CHECK_ERROR(gc_heap_set_listener((gc_heap *)heard, write_down, NULL), -1, EINVAL);
}

SCENARIO(an_allocation_gives_notice_of_finalizers) {
  CHECK(gc_heap_set_listener(NULL, write_down, heard) == 0);
  drop_finalizable(100);
  while (collection_count(NULL) == 0) gc_alloc(64);
  CHECKF(strcmp(heard, "()f") == 0 && runs == 0, "%s", heard);
  CHECK(gc_run_finalizers() >= MOST_OF(100));
}

static void meddle(gc_event event, void *context) {
  write_down(event, context);
  int before = runs;
  free(opaque_pointer(malloc(MIB)));
  CHECK(new_cell(heap, NULL, 0) && gc_heap_pack(heap) == 0 && gc_heap_finalize_all(heap) == 0 && runs == before);
  if (!heap) return;
  CHECK_ERROR(gc_heap_leave(heap, NULL, NULL), -1, EBUSY);
  CHECK_ERROR((gc_heap_destroy(heap), 0), 0, EBUSY);
}

SCENARIO_WITH(a_listener_starts_nothing, "collect_every=1:collect_at_limit=1") {
  for (int round = 0; round < 2; round++) {
    uint64_t before = collection_count(heap);
    CHECK(gc_heap_set_listener(heap, meddle, heard) == 0);
    drop_finalizable(20);
    CHECK(collection_count(heap) - before == 20 && count_of(heard, "()") == 20 && strchr(heard, 'f'));
    CHECK(gc_heap_set_listener(heap, NULL, NULL) == 0 && gc_heap_enter(heap = heap_rooted_at(NULL, 0)) == 0);
    heard[0] = 0;
  }
}

static void set_another(void *block, void *context UNUSED) { CHECK(gc_set_finalizer(block, count_run, &runs) == 0); }

SCENARIO(shutdown_runs_every_finalizer_once) {
  for (int round = 0; round < 2; round++, heap = heap_rooted_at(NULL, 0), runs = 0) {
    struct cell *cell = new_cell(heap, NULL, 7);
    CHECK(gc_pin(cell) == 0 && gc_set_finalizer(cell, set_another, NULL) == 0);
    drop_finalizable(10);
    CHECK(gc_heap_finalize_all(heap) == 12 && runs == 11 && is_cell(cell, 7));
    CHECK(gc_unpin(cell) == 0 && gc_heap_finalize_all(heap) == 0);
    must_collect(heap);
    CHECK(runs == 11);
  }
  CHECK_ERROR(gc_heap_finalize_all((gc_heap *)heard), 0, EINVAL);
}
