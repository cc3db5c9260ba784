// With collect_at_limit=1, an allocation that would fit after a collection succeeds. Nothing moves, no finalizer runs,
// and the call's own arguments and results are kept.
#include "cells.h"
#include "scenario.h"

static void *kept;

static gc_heap *limited_heap(size_t limit) {
  gc_heap *heap = heap_rooted_at(&kept, limit);
  CHECK(gc_heap_set_option(heap, "collect_at_limit", "1") == 0);
  return heap;
}

// Takes all the room that is left.
static void fill_with_garbage(gc_heap *heap) {
  CHECK(gc_heap_set_option(heap, "collect_at_limit", "0") == 0);
  while (gc_heap_alloc(heap, GC_LEAF, 64 * KIB)) {
  }
  CHECK(gc_heap_set_option(heap, "collect_at_limit", "1") == 0);
}

SCENARIO_WITH(large_garbage_makes_room, "move=always") {
  uint64_t state = 1;
  gc_heap *heap = limited_heap(64 * MIB);
  void *first = kept = gc_heap_alloc(heap, GC_LEAF, 30 * MIB);
  for (int i = 0; i < 1000; i++)
    CHECKF(gc_heap_alloc(heap, GC_LEAF, (1 + next_random(&state) % 24) * MIB), "step %d failed", i);
  CHECK(kept == first && moved_bytes(heap) == 0);
}

SCENARIO(a_heap_full_of_live_blocks_still_refuses) {
  gc_heap *heap = limited_heap(MIB);
  CHECK_ERROR(gc_heap_alloc(heap, GC_LEAF, 2 * MIB), NULL, ENOMEM);
  CHECK(collection_count(heap) == 0);
  for (struct cell *cell; (cell = try_cell(heap, sizeof *cell, kept, 0));) kept = cell;
  CHECK(errno == ENOMEM && collection_count(heap) == 1 && thin_list(kept, 1) == MIB / sizeof(struct cell));
}

SCENARIO(finalizers_wait_for_a_safepoint) {
  int runs = 0;
  gc_heap *heap = limited_heap(MIB);
  CHECK(gc_set_finalizer(new_cell(heap, NULL, 1), count_run, &runs) == 0);
  for (int i = 0; i < 200000; i++) new_cell(heap, NULL, 2);
  CHECK(collection_count(heap) > 3 && runs == 0);
  gc_heap_safepoint(heap);
  CHECK(runs == 1);
}

SCENARIO(realloc_keeps_its_block) {
  gc_heap *heap = limited_heap(MIB);
  struct cell *cell = new_cell(heap, new_cell(heap, NULL, 1), 0);
  fill_with_garbage(heap);
  cell = gc_realloc(cell, 5000);
  CHECK(collection_count(heap) == 1);
  check_list(cell, 2);
}

SCENARIO(a_new_weak_reference_keeps_its_key_and_value) {
  gc_heap *heap = limited_heap(MIB);
  struct cell *key = try_cell(heap, 200, NULL, 1), *value = try_cell(heap, 200, NULL, 2);
  fill_with_garbage(heap);
  gc_weak *weak = gc_weak_new(key, value);
  CHECK(weak && collection_count(heap) == 1 && is_cell(gc_weak_key(weak), 1) && is_cell(gc_weak_value(weak), 2));
}

SCENARIO(alloc_many_keeps_what_it_has_made) {
  static void *blocks[10000];
  gc_heap *heap = limited_heap(MIB);
  CHECK(gc_heap_alloc(heap, GC_LEAF, 700 * KIB));
  CHECK(gc_heap_alloc_many(heap, GC_LEAF, 64, COUNT(blocks), blocks) == COUNT(blocks));
  CHECK(collection_count(heap) == 1 && live_bytes(heap) == 64 * COUNT(blocks));
}

SCENARIO(roads_stay_as_they_are) {
  gc_heap *heap = limited_heap(MIB);
  kept = new_cell(heap, NULL, 1);
  CHECK(gc_heap_enter(heap) == 0);
  kept = new_cell(heap, kept, 0);
  for (int i = 0; i < 200000; i++) new_cell(heap, NULL, 2);
  CHECK(gc_heap_leave(heap, visit_slot, &kept) == 0 && live_bytes(heap) == 2 * sizeof(struct cell));
  check_list(kept, 2);
}

SCENARIO_WITH(collect_every_tries_such_allocations_only, "collect_every=10") {
  gc_heap *plain = heap_rooted_at(NULL, 0), *heap = limited_heap(0);
  for (int i = 0; i < 100; i++) CHECK(new_cell(plain, NULL, 0) && new_cell(heap, NULL, 0));
  CHECK(collection_count(plain) == 0 && collection_count(heap) == 10);
}
