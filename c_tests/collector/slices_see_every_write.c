// While a heap is marked in slices, the only pointer to a block moves between places that have been scanned and places
// that have not. None is lost, however it was written.
#include "manual.h"
#include "scenario.h"
#include "slices.h"

enum { PLACES = 40000, COLLECTIONS = 6, THREADS = 3, GUEST = 2000 };

static void *in_globals[PLACES / 8];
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
  if (i % 8 == 0) return &in_globals[i / 8];
  switch (i % 9) {
    case 0: return owners[i] = gc_alloc(16);
    case 1: return owners[i] = (void **)new_cell(NULL, NULL, 0);
    case 2: return owners[i] = gc_alloc_typed(with_callback, 16);
    case 3: return *(owners[i] = gc_alloc_typed(with_outside, 16)) = &outside[i];
    case 4: return &long_block[i];
    case 5: return &long_array[i];
    case 6: return &long_manual[i];
    case 7: return calloc(1, 24);
    default: return (guest = !guest || i % 200 < 9 ? calloc(1, GUEST) : guest + 1);
  }
}

static int is_done;

// Each thread swaps the blocks of its own places, and replaces some by copies.
static void *shuffle(void *number) {
  uint64_t random = (uintptr_t)number;
  int ends[2];
  CHECK(pipe(ends) == 0);
  while (!LOAD(is_done)) {
    void **a = show(places[next_random(&random) % (PLACES / THREADS) * THREADS + (uintptr_t)number]);
    void **b = show(places[next_random(&random) % (PLACES / THREADS) * THREADS + (uintptr_t)number]);
    struct cell *moved = *a;
    CHECKF(is_cell(moved, moved->id) && is_cell(moved->next, moved->id), "a block was lost");
    if (next_random(&random) % 4 == 0) moved = new_cell(NULL, moved->next, moved->id);
    *a = *b;
    if (next_random(&random) % 16)
      *b = moved;
    else
      CHECK(write(ends[1], &moved, sizeof moved) == sizeof moved && read(ends[0], b, sizeof *b) == sizeof *b);
    memset(gc_alloc(512), 0xa5, 512);
    if (number == 0 && collection_count(NULL) >= (uint64_t)LOAD(ballast->id)) STORE(is_done, 1);
  }
  return NULL;
}

static void shuffle_with(int threads) {
  ballast = sparse_list(NULL, 100000, 1);
  for (int i = 0; i < PLACES; i++) {
    void **place = new_place(i);
    *place = new_cell(NULL, new_cell(NULL, NULL, i), i);
    places[i] = hide(place);
  }
  ballast->id = collection_count(NULL) + COLLECTIONS;
  pthread_t others[THREADS];
  for (int i = 1; i < threads; i++) others[i] = start_thread(shuffle, i);
  shuffle(0);
  for (int i = 1; i < threads; i++) join_thread(others[i]);
  require_slices(NULL);
  static char is_seen[PLACES];
  for (int i = 0; i < PLACES; i++) {
    struct cell *cell = *(void **)show(places[i]);
    CHECKF(is_cell(cell, cell->id) && is_cell(cell->next, cell->id) && !is_seen[cell->id]++, "block %d was lost", i);
  }
  CHECK(gc_heap_verify(NULL) == 0);
}

SCENARIO_WITH(one_thread, SHORT_PAUSE) { shuffle_with(1); }
SCENARIO_WITH(several_threads, SHORT_PAUSE) { shuffle_with(THREADS); }
