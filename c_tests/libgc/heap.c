// The heap's size, its limit, its statistics, the environment variables, and what a client hears of a collection.
// flags: -Wno-deprecated-declarations
#include "libgc.h"

static size_t refused;
static void **volatile chain;

static void *note_refusal(size_t size) {
  refused = size;
  return NULL;
}

// Keeps blocks until there are no more, and returns their bytes.
static size_t exhaust(size_t size) {
  size_t total = 0;
  for (void **block; (block = GC_malloc(size)); total += size) {
    *block = chain;
    chain = block;
    CHECK(total < 200 * MIB);
  }
  return total;
}

static void unlink_all(void) {
  for (void **block; (block = chain); *block = NULL) chain = *block;
}

static void check_limit(size_t limit) {
  GC_set_warn_proc(GC_ignore_warn_proc);
  GC_set_oom_fn(note_refusal);
  make_garbage(4 * limit);
  CHECK(refused == 0 && GC_get_oom_fn() == note_refusal);
  size_t total = exhaust(1000);
  CHECK(refused >= 1000 && refused < 1100 && total > limit / 2 && total <= limit && GC_get_heap_size() <= limit);
  CHECK(!GC_malloc_atomic(limit) && !GC_malloc_uncollectable(limit) && !GC_expand_hp(limit));
  void *block = chain;
  CHECK(!GC_realloc(block, limit) && GC_base(block) == block);
  GC_set_max_heap_size(2 * limit);
  CHECK(exhaust(1000) > limit / 2);
  unlink_all();
  collect();
  CHECK(exhaust(1000) > limit);
}

SCENARIO(exhaustion_calls_the_client_and_leaves_the_heap_usable) {
  GC_INIT();
  GC_set_max_heap_size(16 * MIB);
  check_limit(16 * MIB);
}

SCENARIO(the_limit_comes_from_the_environment) {
  given("GC_MAXIMUM_HEAP_SIZE", "8M");
  GC_INIT();
  check_limit(8 * MIB);
}

SCENARIO(the_system_may_refuse_too) {
  GC_INIT();
  GC_set_warn_proc(GC_ignore_warn_proc);
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){150 * MIB, 150 * MIB}) == 0);
  CHECK(exhaust(100000) > 50 * MIB);
  unlink_all();
  collect();
  CHECK(GC_malloc(100000));
}

static char reserve[64];
static void *give_reserve(size_t size UNUSED) { return reserve; }

SCENARIO(absurd_sizes_get_what_the_client_gives) {
  GC_INIT();
  GC_set_warn_proc(GC_ignore_warn_proc);
  for (size_t size = SIZE_MAX; size > SIZE_MAX >> 12; size = size / 8 * 7) {
    CHECK(!GC_malloc(opaque(size)) && !GC_malloc_atomic(opaque(size)) && !GC_malloc_uncollectable(opaque(size)));
    CHECK(!GC_realloc(GC_malloc(MIB), opaque(size)) && !GC_expand_hp(size));
  }
  GC_set_oom_fn(give_reserve);
  CHECK(opaque_pointer(GC_malloc(opaque(SIZE_MAX / 2))) == reserve);
}

static void *lift_limit(size_t size) {
  GC_set_max_heap_size(0);
  return GC_malloc(size);
}

SCENARIO(realloc_moves_to_what_the_client_gives) {
  GC_INIT();
  GC_set_warn_proc(GC_ignore_warn_proc);
  GC_set_max_heap_size(4 * MIB);
  GC_set_oom_fn(lift_limit);
  CHECK(all_bytes(GC_realloc(memset(GC_malloc(100), 5, 100), 8 * MIB), 100, 5));
}

static GC_word collections_during(size_t garbage) {
  GC_word before = GC_get_gc_no();
  make_garbage(garbage);
  return GC_get_gc_no() - before;
}

SCENARIO(garbage_does_not_grow_the_heap) {
  GC_INIT();
  CHECK(collections_during(200 * MIB) > 10 && GC_get_heap_size() < 16 * MIB);
}

SCENARIO(an_expanded_heap_is_filled_before_a_collection) {
  GC_INIT();
  size_t before = GC_get_heap_size();
  CHECK(GC_expand_hp(64 * MIB) && GC_get_heap_size() >= before + 64 * MIB && GC_get_free_bytes() >= 60 * MIB);
  CHECK(collections_during(32 * MIB) <= 1 && collections_during(256 * MIB) >= 1);
}

SCENARIO(the_initial_size_comes_from_the_environment) {
  given("GC_INITIAL_HEAP_SIZE", "65536k");
  GC_INIT();
  CHECK(GC_get_heap_size() >= 64 * MIB && collections_during(32 * MIB) <= 1 && collections_during(256 * MIB) >= 1);
}

