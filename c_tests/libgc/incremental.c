// GC_enable_incremental makes collections go in slices, which lose nothing and call the client's hooks once.
// not on Boehm: its own incremental mode protects pages, and calls the hooks more often
#include "libgc.h"
#include "scenario.h"

enum { HOLDERS = 100000 };
static uintptr_t **holders[HOLDERS];
static long starts, pushes;

static void GC_CALLBACK count_start(void) { starts++; }
static void GC_CALLBACK count_push(void) { pushes++; }

// Writes are tracked only while a collection is between two slices.
static int is_tracking(void) {
  char path[32], target[64] = "";
  for (int descriptor = 3; descriptor < 10 && !strstr(target, "userfaultfd"); descriptor++) {
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    if (readlink(path, memset(target, 0, sizeof target), sizeof target - 1) < 0) continue;
  }
  return strstr(target, "userfaultfd") != NULL;
}

// Returns whether there were slices.
static int shuffle(void) {
  uint64_t random = 1, sum = 0;
  int has_tracked = 0;
  GC_set_time_limit_tv((struct GC_timeval_s){0, 100000});
  GC_set_start_callback(count_start);
  GC_set_push_other_roots(count_push);
  for (int i = 0; i < HOLDERS; i++) **(holders[i] = GC_MALLOC(16), *holders[i] = GC_MALLOC_ATOMIC(16), holders[i]) = i;
  for (GC_word end = GC_get_gc_no() + 6, turn = 0; GC_get_gc_no() < end; turn++) {
    uintptr_t **a = holders[next_random(&random) % HOLDERS], **b = holders[next_random(&random) % HOLDERS], *moved = *a;
    *a = *b, *b = moved;
    memset(GC_MALLOC_ATOMIC(16), 0xff, 16);
    if (turn % 4096 == 0) has_tracked |= is_tracking();
  }
  for (int i = 0; i < HOLDERS; i++) sum += **holders[i];
  CHECK(sum == (uint64_t)HOLDERS * (HOLDERS - 1) / 2 && starts == pushes && starts > 0);
  return has_tracked;
}

static void shuffle_in_slices(void) {
  int has_tracked = shuffle();
  if (!GC_is_incremental_mode()) skip("a filter or the kernel keeps writes from being tracked");
  CHECK(has_tracked);
}

SCENARIO(by_the_call) {
  GC_enable_incremental();
  shuffle_in_slices();
}

SCENARIO(by_the_variable) {
  CHECK(setenv("GC_ENABLE_INCREMENTAL", "1", 1) == 0);
  GC_INIT();
  shuffle_in_slices();
}

SCENARIO_WITH(by_the_option, "pause=100us") {
  GC_INIT();
  shuffle_in_slices();
}

SCENARIO_WITH(the_option_overrides_the_call, "pause=off") {
  GC_enable_incremental();
  CHECK(!shuffle() && !GC_is_incremental_mode());
}
