// A large heap is swept after the pause, while the program runs. No call can tell.
#include "manual.h"
#include "scenario.h"
#include "slices.h"

enum { CELLS = 1000000, WATCHED = 2000, STEP = CELLS / WATCHED, LIMIT = 3 * CELLS * 32 };
static struct cell *list;
static uintptr_t dead[WATCHED], large;

// Returns just after the pause that has found a cell in each of the heap's pages dead. Only allocation sweeps them.
static gc_heap *until_unswept(void) {
  gc_heap *heap = heap_rooted_at(&list, LIMIT);
  CHECK((test_barrier = gc_heap_barrier(heap)) && gc_heap_set_option(heap, "pause", "200us") == 0);
  list = sparse_list(heap, CELLS, 1);
  SET(list->other, (struct cell *)gc_heap_alloc(heap, GC_LEAF, MIB));
  collect_and_drop_marks(heap);
  large = hide(EXCHANGE(list->other, NULL));
  int count = 0;
  for (struct cell *cell = list; count < WATCHED; cell = cell->next) {
    if (cell->id % STEP) continue;
    dead[count++] = hide(cell->next);
    SET(cell->next, cell->next->next);
  }
  until_collections(heap, 1);
  CHECKF(live_bytes(heap) > 3 * CELLS * sizeof *list / 2, "the sweep is over already");
  return heap;
}

SCENARIO(a_dead_block_is_gone_at_once) {
  until_unswept();
  for (int i = 0; i < WATCHED; i++) CHECK(!gc_base(show(dead[i])) && gc_pin(show(dead[i])) == -1);
  CHECK(!gc_base(show(large)) && !gc_base((char *)show(large) + MIB / 2));
  for (struct cell *cell = list; cell; cell = cell->next) CHECK(is_cell(cell, cell->id));
}

SCENARIO(its_room_serves_an_allocation_at_the_limit) { CHECK(gc_heap_alloc(until_unswept(), GC_LEAF, LIMIT / 5 * 3)); }

static void free_dead(void *block) { gc_free(blame(block)); }

SCENARIO(freeing_a_dead_block_is_caught) {
  until_unswept();
  check_abort(in_child(free_dead, show(dead[WATCHED / 2])), "free", "a hunk");
  check_abort(in_child(free_dead, show(large)), "free", "a large block");
}

SCENARIO(a_live_block_can_be_freed_and_roads_left) {
  gc_heap *heap = until_unswept();
  CHECK(gc_heap_enter(heap) == 0 && new_cell(heap, NULL, 0) && gc_heap_leave(heap, NULL, NULL) == 0);
  while (list) gc_free(EXCHANGE(list, list->next));
  CHECK(gc_heap_verify(heap) == 0);
  must_collect(heap);
  CHECK(live_bytes(heap) == 0);
}

// The next collection starts with the marks that the sweep has left, and that frees and claims have changed since.
SCENARIO(a_freed_block_keeps_nothing) {
  static void *holders[WATCHED];
  list = sparse_list(NULL, CELLS, 1);
  for (int i = 0; i < WATCHED; i++) holders[i] = new_cell(NULL, stamped(i), 0), dead[i] = hide(*(void **)holders[i]);
  must_collect(NULL);
  for (int i = 0; i < WATCHED; i++) gc_free(holders[i]);
  scrub();
  CHECK(must_collect(NULL) >= MOST_OF(WATCHED) * 48 && gone(dead, WATCHED, 0) >= MOST_OF(WATCHED));
}

static int is_done;

// Its blocks lie among the garbage, so it looks them up, resizes and frees them while another thread sweeps.
static void *use_blocks(void *seed) {
  struct cell *own[WATCHED] = {0};
  for (uint64_t random = (uintptr_t)seed; !LOAD(is_done);) {
    size_t i = next_random(&random) % WATCHED, size = random_size(&random, next_random(&random) % 512 ? 9 : 20);
    if (!own[i]) {
      CHECK(own[i] = try_cell(NULL, sizeof *list + size, NULL, i));
    } else if (next_random(&random) % 4 == 0) {
      gc_free(EXCHANGE(own[i], NULL));
    } else {
      CHECK(is_cell(own[i], i) && (own[i] = gc_realloc(own[i], sizeof *list + size)) && stamped(i));
    }
  }
  return NULL;
}

SCENARIO(threads_use_their_blocks_meanwhile) {
  list = sparse_list(NULL, CELLS / 2, 2);
  pthread_t threads[3];
  for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(use_blocks, i);
  for (int i = 0; i < 30; i++) must_collect(NULL), usleep(2000);
  STORE(is_done, 1);
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
  CHECK(gc_heap_verify(NULL) == 0);
  check_list(list, CELLS / 2);
}

static void *free_cells(void *unused) {
  for (struct cell *cell = list; cell && !LOAD(is_done); cell = cell->next) gc_free(EXCHANGE(cell->other, NULL));
  return unused;
}

// A fork may come between a remote free and the telling of the page's owner.
SCENARIO(a_child_counts_the_frees_that_its_fork_cut_short) {
  list = sparse_list(NULL, CELLS / 2, 1);
  for (int round = 0; round < 4; round++) {
    for (struct cell *cell = list; cell; cell = cell->next)
      cell->other = cell->other ?: cell->id % 128 ? NULL : gc_alloc(8000);
    must_collect(NULL);
    pthread_t thread = start_thread(free_cells, 0);
    for (int i = 0; i < 3; i++) {
      pid_t child = fork();
      if (child == 0) must_collect(NULL), _exit(gc_heap_verify(NULL) != 0);
      usleep(100);
    }
    join_thread(thread);
    for (int status; wait(&status) > 0;) CHECK(status == 0);
  }
}
