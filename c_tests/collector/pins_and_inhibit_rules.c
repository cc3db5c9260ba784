// Pins nest deeply and go with their block; gc_inhibit binds every thread, but only in the process heap.
#include "cells.h"
#include "scenario.h"

enum { N = 1000 };

SCENARIO(a_pin_is_a_root_until_the_last_unpin) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  struct cell *pinned = sparse_list(heap, N, 20);
  for (int i = 0; i < 70000; i++) CHECK(gc_pin(pinned) == 0);
  for (int i = 1; i < 70000; i++) CHECK(gc_unpin(pinned) == 0);
  gc_heap_pack(heap);
  check_list(pinned, N);
  CHECK(gc_unpin(pinned) == 0 && gc_heap_collect(heap) > 0 && live_bytes(heap) == 0);
}

SCENARIO(free_drops_pins) {
  static struct cell *cells[N];
  gc_heap *heaps[] = {NULL, heap_rooted_at(NULL, 0)};
  for (size_t h = 0; h < COUNT(heaps); h++) {
    for (int i = 0; i < N; i++) CHECK(gc_pin(cells[i] = new_cell(heaps[h], NULL, i)) == 0 && gc_pin(cells[i]) == 0);
    for (int i = 0; i < N; i++) i % 2 ? gc_free(cells[i]) : free(cells[i]);
    for (int i = 0; i < 5 * N; i++) CHECK_ERROR(gc_unpin(new_cell(heaps[h], NULL, i)), -1, EINVAL);
  }
  gc_heap_collect(heaps[1]);
  CHECK(live_bytes(heaps[1]) == 0);
}

SCENARIO(a_pin_stays_through_realloc_in_place) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  struct cell *cell = try_cell(heap, MIB, NULL, 1);
  CHECK(gc_pin(cell) == 0 && gc_realloc(cell, 100) == cell);
  must_pack(heap);
  CHECK(is_cell(cell, 1) && gc_unpin(cell) == 0);
}

SCENARIO(only_a_pin_keeps_a_block_for_another_heap) {
  static struct cell *holders;
  static uintptr_t hidden[2 * N];
  gc_heap *heap = heap_rooted_at(&holders, 0);
  for (int i = 0; i < 2 * N; i++) {
    holders = new_cell(heap, holders, i);
    hidden[i] = hide(holders->other = stamped(i));
    if (i < N) CHECK(gc_pin(holders->other) == 0);
  }
  collect_checked();
  CHECK(gone(hidden, N, 0) == 0 && gone(hidden + N, N, N) >= MOST_OF(N) && is_cell(holders, 2 * N - 1));

  void **outside = gc_alloc(16);
  CHECK(gc_pin(outside[0] = new_cell(heap, NULL, 1)) == 0 && (outside[1] = new_cell(heap, NULL, 2)));
  gc_heap_collect(heap);
  CHECK(is_cell(outside[0], 1) && !gc_base(outside[1]));
}

static void *try_to_collect(void *unused) {
  for (int i = 0; i < 10000; i++) CHECK(gc_alloc_leaf(4096));
  CHECK(gc_collect() == 0 && gc_pack() == 0 && gc_heap_collect(NULL) == 0 && gc_heap_pack(NULL) == 0);
  CHECK(gc_heap_safepoint(NULL) == 0 && collection_count(NULL) == 0 && live_bytes(NULL) >= 10000 * 4096);
  return unused;
}

SCENARIO(inhibit_binds_every_thread_but_no_private_heap) {
  gc_inhibit();
  join_thread(start_thread(try_to_collect, 0));
  gc_heap *heap = heap_rooted_at(NULL, 0);
  struct cell *garbage = new_cell(heap, NULL, 0);
  CHECK(gc_heap_collect(heap) > 0 && !gc_base(garbage));
  gc_allow();
  for (int i = 0; i < 1000; i++) CHECK(gc_alloc_leaf(4096));
  CHECK(collection_count(NULL) > 0);
}
