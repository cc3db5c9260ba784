// The heap unmaps long free runs. A mapping that the program then gets there is never used, changed or unmapped by it.
#include "collector.h"
#include "manual.h"
#include "scenario.h"

enum { RUN = 96 << 20, FOREIGN = 128 << 10, PLACES = 3 };
static char *before, *after, *foreign[PLACES];

// They lie at both ends of the run, and off any page's edge in its middle.
static void map_into_a_free_run(void) {
  before = filled(2 * MIB, 1);
  uintptr_t run = address(need(RUN));
  after = filled(20 * MIB, 2);
  CHECK(address(after) >= run + RUN);
  free((void *)run);
  size_t offsets[PLACES] = {0, RUN / 2 + page_size(), RUN - FOREIGN};
  for (int i = 0; i < PLACES; i++) {
    void *wanted = (void *)(run + offsets[i]);
    foreign[i] =
        mmap(wanted, FOREIGN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    CHECKF(foreign[i] == wanted, "the run is still mapped");
    memset(foreign[i], 0x91, FOREIGN);
  }
}

static void check_foreign(void) {
  for (int i = 0; i < PLACES; i++) CHECK(all_bytes(foreign[i], FOREIGN, 0x91) && !gc_base(foreign[i] + FOREIGN / 2));
  CHECK(gc_heap_verify(NULL) == 0);
}

static void fill_the_run(size_t size) {
  static char *blocks[RUN / 4096];
  map_into_a_free_run();
  for (int round = 0; round < 2; round++) {
    for (size_t i = 0; i <= RUN / size * 3 / 4; i++) {
      blocks[i] = need(size);
      for (int place = 0; place < PLACES; place++)
        CHECK(blocks[i] >= foreign[place] + FOREIGN || blocks[i] + size <= foreign[place]);
      blocks[i][0] = blocks[i][size - 1] = 3;
    }
    check_foreign();
    for (size_t i = 0; i < COUNT(blocks); i++) free(EXCHANGE(blocks[i], NULL));
    malloc_trim(0);
    check_foreign();
  }
}

SCENARIO(hunks_go_around) { fill_the_run(4096); }
SCENARIO(large_blocks_go_around) { fill_the_run(3 * MIB); }
SCENARIO(a_block_as_long_as_the_run_goes_elsewhere) { fill_the_run(RUN); }

SCENARIO(a_block_does_not_grow_over_it) {
  map_into_a_free_run();
  CHECK((before = realloc(before, 60 * MIB)) && all_bytes(before, 2 * MIB, 1));
  memset(before, 4, 60 * MIB);
  check_foreign();
}

SCENARIO(the_heap_shrinks_past_it_and_grows_again) {
  map_into_a_free_run();
  free(after), free(before);
  malloc_trim(0);
  check_foreign();
  for (int i = 0; i < 120; i++) filled(MIB, 5);
  check_foreign();
}

static NOINLINE void keep_in_foreign(void) {
  for (int i = 0; i < PLACES; i++) *(char **)foreign[i] = need(100);
}

SCENARIO_WITH(it_is_a_root_of_leak_checks, "leaks=1") {
  map_into_a_free_run();
  keep_in_foreign();
  scrub();
  CHECK(must_check_leaks() == 0);
}

static void call_free(void *pointer) { free(blame(pointer)); }

SCENARIO(it_cannot_be_freed) {
  map_into_a_free_run();
  need(RUN / 4);
  for (int i = 0; i < PLACES; i++) check_abort(in_child(call_free, foreign[i]), "invalid pointer", "a mapping");
}
