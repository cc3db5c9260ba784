// Under AddressSanitizer, a use of a block that has died or moved is reported, and a correct program runs clean.
// flags: -fsanitize=address -Lbuild/lib -Wl,-rpath,'$ORIGIN/../../lib' -lhunkgc
#include "scenario.h"
#include <hunkgc.h>
#include <sanitizer/asan_interface.h>

enum { N = 8000, SIZE = 48 };
static const size_t sizes[] = {1, SIZE, 5000, 100000, 1 << 20, 40 << 20};
static char *kept[N];
static gc_heap *heap;

static void visit_kept(gc_visitor *visitor, void *context) {
  (void)context;
  for (size_t i = 0; i < N; i++) kept[i] = gc_visit(visitor, kept[i]);
}

static void open_heap(void) { CHECK(heap = gc_heap_new(0, visit_kept, NULL)); }

static char *new_block(size_t size) {
  char *block = gc_heap_alloc(heap, GC_CONSERVATIVE, size);
  CHECK(block && !__asan_region_is_poisoned(block, gc_size(block)));
  return memset(block, 7, size);
}

static void read_byte(void *address) { (void)*(volatile char *)address; }

static void check_reported(const char *address) {
  const struct outcome *outcome = in_child(read_byte, address);
  CHECKF(outcome->status != 0 && strstr(outcome->output, "use-after-poison"), "%s", outcome->output);
}

// Naming the frames of a report would take most of the time.
const char *__asan_default_options(void) { return "symbolize=0:detect_leaks=0"; }

SCENARIO(use_after_free) {
  open_heap();
  for (size_t i = 0; i < COUNT(sizes); i++) {
    kept[i] = new_block(sizes[i]);
    char *block = new_block(sizes[i]);
    gc_free(block);
    CHECK(__asan_address_is_poisoned(block) && __asan_address_is_poisoned(block + sizes[i] - 1));
    CHECK(all_bytes(kept[i], sizes[i], 7));
    if (sizes[i] == SIZE) check_reported(block);
  }
}

SCENARIO(use_after_realloc) {
  open_heap();
  char *old = new_block(SIZE), *grown = gc_realloc(old, 1 << 20);
  check_reported(old);
  CHECK(all_bytes(grown, SIZE, 7) && (grown = gc_realloc(grown, 4 << 20)) && all_bytes(grown + SIZE, 3 << 20, 0));
  CHECK(gc_realloc(grown, 1 << 20) == grown);
  check_reported(grown + (2 << 20));
}

SCENARIO(overflow_into_a_hunk_never_used) {
  open_heap();
  check_reported(new_block(SIZE) + SIZE);
}

SCENARIO(use_after_collection) {
  open_heap();
  kept[0] = new_block(SIZE);
  char *beside_a_survivor = new_block(SIZE), *alone = new_block(1000);
  gc_heap_collect(heap);
  check_reported(beside_a_survivor);
  check_reported(alone);
  CHECK(all_bytes(kept[0], SIZE, 7));
}

SCENARIO(use_after_leave) {
  open_heap();
  for (int keeps = 0; keeps < 2; keeps++) {
    CHECK(gc_heap_enter(heap) == 0);
    char *dies = new_block(SIZE);
    if (keeps) kept[0] = new_block(SIZE);
    CHECK(gc_heap_leave(heap, keeps ? visit_kept : NULL, NULL) == 0);
    if (dies != kept[0]) check_reported(dies);
  }
  CHECK(all_bytes(kept[0], SIZE, 7));
}

SCENARIO(use_after_pack) {
  static char *before[N];
  open_heap();
  CHECK(gc_heap_alloc_many(heap, GC_LEAF, SIZE, N, (void **)kept) == N);
  for (size_t i = 0; i < N; i++) before[i] = kept[i] = i % 10 ? NULL : memset(kept[i], 7, SIZE);
  gc_heap_pack(heap);
  size_t moved = 0;
  for (size_t i = 0; i < N; i += 10) {
    CHECK(all_bytes(kept[i], SIZE, 7) && __asan_address_is_poisoned(before[i]) == (kept[i] != before[i]));
    if (kept[i] != before[i] && moved++ == 0) check_reported(before[i]);
  }
  CHECK(moved > 0);
}

SCENARIO(a_correct_program_runs_clean) {
  uint64_t seed = 1;
  open_heap();
  for (int step = 1; step <= 40000; step++) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    size_t slot = (seed >> 33) % 500, size = 1 + (seed >> 45) % (step % 50 ? 300 : 400000);
    if (kept[slot]) CHECK(*kept[slot] == 7);
    if (step % 3 == 0) gc_free(kept[slot]);
    kept[slot] = step % 3 == 1 && kept[slot] ? memset(gc_realloc(kept[slot], size), 7, size) : new_block(size);
    if (step % 2000 == 0) (step % 4000 ? gc_heap_collect : gc_heap_pack)(heap);
  }
  CHECK(gc_heap_stat(heap, GC_STAT_COLLECTIONS) == 20 && gc_heap_verify(heap) == 0);
}

SCENARIO(a_destroyed_heap_leaves_no_poison) {
  open_heap();
  char *block = new_block(SIZE);
  gc_free(block);
  gc_heap_destroy(heap);
  CHECK(!__asan_address_is_poisoned(block));
}

SCENARIO(the_process_heap_too) {
  for (int i = 0; i < 200000; i++) kept[i % N] = memset(gc_alloc(SIZE), 7, SIZE);
  CHECK(gc_heap_stat(NULL, GC_STAT_COLLECTIONS) > 0);
  gc_free(kept[0]);
  check_reported(kept[0]);
  for (size_t i = 1; i < N; i++) CHECK(all_bytes(kept[i], SIZE, 7));
}
