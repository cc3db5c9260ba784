// When finalizers run, what they may do, and how they follow their block. Private heaps make the counts exact.
#include "cells.h"
#include "scenario.h"

enum { N = 1000 };
static gc_heap *heap;
static struct cell *root;
static int runs;

static struct cell *finalizable(gc_finalizer_fn finalizer, void *context) {
  struct cell *cell = new_cell(heap, NULL, 7);
  CHECK(gc_set_finalizer(cell, finalizer, context) == 0);
  return cell;
}

SCENARIO(the_block_outlasts_its_finalizer_by_one_collection) {
  heap = heap_rooted_at(NULL, 0);
  finalizable(count_run, &runs);
  gc_collect();
  CHECK(gc_run_finalizers() == 0 && runs == 0);
  gc_heap_collect(heap);
  CHECK(runs == 1);
  gc_heap_collect(heap);
  CHECK(runs == 1 && live_bytes(heap) == 0);
}

SCENARIO(the_last_one_set_is_the_one_that_runs) {
  int replaced = 0;
  heap = heap_rooted_at(NULL, 0);
  CHECK(gc_set_finalizer(finalizable(count_run, &replaced), count_run, &runs) == 0);
  CHECK(gc_set_finalizer(new_cell(heap, NULL, 0), NULL, NULL) == 0);
  gc_heap_pack(heap);
  CHECK(runs == 1 && replaced == 0);
}

SCENARIO(the_context_is_not_traced) {
  heap = heap_rooted_at(&root, 0);
  struct cell *context = new_cell(heap, NULL, 0);
  root = finalizable(count_run, context);
  gc_heap_collect(heap);
  CHECK(!gc_base(context));
}

static void set_again(void *block, void *context) {
  CHECK(is_cell(block, 7));
  if (++runs < 3) CHECK(gc_set_finalizer(block, set_again, context) == 0);
}

SCENARIO(a_finalizer_may_set_a_new_one) {
  heap = heap_rooted_at(NULL, 0);
  finalizable(set_again, NULL);
  for (int round = 1; round <= 5; round++) gc_heap_collect(heap), CHECK(runs == (round < 3 ? round : 3));
}

static void resurrect(void *block, void *context UNUSED) { root = block, runs++; }

SCENARIO(a_resurrected_block_is_not_finalized_again) {
  heap = heap_rooted_at(&root, 0);
  finalizable(resurrect, NULL)->next = sparse_list(heap, N, 10);
  gc_heap_collect(heap);
  gc_heap_pack(heap);
  CHECK(runs == 1 && is_cell(root, 7));
  check_list(root->next, N);
  root = NULL;
  gc_heap_collect(heap);
  CHECK(runs == 1 && live_bytes(heap) == 0);
}

// Its own block stays in place, and those that still wait for their turn stay whole.
static void collect_inside(void *block, void *context UNUSED) {
  static int inside;
  CHECK(!inside++);
  if (++runs % 10 == 1) {
    sparse_list(heap, 100, 10);
    gc_heap_pack(heap);
    CHECK(gc_run_finalizers() == 0);
  }
  CHECK(is_cell(block, 7));
  check_list(((struct cell *)block)->next, 3);
  inside--;
}

static NOINLINE void make_collecting_finalizers(void) {
  for (int i = 0; i < 100; i++) {
    struct cell *list = sparse_list(heap, 3, 100);
    finalizable(collect_inside, NULL)->next = list;
  }
}

SCENARIO(a_finalizer_may_pack_a_private_heap) {
  heap = heap_rooted_at(NULL, 0);
  make_collecting_finalizers();
  gc_heap_collect(heap);
  CHECK(runs == 100 && gc_heap_verify(heap) == 0);
}

SCENARIO(a_finalizer_may_pack_the_process_heap) {
  make_collecting_finalizers();
  scrub();
  gc_collect();
  CHECK(runs >= MOST_OF(100) && gc_heap_verify(NULL) == 0);
}

static void free_own_block(void *block, void *context UNUSED) { gc_free(block), runs++; }
static void free_peer(void *block, void *context UNUSED) { gc_free(((struct cell *)block)->other), runs++; }

