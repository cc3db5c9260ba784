// Young collections free new garbage and nothing else, while they pay.
// options: pause=2ms
#include "measure.h"
#include "scenario.h"
#include "slices.h"

enum { CELLS = 1500000 };
static struct cell *list;

static gc_heap *start(gc_heap *heap) {
  list = sparse_list(heap, CELLS, 1);
  must_collect(heap);
  if (pause_mode(heap) == GC_PAUSE_REFUSED) require_slices(heap);
  return heap;
}

static gc_heap *start_private(void) {
  gc_heap *heap = heap_rooted_at(&list, 0);
  CHECK(test_barrier = gc_heap_barrier(heap));
  return start(heap);
}

static void allocate(gc_heap *heap, size_t bytes) {
  for (size_t i = 0; i < bytes / 1024; i++) {
    CHECK(gc_heap_alloc(heap, GC_LEAF, 1024));
    if (heap) gc_heap_safepoint(heap);
  }
}

// Whether they pay is a matter of time, so a whole collection may come between. Then these try again.
static void free_only_new_garbage(gc_heap *heap) {
  for (uint64_t wholes = 0; wholes != whole_count(heap);) {
    must_collect(heap);
    uint64_t committed = committed_bytes(heap), old = hide(list->next);
    wholes = whole_count(heap);
    SET(list->next, list->next->next);
    for (int i = 0; i < 8; i++) until_young(heap);
    if (wholes != whole_count(heap)) continue;
    CHECK(gc_base(show(old)));
    at_most("KiB of growth", ((long)committed_bytes(heap) - (long)committed) / 1024, 3 * KIB);
  }
  for (struct cell *cell = list; cell; cell = cell->next) CHECK(is_cell(cell, cell->id));
}

SCENARIO(with_a_barrier) { free_only_new_garbage(start_private()); }
SCENARIO(tracked_by_the_kernel) { free_only_new_garbage(start(NULL)); }

SCENARIO(they_stop_while_all_survives_and_come_back) {
  gc_heap *heap = start_private();
  while (whole_count(heap) == 1) {
    SET(list->other, new_cell(heap, list->other, 0));
    gc_heap_safepoint(heap);
  }
  uint64_t tried = young_count(heap);
  CHECKF(tried < 40, "%ju young collections", tried);
  until_young(heap);
}

static int finalized;

SCENARIO(old_garbage_dies_in_the_end) {
  gc_heap *heap = start_private();
  CHECK(gc_set_finalizer(list->next, count_run, &finalized) == 0);
  list->next = NULL;
  allocate(heap, 20 * CELLS * sizeof *list);
  CHECK(finalized == 1);
}

SCENARIO(weak_references_and_finalizers_of_new_blocks_settle) {
  static gc_weak *dead[100], *kept;
  start(NULL);
  kept = gc_weak_new(list, stamped(1));
  for (size_t i = 0; i < COUNT(dead); i++) {
    void *key = stamped(i);
    CHECK(gc_set_finalizer(key, count_run, &finalized) == 0 && (dead[i] = gc_weak_new(key, NULL)));
  }
  scrub();
  until_young(NULL);
  gc_run_finalizers();
  int cleared = 0;
  for (size_t i = 0; i < COUNT(dead); i++) cleared += !gc_weak_key(dead[i]);
  CHECK(finalized >= MOST_OF(100) && cleared == finalized && intact(gc_weak_value(kept), 1));
}

struct handle {
  struct cell *held;
  int is_closed;
};

static void trace_handle(gc_visitor *visitor, void *block, void *context UNUSED) {
  CHECKF(!((struct handle *)block)->is_closed, "a dead block was traced after its finalizer");
  visit_slot(visitor, block);
}

static void close_handle(void *block, void *context UNUSED) { ((struct handle *)block)->is_closed = ++finalized; }
static void revive_cell(void *block, void *context UNUSED) { SET(list->other, (struct cell *)block); }

SCENARIO(a_finalized_block_dies_young_unless_it_is_revived) {
  gc_heap *heap = heap_rooted_at(&list, 0);
  struct handle *handle =
      gc_heap_alloc(start(heap), register_type((gc_type_info){.trace = trace_handle}), sizeof *handle);
  CHECK(gc_set_finalizer(handle, close_handle, NULL) == 0);
  CHECK(gc_set_finalizer(new_cell(heap, new_cell(heap, NULL, 1), 0), revive_cell, NULL) == 0);
  until_young(heap);
  CHECK(finalized == 1);
  until_young(heap);
  CHECK(gc_type_of(handle) == 0);
  check_list(list->other, 2);
}

static void collect_and_close(void *block, void *heap) {
  must_collect(heap);
  close_handle(block, NULL);
}

static void allocate_and_close(void *block, void *heap) {
  until_young(heap);
  close_handle(block, NULL);
}

SCENARIO(a_block_that_is_old_when_its_finalizer_ends_is_not_traced_again) {
  gc_heap *heap = start(heap_rooted_at(&list, 0));
  gc_type type = register_type((gc_type_info){.trace = trace_handle});
  void (*closers[])(void *, void *) = {collect_and_close, allocate_and_close, close_handle};
  for (int i = 0; i < (int)COUNT(closers); i++) {
    CHECK(gc_set_finalizer(list->other = gc_heap_alloc(heap, type, sizeof(struct handle)), closers[i], heap) == 0);
    if (closers[i] == close_handle) must_collect(heap);
    list->other = NULL;
    closers[i] == close_handle ? CHECK(gc_heap_finalize_all(heap) == 1) : (void)must_collect(heap);
    CHECK(finalized == i + 1);
    until_young(heap);
  }
}

static int stage;

static void *store_slowly(void *unused) {
  gc_inhibit();
  list->other = stamped(1);
  STORE(stage, 1);
  while (LOAD(stage) != 2) usleep(100);
  gc_inline_written(test_barrier, &list->other, sizeof list->other);
  gc_allow();
  return unused;
}

SCENARIO(a_fork_comes_between_a_store_and_its_barrier) {
  CHECK(test_barrier = gc_heap_barrier(NULL));
  start(NULL);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, store_slowly, NULL) == 0);
  while (!LOAD(stage)) usleep(100);
  pid_t child = fork();
  if (child == 0) {
    until_young(NULL);
    until_young(NULL);
    _exit(!intact(list->other, 1));
  }
  STORE(stage, 2);
  CHECK(pthread_join(thread, NULL) == 0 && wait_for_child(child) == 0);
}

SCENARIO(a_child_starts_over_and_its_parent_misses_nothing) {
  start(NULL);
  until_young(NULL);
  list->other = stamped(1);
  scrub();
  pid_t child = fork();
  if (child == 0) {
    until_young(NULL);
    check_list(list, CELLS);
    _exit(!intact(list->other, 1));
  }
  CHECK(wait_for_child(child) == 0);
  until_young(NULL);
  CHECK(intact(list->other, 1));
}
