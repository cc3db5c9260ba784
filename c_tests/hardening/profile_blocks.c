// With every block a sample, a profile is exact. It follows each kind of block from its allocator's caller to its end.
#include "collector.h"
#include "measure.h"
#include "profile.h"
#include "scenario.h"

SITE(steady, malloc(size))
SITE(spike, malloc(size))
SITE(late, malloc(size))

static void rise_and_fall(void) {
  enter_folder();
  start_profile("1");
  void *spiked[10], *freed_early = steady(500);
  free(freed_early);
  for (int i = 0; i < 30; i++) steady(100);
  for (int i = 0; i < 10; i++) spiked[i] = spike(70001);
  for (int i = 0; i < 10; i++) free(spiked[i]);
  late(9), late(0), steady(100);
  const char *json = read_profile("heap");
  CHECK_BYTES(json, steady, 3100, 3000, 3600);
  CHECK_BYTES(json, spike, 0, 700010, 700010);
  CHECK_BYTES(json, late, 9, 0, 9);
  CHECK(figures_of(json, "late").live.blocks == 2 && strstr(json, "\"live_bytes\":703010,"));
  CHECK(strstr(json, "\"state\":\"running\""));
}

SCENARIO(each_stack_has_its_live_peak_and_allocated_bytes) { rise_and_fall(); }
SCENARIO_WITH(also_while_every_block_has_a_stack, "stacks=all") { rise_and_fall(); }

static void *block;
SITE(resize, realloc(block, size))
SITE(resize_again, realloc(block, size))

SCENARIO(realloc_is_a_free_and_an_allocation_unless_it_fails) {
  enter_folder();
  start_profile("1");
  block = steady(100), block = resize(101), block = resize_again(5000);
  CHECK(!resize(SIZE_MAX / 2));
  const char *json = read_profile("heap");
  CHECK_BYTES(json, steady, 0, 0, 100);
  CHECK_BYTES(json, resize, 0, 0, 101);
  CHECK_BYTES(json, resize_again, 5000, 5000, 5000);
}

static gc_heap *heap;
static void *roots[4000];
SITE(kept, gc_heap_alloc(heap, GC_LEAF, size))
SITE(dropped, gc_heap_alloc(heap, GC_LEAF, size))
SITE(in_road, gc_heap_alloc(heap, GC_LEAF, size))
SITE(freed, gc_alloc_leaf(size))
SITE(garbage, gc_alloc(size))
SITE(batch, (void *)gc_heap_alloc_many(heap, GC_LEAF, size, 7, (void *[7]){0}))

static void visit_roots(struct gc_visitor *visitor, void *context UNUSED) {
  for (size_t i = 0; i < COUNT(roots); i++) roots[i] = gc_visit(visitor, roots[i]);
}

SCENARIO(a_collectable_block_is_followed_through_a_pack_to_any_end) {
  enter_folder();
  start_profile("1");
  CHECK((heap = gc_heap_new(0, visit_roots, NULL)));
  for (size_t i = 0; i < COUNT(roots); i++) roots[i] = kept(60), dropped(60), dropped(60);
  batch(10);
  gc_heap_pack(heap);
  CHECK(gc_heap_stat(heap, GC_STAT_MOVED_BYTES) > 0);
  for (size_t i = 0; i < COUNT(roots); i += 2) gc_free(EXCHANGE(roots[i], NULL));
  block = roots[1], roots[1] = resize(1000);
  CHECK(gc_heap_enter(heap) == 0 && in_road(33) && gc_heap_leave(heap, NULL, NULL) == 0);
  gc_free(freed(44));
  const char *json = read_profile("heap");
  CHECK_BYTES(json, kept, 1999 * 60, 4000 * 60, 4000 * 60);
  CHECK_BYTES(json, dropped, 0, 8000 * 60, 8000 * 60);
  CHECK_BYTES(json, batch, 0, 70, 70);
  CHECK_BYTES(json, resize, 1000, 0, 1000);
  CHECK_BYTES(json, in_road, 0, 0, 33);
  CHECK_BYTES(json, freed, 0, 0, 44);

  gc_heap_destroy(heap);
  for (int i = 0; i < 1000; i++) garbage(100);
  must_collect(NULL);
  json = read_profile("heap");
  CHECK(figures_of(json, "kept").live.bytes == 0 && figures_of(json, "resize").live.bytes == 0);
  CHECK(figures_of(json, "garbage").allocated.blocks == 1000 && figures_of(json, "garbage").live.blocks < 100);
}

