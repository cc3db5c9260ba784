// What leaving a road keeps, drops, clears and leaves alone.
#include "cells.h"
#include "scenario.h"

static gc_heap *heap;
static struct cell *root, *result;
static int root_calls, runs;

static void roots(gc_visitor *visitor, void *context UNUSED) {
  INCREMENT(root_calls);
  visit_slot(visitor, &root);
  visit_slot(visitor, &result);
}

static void open_heap(size_t limit) { CHECK(heap = gc_heap_new(limit, roots, NULL)); }
static void enter(void) { CHECK(gc_heap_enter(heap) == 0); }
static void leave_keeping(void *slot) { CHECK(gc_heap_leave(heap, slot ? visit_slot : NULL, slot) == 0); }

SCENARIO(a_thousand_deep) {
  open_heap(0);
  static struct cell *own[1000];
  for (int depth = 0; depth < 1000; depth++) enter(), own[depth] = new_cell(heap, NULL, depth);
  for (int depth = 999; depth >= 0; depth--) {
    CHECK(is_cell(own[depth], depth));
    result = new_cell(heap, result, depth);
    leave_keeping(&result);
    CHECK(live_bytes(heap) == 1000 * sizeof *root);
  }
  check_list(result, 1000);
  CHECK(gc_heap_leave(heap, NULL, NULL) == -1 && gc_heap_verify(heap) == 0);
}

SCENARIO(what_is_kept_belongs_to_the_enclosing_road) {
  open_heap(0);
  enter(), enter();
  result = sparse_list(heap, 100, 3);
  CHECK(result->other = try_cell(heap, MIB, NULL, 9));
  leave_keeping(&result);
  enter();
  leave_keeping(NULL);
  check_list(result, 100);
  CHECK(is_cell(result->other, 9));
  leave_keeping(NULL);
  CHECK(!gc_base(result) && live_bytes(heap) == 0);
}

static void never_trace(gc_visitor *visitor UNUSED, void *block UNUSED, void *context UNUSED) {
  FAIL("an older block was traced");
}

SCENARIO(leave_calls_no_roots_and_traces_no_older_block) {
  open_heap(0);
  root = gc_heap_alloc(heap, register_type((gc_type_info){.name = "older", .trace = never_trace}), 32);
  struct cell *unreachable = new_cell(heap, NULL, 5), *older = root;
  CHECK(gc_pin(root) == 0 && gc_set_finalizer(unreachable, count_run, &runs) == 0);
  enter();
  result = new_cell(heap, root, 1);
  leave_keeping(&result);
  CHECK(root_calls == 0 && runs == 0 && is_cell(result, 1) && result->next == older && is_cell(unreachable, 5));
}

SCENARIO(a_pinned_block_keeps_its_place_its_pin_and_its_referents) {
  open_heap(0);
  enter(), enter();
  struct cell *pinned = sparse_list(heap, 1000, 10);
  CHECK(gc_pin(pinned) == 0);
  leave_keeping(NULL), leave_keeping(NULL);
  check_list(pinned, 1000);
  CHECK(live_bytes(heap) == 1000 * sizeof *root && gc_unpin(pinned) == 0);
}

SCENARIO(small_results_do_not_each_keep_a_page) {
  open_heap(4 * MIB);
  for (int id = 19999; id >= 0; id--) {
    enter();
    sparse_list(heap, 10, 1);
    result = new_cell(heap, result, id);
    leave_keeping(&result);
  }
  check_list(result, 20000);
}

SCENARIO(a_pack_keeps_each_block_in_its_road) {
  open_heap(0);
  root = sparse_list(heap, 3000, 10);
  enter();
  root->other = sparse_list(heap, 2000, 10);
  enter();
  result = sparse_list(heap, 1000, 10);
  gc_heap_pack(heap);
  CHECK(moved_bytes(heap) > 0 && live_bytes(heap) == 6000 * sizeof *root && must_audit(heap) == 0);
  check_list(result, 1000);
  result = NULL;
  leave_keeping(NULL);
  CHECK(live_bytes(heap) == 5000 * sizeof *root);
  check_list(root->other, 2000);
  root->other = NULL;
  leave_keeping(NULL);
  CHECK(live_bytes(heap) == 3000 * sizeof *root && gc_heap_verify(heap) == 0);
  check_list(root, 3000);
}

