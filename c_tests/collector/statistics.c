// Statistics and returned byte counts follow what the program does, and gc_describe says what an address is.
#include "cells.h"
#include "manual.h"
#include "scenario.h"

enum { N = 20000 };
static void *blocks[N];

static int close_to(uint64_t measured, uint64_t expected) {
  return measured >= expected - expected / 10 && measured <= expected + expected / 10;
}

static void check_sums(gc_heap *heap) {
  uint64_t parts =
      live_bytes(heap) + gc_heap_stat(heap, GC_STAT_IDLE_BYTES) + gc_heap_stat(heap, GC_STAT_FREE_PAGE_BYTES);
  CHECK(parts <= committed_bytes(heap) && committed_bytes(heap) <= parts + parts / 8 + MIB);
}

static void check_live_and_idle(gc_heap *heap, gc_type type) {
  uint64_t before = live_bytes(heap);
  for (int i = 0; i < N; i++) CHECK(blocks[i] = type ? gc_heap_alloc(heap, type, 100) : need(100));
  uint64_t total = N * gc_size(blocks[0]), idle = gc_heap_stat(heap, GC_STAT_IDLE_BYTES);
  CHECK(live_bytes(heap) == before + total);
  for (int i = 0; i < N; i += 2) gc_free(blocks[i]);
  CHECK(live_bytes(heap) == before + total / 2 && close_to(gc_heap_stat(heap, GC_STAT_IDLE_BYTES) - idle, total / 2));
  check_sums(heap);
  for (int i = 1; i < N; i += 2) gc_free(blocks[i]);
  CHECK(live_bytes(heap) == before);

  void *large = type ? gc_heap_alloc(heap, type, 3 * MIB + 1) : need(3 * MIB + 1);
  CHECK(live_bytes(heap) == before + gc_size(large));
  check_sums(heap);
}

SCENARIO(of_malloc_blocks) { check_live_and_idle(NULL, 0); }
SCENARIO(of_collectable_blocks) { gc_inhibit(), check_live_and_idle(NULL, GC_CONSERVATIVE); }
SCENARIO(of_a_private_heap) { check_live_and_idle(heap_rooted_at(NULL, 0), cell_type()); }

static void *free_all(void *unused) {
  for (int i = 0; i < N; i++) free(blocks[i]);
  return unused;
}

SCENARIO(after_frees_by_another_thread) {
  uint64_t before = live_bytes(NULL);
  for (int i = 0; i < N; i++) blocks[i] = need(100);
  join_thread(start_thread(free_all, 0));
  CHECK(live_bytes(NULL) <= before + 4 * KIB);
}

static void check_counters(gc_heap *heap, struct cell **root) {
  for (int id = GC_STAT_MOVED_BYTES; id <= GC_STAT_PAUSE_MAX_NS; id++) CHECK(gc_heap_stat(heap, id) == 0);
  gc_inhibit();
  *root = sparse_list(heap, N, 10);
  gc_allow();
  CHECK(close_to(gc_heap_collect(heap), 9 * N * sizeof(struct cell)) && gc_heap_collect(heap) < 64 * KIB);
  CHECK(collection_count(heap) == 2 && gc_heap_stat(heap, GC_STAT_PACKS) == 0 && moved_bytes(heap) == 0);
  uint64_t longest = gc_heap_stat(heap, GC_STAT_PAUSE_MAX_NS), committed = committed_bytes(heap);
  CHECK(longest > 0 && gc_heap_stat(heap, GC_STAT_PAUSE_TOTAL_NS) > longest);

  size_t returned = gc_heap_pack(heap);
  CHECK(close_to(returned, committed - committed_bytes(heap)) && gc_heap_stat(heap, GC_STAT_PACKS) == 1);
  CHECK(moved_bytes(heap) >= N * sizeof(struct cell) / 2 && moved_bytes(heap) <= N * sizeof(struct cell));
  CHECK(gc_heap_stat(heap, GC_STAT_FREE_PAGE_BYTES) == 0);
  check_sums(heap);
  CHECK(gc_heap_stat(heap, (gc_stat_id)9) == 0 && gc_heap_stat(heap, (gc_stat_id)-1) == 0);
}

SCENARIO(counters_of_each_heap_are_its_own) {
  static struct cell *root;
  check_counters(heap_rooted_at(&root, 0), &root);
  check_counters(NULL, &root);
}

static void describe(void *pointer) { gc_describe(pointer); }

static const char *description_of(const void *pointer) {
  const struct outcome *outcome = in_child(describe, pointer);
  CHECKF(outcome->status == 0 && count_of(outcome->output, "\n") > 0, "status %#x: %s", outcome->status,
         outcome->output);
  CHECKF(!pointer || names_address(outcome->output, pointer), "no %p in: %s", pointer, outcome->output);
  return outcome->output;
}

SCENARIO(describe_gives_a_blocks_start_size_and_type) {
  gc_type type = register_type((gc_type_info){.name = "widget"});
  char *manual = need(640), *typed = gc_alloc_typed(type, 96),
       *private = gc_heap_alloc(heap_rooted_at(NULL, 0), type, MIB);
  CHECK(strstr(description_of(manual), "640") && names_address(description_of(manual + 100), manual));
  CHECK(strstr(description_of(typed), "widget") && strstr(description_of(private + 70000), "widget"));
  CHECK(names_address(description_of(private + 70000), private));
  gc_free(typed);
  CHECK(strstr(description_of(typed), "free") && !strstr(description_of(private), "free"));
}

SCENARIO(describe_takes_any_address) {
  char local = 0;
  const void *others[] = {
      NULL, &local, blocks, (void *)UINTPTR_MAX, gc_heap_base(heap_rooted_at(NULL, 0)), need(16) + 500 * MIB};
  for (size_t i = 0; i < COUNT(others); i++) description_of(others[i]);
}