// At the default rate, a small sample gets a larger block, of which the program must notice nothing.
SCENARIO(a_sample_is_a_block_like_any_other) {
  enter_folder();
  size_t usable = malloc_usable_size(block = malloc(500));
  start_profile("512K");
  for (int i = 0; i < 100000; i++) {
    char *zeroed = calloc(1, 500), *aligned = aligned_alloc(256, 256);
    CHECK(malloc_usable_size(zeroed) == usable && all_bytes(zeroed, 500, 0) && address(aligned) % 256 == 0);
    memset(zeroed, 7, usable);
    block = zeroed;
    CHECK(all_bytes(zeroed = resize(1000), usable, 7));
    free(zeroed), free(aligned);
  }
  CHECK(figures_of(read_profile("heap"), "resize").allocated.bytes > 0);
}

static int step;

static void *reuse_one_block(void *unused) {
  free(steady(64));
  STORE(step, 1);
  while (LOAD(step) < 2) free(steady(64));
  for (int i = 0; i < 1000; i++) free(late(64));
  return unused;
}

SCENARIO(a_thread_that_only_reuses_a_block_learns_of_the_option) {
  enter_folder();
  pthread_t thread = start_thread(reuse_one_block, 0);
  await(&step, 1);
  start_profile("1");
  STORE(step, 2);
  join_thread(thread);
  CHECK(figures_of(read_profile("heap"), "late").allocated.blocks >= 1000 - 128);
}

SCENARIO(the_profile_can_be_stopped_and_started_again) {
  enter_folder();
  start_profile("1");
  void *first = steady(10), *second = steady(20);
  CHECK(gc_set_option("profile", "none") == 0);
  CHECK_ERROR(gc_write_profile("out"), -1, EINVAL);
  free(first), late(30);
  start_profile("1");
  const char *json = read_profile("heap");
  CHECK_BYTES(json, steady, 20, 20, 20);
  CHECK_BYTES(json, late, 0, 0, 0);
  CHECK(strstr(json, "\"state\":\"running\""));
  json = read_profile("heap.previous");
  CHECK_BYTES(json, steady, 30, 30, 30);
  CHECK(strstr(json, "\"state\":\"closed\""));
  free(second);
}

SCENARIO(gc_write_profile_gives_pprof_or_an_error) {
  enter_folder();
  CHECK_ERROR(gc_write_profile("out"), -1, EINVAL);
  start_profile("1");
  steady(10);
  CHECK_ERROR(gc_write_profile(NULL), -1, EINVAL);
  CHECK_ERROR(gc_write_profile("missing/out"), -1, ENOENT);
  CHECK_ERROR(gc_write_profile("heap"), -1, EEXIST);
  CHECK(figures_of(read_profile("heap"), "steady").live.bytes == 10 && gc_write_profile("out") == 0);
  CHECK(system("test $(stat -c %a out) = 600 && gzip -d <out | grep -a peak_space | grep -aq steady") == 0);
}

// The C library allocates for each new thread.
SCENARIO_WITH(the_threads_of_the_library_leave_no_stack, "markers=2") {
  enter_folder();
  start_profile("1");
  void **list = NULL;
  for (int i = 0; i < 200000; i++) {
    void **cell = gc_alloc(256);
    *cell = list, list = cell;
  }
  gc_collect();
  CHECK(gc_set_option("background", "1") == 0 && status_field("Threads:") == 3 && *list);
  CHECK(!strstr(read_profile("heap"), "pthread_create"));
}

NOINLINE static void lose_many(void) {
  for (int i = 0; i < 200000; i++) steady(100);
}

SCENARIO_WITH(a_sampled_leak_report_has_estimates_beside_its_exact_counts, "stacks=sample:profile_rate=4K") {
  enter_folder();
  lose_many();
  CHECK(gc_set_option("format", "json") == 0 && gc_set_option("log_path", "leaks") == 0);
  CHECK(gc_check_leaks() > 199900);
  const char *site = strstr(read_profile("leaks"), "\"site\":\"steady ");
  struct amount exact, estimate = {0};
  CHECK(site && sscanf(strstr(site, "\"bytes\""), "\"bytes\":%ld,\"blocks\":%ld", &exact.bytes, &exact.blocks) == 2);
  add_amount(&estimate, site, "\"estimate\"");
  CHECK(exact.blocks < 10000 && exact.bytes == exact.blocks * (long)malloc_usable_size(malloc(100)));
  CHECKF(labs(estimate.bytes - 20000000) < 2000000 && labs(estimate.blocks - 200000) < 20000, "%ld", estimate.bytes);
}
