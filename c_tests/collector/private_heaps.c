// Private heaps are exact, bounded, cheap and independent of each other.
#include "manual.h"
#include "measure.h"
#include "scenario.h"
#include "slices.h"
#include <poll.h>

static struct cell *root;

SCENARIO(only_visited_roots_count) {
  gc_heap *heap = heap_rooted_at(&root, 0);
  struct cell *volatile on_stack = new_cell(heap, NULL, 1), **in_malloc = (void *)need(8);
  *in_malloc = new_cell(heap, NULL, 2);
  root = new_cell(heap, NULL, 3);
  collect_checked();
  gc_pack();
  CHECK(is_cell(on_stack, 1) && is_cell(*in_malloc, 2) && collection_count(heap) == 0);
  CHECK(gc_heap_collect(heap) > 0 && !gc_base(on_stack) && !gc_base(*in_malloc) && is_cell(root, 3));
}

SCENARIO(never_collects_unasked) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  struct cell *first = new_cell(heap, NULL, 1);
  for (int i = 0; i < 50000; i++) CHECK(gc_heap_alloc(heap, GC_LEAF, 4096));
  CHECK(is_cell(first, 1) && collection_count(heap) == 0 && collection_count(NULL) == 0);
  CHECK(must_collect(heap) >= 50000 * 4096);
}

SCENARIO(a_limit_of_1_mib_serves_a_few_sizes_for_ever) {
  static void *blocks[64];
  gc_heap *heap = heap_rooted_at(NULL, MIB);
  uint64_t state = 1;
  for (int i = 0; i < 200000; i++) {
    void **slot = &blocks[next_random(&state) % COUNT(blocks)];
    gc_free(*slot);
    CHECK(*slot = gc_heap_alloc(heap, i % 2 ? GC_LEAF : cell_type(), 32 << next_random(&state) % 4 * 2));
  }
  CHECK(committed_bytes(heap) <= MIB && collection_count(heap) == 0);
}

SCENARIO(freed_pages_serve_another_size_without_a_collection) {
  gc_heap *heap = heap_rooted_at(NULL, 4 * MIB);
  for (size_t size = 32; size <= MIB; size *= 2) {
    size_t count = 0;
    for (struct cell *cell; (cell = try_cell(heap, size, root, 0)); count++) root = cell;
    CHECKF(errno == ENOMEM && count * size >= 3 * MIB && committed_bytes(heap) <= 4 * MIB, "%zu of %zu bytes", count,
           size);
    for (struct cell *cell; (cell = root); gc_free(cell)) root = cell->next;
  }
}

SCENARIO(shrinking_works_when_full) {
  gc_heap *heap = heap_rooted_at(NULL, 2 * MIB);
  struct cell *small = try_cell(heap, 1000, NULL, 1), *large = try_cell(heap, 500000, NULL, 2);
  while (gc_heap_alloc(heap, GC_LEAF, 64)) continue;
  CHECK_ERROR(gc_realloc(small, 400000), NULL, ENOMEM);
  CHECK(is_cell(small, 1) && is_cell(gc_realloc(small, 200), 1) && is_cell(gc_realloc(large, 100), 2));
}

SCENARIO(a_batch_stops_at_the_limit) {
  static void *blocks[4096];
  gc_heap *heap = heap_rooted_at(NULL, MIB);
  errno = 0;
  size_t count = gc_heap_alloc_many(heap, GC_LEAF, 1024, COUNT(blocks), blocks);
  CHECK(errno == ENOMEM && count >= 768 && count <= 1024 && live_bytes(heap) == count * 1024);
  for (size_t i = 0; i < count; i++) gc_free(blocks[i]);
}

SCENARIO(offsets_fit_32_bits_up_to_the_default_limit) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  char *base = gc_heap_base(heap), *block;
  size_t total = 0;
  for (size_t size = 256 * MIB; size >= 16 * KIB; size /= 4)
    for (; (block = gc_heap_alloc(heap, GC_LEAF, size)); total += size)
      CHECK(block > base && (size_t)(block - base) + size - 1 <= UINT32_MAX);
  CHECK(total >= 4000 * MIB && total <= 4096 * MIB && gc_heap_base(heap) == base);
}

SCENARIO(a_limit_above_4_gib) {
  gc_heap *heap = heap_rooted_at(&root, 10240 * MIB);
  for (int i = 0; i < 36; i++) CHECK(gc_heap_alloc(heap, GC_LEAF, 256 * MIB));
  root = sparse_list(heap, 1000, 10);
  gc_heap_pack(heap);
  check_list(root, 1000);
  CHECK(committed_bytes(heap) <= MIB);
}

SCENARIO(ten_thousand_at_once) {
  static gc_heap *heaps[10000];
  static struct cell *lists[COUNT(heaps)];
  long before = rss_kib();
  for (size_t i = 0; i < COUNT(heaps); i++) {
    heaps[i] = heap_rooted_at(&lists[i], i % 2 ? MIB : 0);
    lists[i] = sparse_list(heaps[i], 10, 2);
    lists[i]->other = gc_heap_alloc(heaps[i], GC_LEAF, 100);
  }
  at_most("KiB resident for each heap", (rss_kib() - before) / (long)COUNT(heaps), by_system_page(127));
  collect_checked();
  for (size_t i = 0; i < COUNT(heaps); i++) {
    if (i % 10 == 0) CHECK(gc_heap_collect(heaps[i]) > 0);
    check_list(lists[i], 10);
    gc_heap_destroy(heaps[i]);
  }
  at_most("MiB resident after destroying them", (rss_kib() - before) / 1024, 32);
}

