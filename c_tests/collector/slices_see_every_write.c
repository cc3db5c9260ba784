// While a heap is marked in slices, the only pointer to a block moves between places that have been scanned and places
// that have not, and new blocks are stored in old ones. None is lost, however it was written.
#include "manual.h"
#include "scenario.h"
#include "slices.h"

enum { PLACES = 40000, COLLECTIONS = 6, THREADS = 3, GUEST = 2000, GLOBAL_WORDS = 16 };

// So much static data is tracked as the heap is.
static void *in_globals[PLACES / 8][GLOBAL_WORDS];
// The address of each place is hidden, or this table would have its block scanned first.
static uintptr_t places[PLACES];
static void **volatile owners[PLACES];
static struct cell *ballast;

static void trace_first(gc_visitor *visitor, void *block, void *context UNUSED) { visit_slot(visitor, block); }
static void trace_outside(gc_visitor *visitor, void *block, void *context UNUSED) {
  visit_slot(visitor, *(void **)block);
}

static void **new_place(int i) {
  static gc_type with_callback, with_outside, array;
  static void **outside, **long_block, **long_array, **long_manual, **guest;
  if (i == 0) {
    with_callback = register_type((gc_type_info){.name = "traced", .trace = trace_first});
    with_outside = register_type((gc_type_info){.name = "indirect", .trace = trace_outside});
    array = register_type((gc_type_info){.name = "array", .pointer_words = UINT64_MAX});
    outside = map_memory(PLACES * sizeof *outside);
    long_block = gc_alloc(PLACES * sizeof(void *)), long_array = gc_alloc_typed(array, PLACES * sizeof(void *));
    CHECK(long_block && long_array && (long_manual = calloc(PLACES, sizeof(void *))));
  }
  if (i % 8 == 0) return in_globals[i / 8];
  switch (i % 9) {
    case 0: return owners[i] = gc_alloc(16);
    case 1: return owners[i] = (void **)new_cell(NULL, NULL, 0);
    case 2: return owners[i] = gc_alloc_typed(with_callback, 16);
    case 3:
      // A barrier would have to be told of the block whose callback reads this place.
      if (test_barrier || SLICED_MODE == GC_PAUSE_BARRIER) return calloc(1, 8);
      return *(owners[i] = gc_alloc_typed(with_outside, 16)) = &outside[i];
    case 4: return &long_block[i];
    case 5: return &long_array[i];
    case 6: return &long_manual[i];
    case 7: return calloc(1, 24);
    default: return (guest = !guest || i % 200 < 9 ? calloc(1, GUEST) : guest + 1);
  }
}

static int is_done, forgets_barrier;
// The blocks of so many places move. With few, young collections pay.
static int moving = PLACES;
static uint64_t (*counted)(gc_heap *) = whole_count;

// Each thread swaps the blocks of its own places, and replaces some by copies.
static void *shuffle(void *number) {
  uint64_t random = (uintptr_t)number;
  int ends[2];
  CHECK(pipe(ends) == 0);
  while (!LOAD(is_done)) {
    void **a = show(places[next_random(&random) % (moving / THREADS) * THREADS + (uintptr_t)number]);
    void **b = show(places[next_random(&random) % (moving / THREADS) * THREADS + (uintptr_t)number]);
    struct cell *moved = *a;
    CHECKF(is_cell(moved, moved->id) && is_cell(moved->next, moved->id), "a block was lost");
    if (next_random(&random) % 4 == 0) moved = new_cell(NULL, moved->next, moved->id);
    SET(*a, *b);
    if (forgets_barrier) {
      *b = moved;
    } else if (next_random(&random) % 16) {
      SET(*b, (void *)moved);
    } else {
      if (test_barrier) gc_inhibit();
      CHECK(write(ends[1], &moved, sizeof moved) == sizeof moved && read(ends[0], b, sizeof *b) == sizeof *b);
      if (test_barrier) gc_inline_written(test_barrier, b, sizeof *b), gc_allow();
    }
    for (int left = PLACES; left > 0; left -= moving) memset(gc_alloc(512), 0xa5, 512);
    if (number == 0 && (counted(NULL) >= (uint64_t)LOAD(ballast->id) || pause_mode(NULL) == GC_PAUSE_REFUSED))
      STORE(is_done, 1);
  }
  return NULL;
}

static void shuffle_with(int threads) {
  ballast = sparse_list(NULL, moving == PLACES ? 100000 : 1000000, 1);
  for (int i = 0; i < PLACES; i++) {
    void **place = new_place(i);
    SET(*place, (void *)new_cell(NULL, new_cell(NULL, NULL, i), i));
    places[i] = hide(place);
  }
  if (counted == young_count) must_collect(NULL);
  ballast->id = counted(NULL) + (counted == young_count ? 5 : 1) * COLLECTIONS;
  pthread_t others[THREADS];
  for (int i = 1; i < threads; i++) others[i] = start_thread(shuffle, i);
  shuffle(0);
  for (int i = 1; i < threads; i++) join_thread(others[i]);
  if (pause_mode(NULL) != GC_PAUSE_NO_TARGET) require_slices(NULL);
  static char is_seen[PLACES];
  for (int i = 0; i < PLACES; i++) {
    struct cell *cell = *(void **)show(places[i]);
    CHECKF(is_cell(cell, cell->id) && is_cell(cell->next, cell->id) && !is_seen[cell->id]++, "block %d was lost", i);
  }
  CHECK(gc_heap_verify(NULL) == 0);
}

SCENARIO_WITH(one_thread, SHORT_PAUSE) { shuffle_with(1); }
SCENARIO_WITH(several_threads, SHORT_PAUSE) { shuffle_with(THREADS); }

SCENARIO_WITH(in_young_collections, "pause=2ms") {
  moving = PLACES / 100, counted = young_count;
  shuffle_with(THREADS);
}

SCENARIO_WITH(with_a_barrier, SHORT_PAUSE) {
  CHECK(test_barrier = gc_heap_barrier(NULL));
  shuffle_with(THREADS);
  CHECK(pause_mode(NULL) == GC_PAUSE_BARRIER);
}

SCENARIO_WITH(with_a_barrier_in_young_collections, "pause=2ms") {
  CHECK(test_barrier = gc_heap_barrier(NULL));
  moving = PLACES / 100, counted = young_count;
  shuffle_with(THREADS);
}

SCENARIO_WITH(the_check_finds_no_barrier_missing, "check_barrier=1") {
  CHECK(test_barrier = gc_heap_barrier(NULL));
  shuffle_with(THREADS);
}

static void shuffle_forgetfully(void *unused UNUSED) {
  CHECK(test_barrier = gc_heap_barrier(NULL));
  forgets_barrier = 1;
  shuffle_with(1);
}

// This shows that the others could fail.
SCENARIO_WITH(a_write_that_goes_unseen_loses_a_block, SHORT_PAUSE) {
  const struct outcome *outcome = in_child(shuffle_forgetfully, NULL);
  CHECKF(strstr(outcome->output, "was lost") || strstr(outcome->output, "went unseen"), "it said: %s", outcome->output);
}
