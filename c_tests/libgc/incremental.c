// GC_enable_incremental makes collections go in slices, which lose nothing and call the client's hooks once.
// not on Boehm: its own incremental mode protects pages, and calls the hooks more often
#include "libgc.h"
#include "scenario.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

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

// The filter allows every call, but the library cannot know that.
static void enable_under_a_filter(void) {
  struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}))
    skip("no seccomp");
  GC_enable_incremental();
}

SCENARIO(under_a_filter_the_call_does_nothing) {
  enable_under_a_filter();
  CHECK(!shuffle() && !GC_is_incremental_mode());
}

SCENARIO_WITH(but_the_option_works, "pause=100us") {
  enable_under_a_filter();
  shuffle_in_slices();
}

SCENARIO(a_variable_sets_the_time_limit) {
  given("GC_PAUSE_TIME_TARGET", "7");
  GC_INIT();
  CHECK(GC_get_time_limit() == 7);
}

static void **volatile ballast;

static void next_collection(void) {
  for (GC_word before = GC_get_gc_no(); GC_get_gc_no() == before;) opaque_pointer(GC_MALLOC_ATOMIC(256));
}

// Makes the heap so large that it needs slices.
static void start_with_ballast(void) {
  GC_enable_incremental();
  for (int i = 0; i < 1500000; i++) {
    void **cell = GC_MALLOC(24);
    *cell = ballast, ballast = cell;
  }
  collect();
  if (!GC_is_incremental_mode()) skip("a filter or the kernel keeps writes from being tracked");
}

SCENARIO(marks_stay_when_the_heap_no_longer_needs_slices) {
  start_with_ballast();
  holders[0] = GC_MALLOC(16);
  for (void **next; ballast; ballast = next) next = *ballast, *ballast = NULL;
  do {
    next_collection();
    CHECK(GC_is_marked(holders[0]));
  } while (is_tracking());
}

struct handle {
  void *child;
  int is_closed;
};

static struct GC_ms_entry *push_unless_marked(GC_word *block, struct GC_ms_entry *top, struct GC_ms_entry *limit,
                                              GC_word environment UNUSED) {
  struct handle *handle = (struct handle *)block;
  pushes += handle->is_closed;
  return !handle->child || GC_is_marked(handle->child) ? top
                                                       : GC_MARK_AND_PUSH(handle->child, top, limit, (void **)block);
}

static struct handle *new_handle(void) {
  static int kind;
  if (!kind) kind = GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(push_unless_marked), 0), 0, 1);
  return GC_generic_malloc(sizeof(struct handle), kind);
}

static void keep_handle(int i) { ((struct handle *)(holders[i] = (void *)new_handle()))->child = watched(i); }

SCENARIO(a_mark_procedure_may_ask_what_is_marked) {
  start_with_ballast();
  repeat(keep_handle);
  for (int i = 0; i < 3; i++) next_collection();
  CHECK(deaths() == 0);
}

static void GC_CALLBACK close_handle(void *block, void *data UNUSED) {
  ((struct handle *)block)->is_closed = 1, starts++;
}
static void drop_handle(int i UNUSED) { GC_register_finalizer_no_order(new_handle(), close_handle, NULL, NULL, NULL); }

SCENARIO(a_mark_procedure_is_not_called_after_the_finalizer) {
  start_with_ballast();
  repeat(drop_handle);
  collect();
  GC_invoke_finalizers();
  scrub();
  next_collection();
  CHECKF(starts >= MOST && pushes <= MANY - MOST, "%ld calls after %ld finalizers", pushes, starts);
}
