// A thread is halted after each instruction, as it moves the only pointers to blocks between old ones. There a
// collection with a pause target goes on, to its end and beyond, and loses none of them.
// options: pause=400us:decay=never
// timeout: 300
#include "scenario.h"
#include "slices.h"
#include "stepping.h"

enum { CELLS = 300000, TURNS = 3 };
static struct cell *list;
// Hidden, so that the two holders are marked first and last.
static uintptr_t first, last;

static void move_blocks(int is_stepped) {
  if (is_stepped) toggle_stepping();
  for (uint64_t turn = 0; turn < TURNS; turn++) {
    struct cell *near = show(LOAD(first)), *far = show(LOAD(last)),
                *cell = gc_inline_alloc(NULL, cell_type(), sizeof *cell);
    cell->id = turn, cell->inverse = ~turn;
    SET(cell->next, far->other);
    SET(far->other, cell);
    SET(near->other, EXCHANGE(far->other, NULL));
    SET(far->other, (struct cell *)gc_realloc(EXCHANGE(near->other, NULL), 2 * sizeof *cell));
  }
  if (is_stepped) toggle_stepping();
  struct cell *cell = ((struct cell *)show(last))->other;
  for (int turn = TURNS; turn-- > 0; cell = cell->next)
    CHECKF(is_cell(cell, turn), "the block of turn %d was lost", turn);
}

static void make_a_slice(int halt UNUSED) { until_next_pause(NULL); }

static void end_the_collection(int halt) {
  for (uint64_t before = collection_count(NULL); halt % 3 == 0 && collection_count(NULL) == before;)
    until_next_pause(NULL);
}

static void step_through_stores(void) {
  struct cell *end = list = sparse_list(NULL, CELLS, 1);
  while (end->next) end = end->next;
  first = hide(list), last = hide(end);
  until_marking(NULL);
  step_through(move_blocks, (action *[]){make_a_slice, end_the_collection, NULL});
  CHECK(young_count(NULL) > 0 && whole_count(NULL) > 2);
}

SCENARIO_WITH(tracked_by_the_kernel, "markers=1") { step_through_stores(); }
SCENARIO_WITH(with_a_marking_thread, "markers=2") { step_through_stores(); }

SCENARIO_WITH(with_a_barrier, "markers=1") {
  CHECK(test_barrier = gc_heap_barrier(NULL));
  step_through_stores();
}
