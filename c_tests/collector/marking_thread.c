// A thread marks while the program runs. Nothing that the program does meanwhile makes it fault or miss a block.
// options: markers=2:pause=200us
#include "manual.h"
#include "scenario.h"
#include "slices.h"

enum { CELLS = 1000000 };
static struct cell *list;

static long others_ms(void) { return clock_ms(CLOCK_PROCESS_CPUTIME_ID) - clock_ms(CLOCK_THREAD_CPUTIME_ID); }

// Slices until the collection ends, with a nap after each.
static uint64_t slices_with_naps(useconds_t nap) {
  collect_and_drop_marks(NULL);
  uint64_t slices = slice_count(NULL), end = collection_count(NULL) + 1;
  while (collection_count(NULL) < end) {
    until_next_pause(NULL);
    for (long before = -1; nap && before != others_ms(); usleep(nap)) before = others_ms();
  }
  return slice_count(NULL) - slices;
}

SCENARIO(it_does_the_work_of_the_slices) {
  CHECK(test_barrier = gc_heap_barrier(NULL));
  list = sparse_list(NULL, 4 * CELLS, 1);
  uint64_t helped = slices_with_naps(10000);
  CHECK(gc_set_option("markers", "1") == 0);
  uint64_t alone = slices_with_naps(0);
  CHECKF(helped < alone / 2, "%ju slices with the thread, and %ju without", helped, alone);
  check_list(list, 4 * CELLS);
}

static pthread_t main_thread;

static void trace_on_main_thread(gc_visitor *visitor, void *block, void *context UNUSED) {
  CHECKF(pthread_equal(pthread_self(), main_thread), "a callback ran beside the program");
  visit_slot(visitor, block);
}

SCENARIO(it_calls_no_callback) {
  main_thread = pthread_self();
  gc_type type = register_type((gc_type_info){.trace = trace_on_main_thread});
  gc_inhibit();
  for (int i = CELLS; i-- > 0;) {
    struct cell *cell = gc_alloc_typed(i % 20000 ? cell_type() : type, sizeof *cell);
    *cell = (struct cell){list, NULL, i, ~(uint64_t)i};
    list = cell;
  }
  gc_allow();
  // One list gives the markers of a long stop nothing to share.
  must_collect(NULL);
  slices_with_naps(100);
  require_slices(NULL);
  check_list(list, CELLS);
}

// Each holder has the only pointer to a stamped block in its last word, and is soon protected, moved or freed.
SCENARIO(blocks_are_protected_and_freed_under_it) {
  enum { HOLDERS = 3000 };
  static void **holders[HOLDERS];
  static size_t words[HOLDERS];
  list = sparse_list(NULL, CELLS / 4, 1);
  uint64_t random = 1, page = page_size();
  for (uint64_t end = whole_count(NULL) + 8; whole_count(NULL) < end;) {
    size_t i = next_random(&random) % HOLDERS, size = 16 + random_size(&random, next_random(&random) % 64 ? 15 : 22);
    void *kept = holders[i] ? holders[i][words[i] - 1] : stamped(i);
    CHECKF(intact(kept, i), "a block was lost");
    if (words[i] * sizeof kept > 3 * page) {
      void *inside = (void *)(address(holders[i]) / page * page + page);
      CHECK(mprotect(inside, page, PROT_NONE) == 0 && gc_alloc(16 * KIB) &&
            mprotect(inside, page, PROT_READ | PROT_WRITE) == 0);
    }
    if (next_random(&random) % 2) gc_free(EXCHANGE(holders[i], NULL));
    holders[i] = holders[i] ? gc_realloc(holders[i], size) : i % 2 ? gc_alloc(size) : malloc(size);
    holders[i][(words[i] = size / sizeof kept) - 1] = kept;
  }
  require_slices(NULL);
  CHECK(gc_heap_verify(NULL) == 0);
}

SCENARIO_WITH(a_freed_block_makes_room_at_once, "heap_limit=400M") {
  list = sparse_list(NULL, CELLS, 1);
  until_marking(NULL);
  for (uint64_t end = whole_count(NULL) + 2; whole_count(NULL) < end; until_next_pause(NULL))
    for (int i = 0; i < 3; i++) free(need(200 * MIB));
}