SCENARIO(a_smaller_divisor_collects_less_often) {
  given("GC_FREE_SPACE_DIVISOR", "20");
  GC_INIT();
  CHECK(GC_get_free_space_divisor() == 20);
  for (int i = 0; i < 8000; i++) {
    void **block = GC_malloc(1000);
    *block = chain;
    chain = block;
  }
  GC_word often = collections_during(64 * MIB);
  GC_free_space_divisor = 1;
  CHECK(collections_during(64 * MIB) < often / 2);
}

SCENARIO(bad_values_in_the_environment_are_ignored) {
  given("GC_MAXIMUM_HEAP_SIZE", "lots");
  given("GC_INITIAL_HEAP_SIZE", "12Q");
  given("GC_FREE_SPACE_DIVISOR", "0");
  given("GC_MARKERS", "-3");
  GC_INIT();
  CHECK(GC_get_free_space_divisor() == 3 && collections_during(32 * MIB) > 0);
}

SCENARIO(the_environment_can_forbid_collections) {
  given("GC_DONT_GC", "1");
  GC_INIT();
  CHECK(GC_is_disabled() && collections_during(32 * MIB) == 0 && GC_get_heap_size() >= 32 * MIB);
  GC_enable();
  must_collect();
}

SCENARIO(disabling_nests_and_stops_even_explicit_collections) {
  GC_INIT();
  GC_word before = GC_gc_no;
  GC_disable();
  GC_disable();
  GC_enable();
  GC_gcollect();
  CHECK(GC_dont_gc == 1 && collections_during(16 * MIB) == 0 && !GC_collect_a_little() && GC_gc_no == before);
  GC_enable();
  GC_gcollect();
  CHECK(!GC_is_disabled() && GC_gc_no == before + 1);
}

static int say_stop(void) { return 1; }
static int say_go_on(void) { return 0; }

SCENARIO(a_stop_function_can_call_a_collection_off) {
  GC_INIT();
  GC_word before = GC_get_gc_no();
  CHECK(GC_try_to_collect(say_stop) == 0 && GC_get_gc_no() == before);
  CHECK(GC_try_to_collect(say_go_on) == 1 && GC_get_gc_no() == before + 1);
}

SCENARIO(statistics_follow_allocation) {
  GC_INIT();
  for (int round = 0; round < 50; round++) {
    size_t before = GC_get_total_bytes();
    for (int i = 0; i < 100; i++) GC_free(opaque_pointer(round % 2 ? GC_malloc(5000) : GC_malloc_uncollectable(5000)));
    make_garbage(round * 4800);
    size_t added = GC_get_total_bytes() - before, asked = 500000 + round * 4000;
    CHECKF(added + 16 * KIB >= asked && added < 2 * asked, "%zu for %zu", added, asked);
  }
  collect();
  GC_word size, free_bytes, unmapped, since, total;
  GC_get_heap_usage_safe(&size, &free_bytes, &unmapped, &since, &total);
  CHECK(size == GC_get_heap_size() && free_bytes <= size && since == 0 && total == GC_get_total_bytes());
  GC_get_heap_usage_safe(NULL, NULL, NULL, NULL, NULL);
  struct {
    struct GC_prof_stats_s known;
    GC_word later;
  } stats;
  CHECK(GC_get_prof_stats(opaque_pointer(&stats), sizeof stats) == sizeof stats.known && stats.later == (GC_word)-1);
  CHECK(stats.known.gc_no == GC_get_gc_no() && stats.known.heapsize_full == size + unmapped);
}

SCENARIO(memory_is_unmapped_on_request) {
  GC_INIT();
  GC_disable();
  make_garbage(64 * MIB);
  GC_enable();
  scrub();
  for (int i = 0; i < 3; i++) GC_gcollect_and_unmap();
  CHECK(GC_get_heap_size() < 32 * MIB && GC_get_unmapped_bytes() > 32 * MIB);
}

static char heard[64];
static size_t announced;

static void hear_start(void) { strcat(heard, GC_get_heap_size() ? "s" : "?"); }
static void hear_event(GC_EventType event) { heard[strlen(heard)] = '0' + event; }
static void hear_size(GC_word size) { announced = size; }

SCENARIO(callbacks_hear_of_each_step) {
  GC_INIT();
  GC_set_start_callback(hear_start);
  GC_set_on_collection_event(hear_event);
  GC_gcollect();
  CHECKF(strcmp(heard, "0s671289345") == 0 && GC_get_start_callback() == hear_start, "%s", heard);
  GC_set_start_callback(NULL);
  GC_set_on_collection_event(NULL);
  GC_set_on_heap_resize(hear_size);
  CHECK(GC_malloc_atomic(20 * MIB) && announced >= 20 * MIB);
}

static void dump(void *unused UNUSED) { GC_dump(); }

SCENARIO(a_dump_prints_something) {
  GC_INIT();
  const struct outcome *outcome = in_child(dump, NULL);
  CHECK(outcome->status == 0 && count_of(outcome->output, "\n") > 1);
}