SCENARIO(a_hole_in_an_older_page_takes_no_new_block_out_of_the_road) {
  open_heap(0);
  root = sparse_list(heap, 1000, 4);
  struct cell *older = new_cell(heap, NULL, 0);
  enter();
  gc_free(older);
  gc_heap_collect(heap);
  sparse_list(heap, 5000, 1);
  leave_keeping(NULL);
  CHECK(live_bytes(heap) == 1000 * sizeof *root);
}

SCENARIO(realloc_keeps_the_road) {
  open_heap(0);
  root = new_cell(heap, NULL, 1);
  enter();
  struct cell *middle = new_cell(heap, NULL, 2);
  enter();
  CHECK((root = gc_realloc(root, 300000)) && (middle = gc_realloc(middle, 500)));
  leave_keeping(NULL);
  CHECK(is_cell(root, 1) && is_cell(middle, 2));
  leave_keeping(NULL);
  CHECK(is_cell(root, 1) && !gc_base(middle));
}

static struct cell *watched[2];

static void keep_and_watch(gc_visitor *visitor, void *slot) {
  for (int i = 0; i < 2; i++) watched[i] = gc_visit_weak(visitor, watched[i]);
  visit_slot(visitor, slot);
}

SCENARIO(a_weak_visit_by_keep_follows_or_clears) {
  open_heap(0);
  enter();
  watched[0] = new_cell(heap, NULL, 0);
  watched[1] = result = new_cell(heap, NULL, 1);
  CHECK(gc_heap_leave(heap, keep_and_watch, &result) == 0);
  CHECK(!watched[0] && watched[1] == result && is_cell(result, 1));
}

SCENARIO(kept_weak_references_see_which_keys_died) {
  open_heap(0);
  root = new_cell(heap, NULL, 0);
  enter();
  result = sparse_list(heap, 3, 1);
  struct cell *keys[] = {root, result, new_cell(heap, NULL, 0)};
  for (struct cell *cell = result; cell; cell = cell->next)
    cell->other = (void *)gc_weak_new(keys[cell->id], new_cell(heap, NULL, 10 + cell->id));
  leave_keeping(&result);
  gc_weak *older = (void *)result->other, *kept = (void *)result->next->other,
          *dead = (void *)result->next->next->other;
  CHECK(gc_weak_key(older) == root && is_cell(gc_weak_value(older), 10));
  CHECK(gc_weak_key(kept) == result && is_cell(gc_weak_value(kept), 11));
  CHECK(!gc_weak_key(dead) && !gc_weak_value(dead));
}

SCENARIO(a_dropped_weak_reference_is_forgotten_by_its_older_key) {
  open_heap(0);
  root = new_cell(heap, NULL, 0);
  enter();
  for (int i = 0; i < 1000; i++) CHECK(gc_weak_new(root, NULL));
  leave_keeping(NULL);
  result = sparse_list(heap, 5000, 1);
  gc_free(root);
  check_list(result, 5000);
  CHECK(live_bytes(heap) == 5000 * sizeof *root && gc_heap_verify(heap) == 0);
}

static void check_referents(void *block, void *context UNUSED) {
  check_list(((struct cell *)block)->next, 100), runs++;
}

SCENARIO(finalizers_run_for_the_dropped_and_follow_the_kept) {
  open_heap(0);
  enter();
  for (int i = 0; i < 10; i++) {
    result = new_cell(heap, sparse_list(heap, 100, 10), 0);
    CHECK(gc_set_finalizer(result, check_referents, NULL) == 0);
  }
  leave_keeping(&result);
  CHECK(runs == 9);
  result = NULL;
  gc_heap_collect(heap);
  CHECK(runs == 10 && gc_heap_verify(heap) == 0);
}

static void keep_stack(gc_visitor *visitor, void *context UNUSED) { gc_visit_stack(visitor); }

SCENARIO(keep_may_be_conservative) {
  open_heap(0);
  enter();
  struct cell *volatile held = sparse_list(heap, 1000, 10);
  CHECK(gc_heap_leave(heap, keep_stack, NULL) == 0);
  check_list(held, 1000);
}

SCENARIO(leave_adjusts_no_count) {
  gc_type counted = register_type((gc_type_info){
      .name = "counted", .pointer_words = 3, .count_offset = offsetof(struct cell, id), .count_size = 8});
  open_heap(0);
  root = gc_heap_alloc(heap, counted, sizeof *root);
  enter();
  result = gc_heap_alloc(heap, counted, sizeof *root);
  root->id = result->id = 2;
  new_cell(heap, root, 0)->other = result;
  leave_keeping(&result);
  CHECK(root->id == 2 && result->id == 2);
}
