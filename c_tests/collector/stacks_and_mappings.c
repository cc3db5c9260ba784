// A stack is not a line of /proc/self/maps. One that is split keeps all that its frames refer to, and one that is
// merged with its neighbours keeps no more than that.
#include "cells.h"
#include "coroutine.h"
#include "scenario.h"

enum { STACK_SIZE = 512 * KIB, N = 200 };
static enum split split;

static void on_new_stack(void (*body)(void)) { on_stack(body, map_memory(STACK_SIZE), STACK_SIZE); }
static void collect(void) { must_collect(NULL); }

static NOINLINE void hold_blocks_during(void (*body)(void)) {
  void *volatile blocks[N];
  stamp_into(blocks, NULL, N, 0);
  scrub();
  body();
  int lost = 0;
  for (int i = 0; i < N; i++) lost += !intact(blocks[i], i);
  CHECKF(lost == 0, "%d of %d live blocks were freed", lost, N);
}

// The blocks are above the split, and the collection below it.
static void split_and_collect(void) { below_a_split(split, collect); }
static void hold_above_the_split(void) { hold_blocks_during(split_and_collect); }
static void split_a_coroutine(enum split how) { split = how, on_new_stack(hold_above_the_split); }

SCENARIO(a_whole_coroutine_stack) { split_a_coroutine(NOT_AT_ALL); }
SCENARIO(a_coroutine_stack_split_by_mlock) { split_a_coroutine(BY_MLOCK); }
SCENARIO(a_coroutine_stack_split_by_madvise) { split_a_coroutine(BY_MADVISE); }

// The blocks are below the split on the thread's own stack, and the collection is on a coroutine.
static void collect_on_a_coroutine(void) { on_new_stack(collect); }
static void hold_and_leave(void) { hold_blocks_during(collect_on_a_coroutine); }

SCENARIO(a_whole_suspended_stack) { below_a_split(NOT_AT_ALL, hold_and_leave); }
SCENARIO(a_suspended_stack_split_by_mlock) { below_a_split(BY_MLOCK, hold_and_leave); }
SCENARIO(a_suspended_stack_split_by_madvise) { below_a_split(BY_MADVISE, hold_and_leave); }

static int finalized;

static NOINLINE void drop_blocks(void) {
  for (int i = 0; i < N; i++) CHECK(gc_set_finalizer(gc_alloc(48), count_run, &finalized) == 0);
}

static void collect_thrice(void) {
  for (int i = 0; i < 3; i++) collect();
}

// The kernel puts the new stack just below the library's table of finalizers, and merges the two.
SCENARIO(a_coroutine_stack_beside_the_librarys_data) {
  drop_blocks();
  char *stack = map_memory(256 * KIB);
  CHECK(mprotect(stack, page_size(), PROT_NONE) == 0);
  on_stack(collect_thrice, stack, 256 * KIB);
  CHECKF(finalized >= MOST_OF(N), "%d of %d were finalized", finalized, N);
}

// --- Stacks that are cut from one mapping.

static uintptr_t left_behind[N];
static int next_request;

static void serve_request(void) {
  void *volatile request[1];
  stamp_into(request, &left_behind[next_request], 1, next_request);
}

static void collect_beside_finished_ones(void) {
  void *volatile held[10];
  stamp_into(held, NULL, COUNT(held), 1000);
  collect_checked();
  CHECK(all_intact(held, COUNT(held), 1000));
}

SCENARIO(a_named_stack_ends_where_it_was_said_to) {
  enum { SIZE = 128 * KIB };
  char *slab = map_memory((N + 1) * SIZE);
  for (; next_request < N; next_request++) on_stack(serve_request, slab + (next_request + 1) * SIZE, SIZE);
  on_stack(collect_beside_finished_ones, slab, SIZE);
  CHECKF(gone(left_behind, N, 0) == 0, "a guess must cover all that could be the stack");
  gc_set_stack(slab, SIZE);
  on_stack(collect_beside_finished_ones, slab, SIZE);
  CHECK(gone(left_behind, N, 0) >= MOST_OF(N));
}

SCENARIO(a_name_that_is_out_of_date_loses_nothing) {
  char *slab = map_memory(2 * STACK_SIZE);
  gc_set_stack(slab, STACK_SIZE / 2);
  on_stack(collect_beside_finished_ones, slab, 2 * STACK_SIZE);
  collect_beside_finished_ones();
}