SCENARIO(a_finalizer_may_free_its_own_block) {
  heap = heap_rooted_at(NULL, 0);
  for (int i = 0; i < N; i++) finalizable(free_own_block, NULL);
  gc_heap_collect(heap);
  CHECK(runs == N && live_bytes(heap) == 0 && gc_heap_verify(heap) == 0);
}

SCENARIO(free_drops_a_finalizer_that_is_already_due) {
  heap = heap_rooted_at(NULL, 0);
  for (int i = 0; i < N; i++) {
    struct cell *one = finalizable(free_peer, NULL), *two = finalizable(free_peer, NULL);
    one->other = two, two->other = one;
  }
  gc_heap_collect(heap);
  CHECK(runs == N && gc_heap_verify(heap) == 0);
}

static void check_own_id(void *block, void *id) { CHECK(is_cell(block, (uintptr_t)id)), runs++; }

static NOINLINE void move_finalizable_cells(void) {
  root = sparse_list(heap, N, 50);
  for (struct cell **link = &root; *link; link = &(*link)->next) {
    CHECK(gc_set_finalizer(*link, check_own_id, (void *)(*link)->id) == 0);
    if ((*link)->id % 4 == 0) CHECK(*link = gc_realloc(*link, (*link)->id % 100 ? 500 : 100000));
  }
  gc_heap_pack(heap);
  CHECK(moved_bytes(heap) > 0 && runs == 0);
  check_list(root, N);
  for (struct cell *cell; (cell = root); cell->next = NULL) root = cell->next;
}

SCENARIO(they_follow_realloc_and_pack_in_a_private_heap) {
  heap = heap_rooted_at(&root, 0);
  move_finalizable_cells();
  gc_heap_collect(heap);
  CHECK(runs == N);
}

SCENARIO(they_follow_realloc_and_pack_in_the_process_heap) {
  move_finalizable_cells();
  scrub();
  gc_pack();
  CHECK(runs >= MOST_OF(N) && runs <= N);
}

static void *run_them(void *unused) {
  size_t count = gc_run_finalizers();
  CHECK(count >= MOST_OF(N) && count == (size_t)runs && gc_run_finalizers() == 0);
  return unused;
}

SCENARIO(those_found_by_an_allocation_wait_for_a_call) {
  for (uintptr_t i = 0; i < N; i++) CHECK(gc_set_finalizer(new_cell(NULL, NULL, i), check_own_id, (void *)i) == 0);
  scrub();
  while (collection_count(NULL) < 3) new_cell(NULL, NULL, 0);
  CHECK(runs == 0);
  join_thread(start_thread(run_them, 0));
}

SCENARIO(a_safepoint_that_collects_runs_them) {
  heap = heap_rooted_at(NULL, 0);
  finalizable(count_run, &runs);
  for (int i = 0; i < 10000; i++) CHECK(gc_heap_alloc(heap, GC_LEAF, 4096));
  CHECK(runs == 0 && gc_heap_safepoint(heap) > 0 && runs == 1);
}

static void check_referents(void *block, void *context UNUSED) { check_list(((struct cell *)block)->next, 5), runs++; }

SCENARIO(destroy_runs_all_that_remain_before_it_frees) {
  heap = heap_rooted_at(&root, 0);
  for (int i = 0; i < 4; i++) {
    struct cell *cell = finalizable(check_referents, NULL);
    cell->next = sparse_list(heap, 5, 1);
    if (i == 0) root = cell;
    if (i == 1) CHECK(gc_pin(cell) == 0);
    if (i == 2) CHECK(gc_heap_enter(heap) == 0);
  }
  gc_free(finalizable(check_referents, NULL));
  gc_heap_destroy(heap);
  CHECK(runs == 4 && !gc_base(root));
}

static void make_another(void *block UNUSED, void *context UNUSED) { finalizable(count_run, &runs); }

SCENARIO(destroy_runs_those_that_its_finalizers_set) {
  heap = heap_rooted_at(NULL, 0);
  for (int i = 0; i < N; i++) finalizable(make_another, NULL);
  gc_heap_destroy(heap);
  CHECK(runs == N);
}
