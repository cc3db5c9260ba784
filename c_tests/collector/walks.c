// A walk shows every collectable block once, whatever its callback allocates, frees or asks for.
#include "cells.h"
#include "scenario.h"

enum { CELLS = 5000 };
static struct cell *list;
static gc_heap *heap;
static int seen[CELLS], others, calls;

static int note(void *block, void *context UNUSED) {
  struct cell *cell = block;
  CHECK(gc_base(block) == block && gc_type_of(block) != 0);
  if (gc_type_of(block) == cell_type() && cell->id < CELLS && is_cell(cell, cell->id))
    seen[cell->id]++;
  else
    others++;
  return 0;
}

static void walk_sees_each_cell_once(gc_block_fn each) {
  CHECK(gc_heap_walk(heap, each, NULL) == 0);
  for (int i = 0; i < CELLS; i++) CHECKF(seen[i] == 1, "cell %d was shown %d times", i, seen[i]);
}

static void shows_all_kinds(void) {
  list = sparse_list(heap, CELLS, 1);
  CHECK(opaque_pointer(malloc(32)) && gc_pin(gc_heap_alloc(heap, GC_LEAF, MIB)) == 0);
  CHECK(gc_pin(gc_heap_alloc(heap, GC_CONSERVATIVE, 100 * KIB)) == 0 && gc_pin(gc_weak_new(list, NULL)) == 0);
  gc_free(gc_heap_alloc(heap, GC_LEAF, 16));
  walk_sees_each_cell_once(note);
  CHECKF(others == 3, "%d other blocks", others);
}

SCENARIO(the_process_heap) { shows_all_kinds(); }

SCENARIO(a_private_heap_with_a_road) {
  CHECK(gc_heap_enter(heap = heap_rooted_at(&list, 0)) == 0);
  shows_all_kinds();
}

static int stop_at_third(void *block UNUSED, void *context) { return ++*(int *)context == 3; }

SCENARIO(it_stops_when_told) {
  list = sparse_list(NULL, CELLS, 1);
  CHECK(gc_heap_walk(NULL, stop_at_third, &calls) == 0 && calls == 3);
  must_collect(NULL);
}

static int allocate_and_pack(void *block, void *context) {
  CHECK(new_cell(heap, NULL, CELLS) && gc_heap_alloc(heap, GC_LEAF, 2000) && gc_heap_pack(heap) == 0);
  return note(block, context);
}

static void holds_still(void) {
  list = sparse_list(heap, CELLS, 4);
  scrub();
  must_collect(heap);
  uint64_t collections = collection_count(heap);
  walk_sees_each_cell_once(allocate_and_pack);
  CHECK(collection_count(heap) == collections && must_pack(heap) > 0);
  check_list(list, CELLS);
}

SCENARIO(the_process_heap_holds_still_meanwhile) { holds_still(); }

static void try_to_collect(void *unused UNUSED) {
  uint64_t before = collection_count(NULL);
  gc_collect();
  CHECK(collection_count(NULL) == before);
}

static int fork_and_collect(void *block UNUSED, void *context UNUSED) {
  CHECK(in_child(try_to_collect, NULL)->status == 0);
  return ++calls;
}

SCENARIO(so_does_its_copy_in_the_child_of_a_fork) {
  list = new_cell(NULL, NULL, 0);
  CHECK(gc_heap_walk(NULL, fork_and_collect, NULL) == 0 && calls == 1);
}

SCENARIO(so_does_a_private_one) {
  heap = heap_rooted_at(&list, 0);
  holds_still();
}

static int leave_and_destroy(void *block, void *context) {
  if (calls++ == 10) CHECK(gc_heap_leave(heap, visit_slot, &list) == 0);
  CHECK_ERROR((gc_heap_destroy(heap), 0), 0, EBUSY);
  return note(block, context);
}

SCENARIO_WITH(a_road_is_left_with_no_move_and_the_heap_stays, "move=always") {
  CHECK(gc_heap_enter(heap = heap_rooted_at(&list, 0)) == 0);
  list = sparse_list(heap, CELLS, 1);
  walk_sees_each_cell_once(leave_and_destroy);
}

static int free_all(void *block UNUSED, void *context UNUSED) {
  for (struct cell *next; list; list = next) next = list->next, gc_free(list);
  return calls++, 0;
}

SCENARIO(freed_blocks_are_skipped) {
  list = sparse_list(heap = heap_rooted_at(&list, 0), CELLS, 1);
  CHECK(gc_heap_walk(heap, free_all, NULL) == 0 && calls == 1);
}

static void walk_from_callback(gc_visitor *visitor UNUSED, void *block UNUSED, void *context UNUSED) {
  CHECK_ERROR(gc_heap_walk(heap, note, NULL), -1, EBUSY);
  CHECK_ERROR(gc_heap_walk(NULL, note, NULL), -1, EBUSY);
  INCREMENT(calls);
}

SCENARIO(bad_walks_are_refused) {
  gc_type walker = register_type((gc_type_info){.trace = walk_from_callback});
  heap = heap_rooted_at(NULL, 0);
  CHECK(gc_pin(gc_heap_alloc(heap, walker, 16)) == 0 && gc_pin(gc_alloc_typed(walker, 16)) == 0);
  must_collect(heap);
  must_collect(NULL);
  CHECK(calls == 2 && gc_heap_walk(heap, note, NULL) == 0);
  CHECK_ERROR(gc_heap_walk(heap, NULL, NULL), -1, EINVAL);
  CHECK_ERROR(gc_heap_walk((gc_heap *)&heap, note, NULL), -1, EINVAL);
}

static int is_done;

static void *churn(void *argument UNUSED) {
  for (int i = 1; !LOAD(is_done); i++) i % 20000 ? (void)gc_alloc(48) : (void)gc_pack();
  return NULL;
}

SCENARIO_WITH(beside_a_thread_that_packs, "move=always") {
  list = sparse_list(NULL, CELLS, 1);
  pthread_t thread = start_thread(churn, 0);
  for (int round = 0; round < 20; round++, usleep(2000)) {
    memset(seen, 0, sizeof seen);
    walk_sees_each_cell_once(note);
  }
  STORE(is_done, 1);
  join_thread(thread);
}
