// A profile's estimates have no bias: by size, by thread, by rhythm or by allocator. Every run draws new distances, and
// a bound is six standard deviations, which a sound sampler passes in all but one of 500 million tries.
// flags: -lm
#include "profile.h"
#include "scenario.h"

#include <math.h>

static void check_near(const char *site, const char *what, struct amount found, double count, double size,
                       double rate) {
  double chance = -expm1(-size / rate), bound = 6 * sqrt((1 - chance) / (chance * count)) + 1e-3;
  double errors[] = {found.bytes / (count * size) - 1, found.blocks / count - 1};
  CHECKF(bound < 0.1, "%s: a bound of %.3f would show little", site, bound);
  CHECKF(fabs(errors[0]) <= bound && fabs(errors[1]) <= bound,
         "%s, %s: bytes are off by %.4f and blocks by %.4f, bound %.4f", site, what, errors[0], errors[1], bound);
}

static void check_allocated(const char *json, const char *site, double count, double size, double rate) {
  check_near(site, "allocated", figures_of(json, site).allocated, count, size, rate);
}

SITE(first, malloc(size))
SITE(second, malloc(size))
SITE(third, malloc(size))
SITE(fourth, malloc(size))
SITE(fifth, malloc(size))
SITE(sixth, malloc(size))
SITE(seventh, malloc(size))
SITE(eighth, malloc(size))

SCENARIO(temporaries_of_any_size) {
  const struct {
    void *(*site)(size_t);
    const char *name;
    size_t size, count;
    const char *rate;
  } cases[] = {
      {first, "first", 16, 4000000, "4096"},         {second, "second", 200, 2000000, "32768"},
      {third, "third", 3000, 2000000, "524288"},     {fourth, "fourth", 40000, 200000, "524288"},
      {fifth, "fifth", 400000, 10000, "524288"},     {sixth, "sixth", MIB, 4000, "524288"},
      {seventh, "seventh", 100 * MIB, 20, "524288"}, {eighth, "eighth", 100 * MIB, 2000, "67108864"},
  };
  enter_folder();
  for (size_t i = 0; i < COUNT(cases); i++) {
    start_profile(cases[i].rate);
    for (size_t n = 0; n < cases[i].count; n++) free(cases[i].site(cases[i].size));
  }
  const char *json = read_profile("heap");
  for (size_t i = 0; i < COUNT(cases); i++) {
    check_allocated(json, cases[i].name, cases[i].count, cases[i].size, atof(cases[i].rate));
    CHECK(figures_of(json, cases[i].name).live.bytes == 0);
  }
}

// One round is as long as the mean distance, with or without the byte that the sampler adds to a block.
SCENARIO(sites_that_take_turns) {
  enum { ROUNDS = 400000 };
  enter_folder();
  start_profile("4096");
  for (int n = 0; n < ROUNDS / 10; n++) free(first(2048)), free(second(2048));
  for (int n = 0; n < ROUNDS / 10; n++) free(third(2047)), free(fourth(2047));
  start_profile("65536");
  for (int n = 0; n < ROUNDS; n++) free(fifth(1024)), free(sixth(1024)), free(seventh(14336));
  const char *json = read_profile("heap");
  check_allocated(json, "first", ROUNDS / 10, 2048, 4096), check_allocated(json, "second", ROUNDS / 10, 2048, 4096);
  check_allocated(json, "third", ROUNDS / 10, 2047, 4096), check_allocated(json, "fourth", ROUNDS / 10, 2047, 4096);
  check_allocated(json, "fifth", ROUNDS, 1024, 65536), check_allocated(json, "sixth", ROUNDS, 1024, 65536);
  check_allocated(json, "seventh", ROUNDS, 14336, 65536);
}

enum { THREADS = 8, WAVES = 400, EACH = 16 };
static void *handed[THREADS][EACH];

// It starts by freeing what an ended thread has left, and allocates little more than one distance in its life.
static void *live_briefly(void *argument) {
  void **blocks = handed[(uintptr_t)argument];
  for (int i = 0; i < EACH; i++) free(blocks[i]);
  for (int i = 0; i < EACH; i++) blocks[i] = first(400);
  return NULL;
}

SCENARIO(many_short_threads) {
  enter_folder();
  start_profile("4096");
  for (int wave = 0; wave < WAVES; wave++) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(live_briefly, i);
    for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
  }
  check_allocated(read_profile("heap"), "first", THREADS * WAVES * EACH, 400, 4096);
}

enum { KEPT = 100000 };
static void *kept[THREADS][KEPT];

static void *keep_and_churn(void *argument) {
  for (int i = 0; i < KEPT; i++) free(second(100)), kept[(uintptr_t)argument][i] = first(100);
  return NULL;
}

SCENARIO(live_blocks_among_temporaries_in_threads) {
  enter_folder();
  start_profile("8192");
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) threads[i] = start_thread(keep_and_churn, i);
  for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
  for (int i = 0; i < THREADS * KEPT; i += 2) free(kept[i / KEPT][i % KEPT]);
  const char *json = read_profile("heap");
  check_near("first", "live", figures_of(json, "first").live, THREADS * KEPT / 2, 100, 8192);
  check_near("first", "at the peak", figures_of(json, "first").peak, THREADS * KEPT, 100, 8192);
  check_allocated(json, "second", THREADS * KEPT, 100, 8192);
  CHECK(figures_of(json, "second").live.bytes == 0);
}

static gc_heap *heap;
static void *resized;
SITE(zeroed, calloc(1, size))
SITE(aligned, aligned_alloc(64, size))
SITE(placed, posix_memalign(&resized, 64, size) ? NULL : resized)
SITE(resize, resized = realloc(resized, size))
SITE(collectable, gc_alloc(size))
SITE(in_private, gc_heap_alloc(heap, GC_LEAF, size))

SCENARIO(every_allocator) {
  enum { TIMES = 400000, SIZE = 192 };
  enter_folder();
  start_profile("8192");
  CHECK((heap = gc_heap_new(0, NULL, NULL)));
  for (int n = 0; n < TIMES; n++) free(zeroed(SIZE)), free(aligned(SIZE)), free(placed(SIZE)), collectable(SIZE);
  resized = NULL;
  for (int n = 0; n < TIMES; n++) resize(n % 2 ? SIZE + 100 : SIZE - 100);
  // Each road is too short to meet a slow path of its own.
  for (int n = 0; n < TIMES / 10; n++) {
    CHECK(gc_heap_enter(heap) == 0);
    for (int i = 0; i < 10; i++) in_private(SIZE);
    CHECK(gc_heap_leave(heap, NULL, NULL) == 0);
  }
  const char *json = read_profile("heap"),
             *sites[] = {"zeroed", "aligned", "placed", "resize", "collectable", "in_private"};
  for (size_t i = 0; i < COUNT(sites); i++) check_allocated(json, sites[i], TIMES, SIZE, 8192);
}