SCENARIO(destroy_gives_everything_back_and_the_next_heap_is_clean) {
  long resident = rss_mib(), mapped = 0;
  for (int i = 0; i < 2000; i++) {
    gc_heap *heap = heap_rooted_at(NULL, 0);
    size_t size = i % 500 ? 100 : 32 * MIB;
    char *block = gc_heap_alloc(heap, GC_CONSERVATIVE, size);
    CHECK(block && all_bytes(block, size, 0) && gc_unpin(block) == -1 && gc_pin(memset(block, 1, size)) == 0);
    CHECK(gc_heap_leave(heap, NULL, NULL) == -1 && gc_heap_enter(heap) == 0 && gc_weak_new(block, NULL));
    gc_heap_destroy(heap);
    CHECK(!gc_base(block));
    if (i == 10) mapped = status_field("VmSize:");
  }
  at_most("MiB resident", rss_mib() - resident, 8);
  at_most("MiB of address space gained", (status_field("VmSize:") - mapped) / 1024, 64);
}

static int inside_roots;

// Returns only once both heaps are in the middle of a collection.
static void meet_and_visit(gc_visitor *visitor, void *slot) {
  INCREMENT(inside_roots);
  while (LOAD(inside_roots) < 2) sched_yield();
  visit_slot(visitor, slot);
}

static void *work_in_own_heap(void *unused) {
  struct cell *list = NULL;
  gc_heap *heap = gc_heap_new(0, meet_and_visit, &list);
  for (int round = 0; round < 10; round++) {
    list = sparse_list(heap, 20000, 3);
    round % 2 ? gc_heap_pack(heap) : gc_heap_collect(heap);
    check_list(list, 20000);
    CHECK(live_bytes(heap) == 20000 * sizeof *list && gc_heap_verify(heap) == 0);
  }
  gc_heap_destroy(heap);
  return unused;
}

static void *sleep_undisturbed(void *fd) {
  CHECKF(poll(&(struct pollfd){.fd = (int)(uintptr_t)fd, .events = POLLIN}, 1, -1) == 1,
         "a private heap stopped a thread");
  return NULL;
}

SCENARIO(two_collect_at_once_and_stop_no_thread) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  pthread_t sleeper = start_thread(sleep_undisturbed, ends[0]), other = start_thread(work_in_own_heap, 0);
  work_in_own_heap(NULL);
  join_thread(other);
  CHECK(write(ends[1], "x", 1) == 1 && collection_count(NULL) == 0);
  join_thread(sleeper);
}

static void *take_a_turn(void *heap) {
  gc_free(root->other);
  root = sparse_list(heap, 1000, 5);
  root->other = new_cell(heap, NULL, 0);
  gc_heap_pack(heap);
  return NULL;
}

SCENARIO(passes_from_thread_to_thread) {
  gc_heap *heap = heap_rooted_at(&root, 2 * MIB);
  root = new_cell(heap, NULL, 0);
  for (int turn = 0; turn < 30; turn++) {
    turn % 3 ? join_thread(start_thread(take_a_turn, address(heap))) : take_a_turn(heap);
    check_list(root, 1000);
    CHECK(live_bytes(heap) == 1001 * sizeof *root);
  }
}

SCENARIO(a_safepoint_does_nothing_in_a_small_or_unchanged_heap) {
  gc_heap *heap = heap_rooted_at(&root, 0);
  sparse_list(heap, 1000, 1);
  CHECK(gc_heap_safepoint(heap) == 0 && collection_count(heap) == 0);
  root = sparse_list(heap, 500000, 1);
  gc_heap_safepoint(heap);
  uint64_t collections = collection_count(heap);
  for (int i = 0; i < 10000; i++) new_cell(heap, NULL, 0), CHECK(gc_heap_safepoint(heap) == 0);
  CHECK(collections == 1 && collection_count(heap) == 1 && moved_bytes(heap) == 0);
  check_list(root, 500000);
}

SCENARIO(safepoints_bound_garbage_with_few_collections) {
  static const size_t limits[] = {0, 4 * MIB, MIB};
  for (size_t i = 0; i < COUNT(limits); i++) {
    gc_heap *heap = heap_rooted_at(&root, limits[i]);
    root = sparse_list(heap, 1000, 1);
    size_t reclaimed = 0;
    for (int k = 0; k < 65536; k++) {
      CHECKF(gc_heap_alloc(heap, GC_LEAF, KIB), "full under a limit of %zu", limits[i]);
      reclaimed += gc_heap_safepoint(heap);
    }
    // After slices the sweep comes later, so the safepoint cannot count what has died.
    CHECK(reclaimed >= 48 * MIB || has_target(heap));
    CHECK(committed_bytes(heap) <= 16 * MIB && collection_count(heap) <= 512);
    check_list(root, 1000);
  }
}

SCENARIO(a_safepoint_packs_when_much_would_come_back) {
  gc_heap *heap = heap_rooted_at(&root, 0);
  root = sparse_list(heap, 100000, 20);
  CHECK(gc_heap_safepoint(heap) >= 50 * MIB);
  for (int i = 0; i < 100000 && !moved_bytes(heap); i++)
    CHECK(gc_heap_alloc(heap, GC_LEAF, KIB)), gc_heap_safepoint(heap);
  CHECK(gc_heap_stat(heap, GC_STAT_PACKS) == 1 && committed_bytes(heap) <= 16 * MIB);
  check_list(root, 100000);
}
