// Each option does what it says, from the environment and from gc_set_option.
#include "cells.h"
#include "manual.h"
#include "measure.h"
#include "scenario.h"

static size_t fill_process_heap(void **volatile *list, size_t size) {
  size_t count = 0;
  for (void **block; errno = 0, (block = gc_alloc(size)); count++) {
    *block = *list;
    *list = block;
    CHECK(count * size <= 32 * MIB);
  }
  CHECK(errno == ENOMEM && committed_bytes(NULL) <= 32 * MIB);
  return count * size;
}

static void check_limit_of_32_mib(void) {
  static void **volatile list;
  CHECK_ERROR(address(malloc(33 * MIB)), 0, ENOMEM);
  for (size_t size = 64; size <= MIB; size *= 128) {
    CHECK(fill_process_heap(&list, size) >= 24 * MIB);
    CHECK_ERROR(address(malloc(8 * MIB)), 0, ENOMEM);
    for (void **block; (block = list); *block = NULL) list = *block;
  }
  CHECK(fill_process_heap(&list, 1000) >= 24 * MIB);
}

SCENARIO_WITH(heap_limit_in_mib, "heap_limit=32M") { check_limit_of_32_mib(); }
SCENARIO_WITH(heap_limit_in_bytes, "heap_limit=33554432") { check_limit_of_32_mib(); }

SCENARIO(heap_limit_set_later) {
  free(filled(MIB, 1));
  CHECK(gc_set_option("heap_limit", "32768K") == 0);
  check_limit_of_32_mib();
  CHECK(gc_set_option("heap_limit", "1G") == 0 && need(100 * MIB));
}

SCENARIO_WITH(heap_limit_collects_before_it_refuses, "heap_limit=32M") {
  static void *volatile kept;
  CHECK(kept = gc_alloc_leaf(24 * MIB));
  for (int i = 0; i < 100000; i++) CHECK(gc_alloc(1000));
  CHECK(committed_bytes(NULL) <= 32 * MIB && gc_base(kept));
}

SCENARIO_WITH(heap_limit_leaves_private_heaps_alone, "heap_limit=32M") {
  CHECK(gc_heap_alloc(heap_rooted_at(NULL, 0), GC_LEAF, 100 * MIB) && need(20 * MIB));
}

static uint64_t collections_during(int allocations) {
  uint64_t before = collection_count(NULL);
  for (int i = 0; i < allocations; i++) {
    free(need(16));
    CHECK(i % 3 == 0 ? gc_alloc(16) : i % 3 == 1 ? gc_alloc_leaf(100) : gc_alloc_typed(cell_type(), 32));
  }
  return collection_count(NULL) - before;
}

SCENARIO_WITH(collect_every_seventh, "collect_every=7") {
  CHECK(collections_during(700) == 100);
  gc_inhibit();
  CHECK(collections_during(700) == 0);
}

SCENARIO(collect_every_set_later) {
  CHECK(collections_during(100) == 0 && gc_set_option("collect_every", "1") == 0);
  CHECK(collections_during(100) == 100 && gc_set_option("collect_every", "off") == 0);
  CHECK(collections_during(100) == 0);
}

SCENARIO_WITH(collect_every_loses_nothing_inside_a_call, "collect_every=1") {
  void *batch[50];
  CHECK(gc_heap_alloc_many(NULL, GC_CONSERVATIVE, 16, 50, batch) == 50);
  for (int i = 0; i < 50; i++) {
    *(void **)batch[i] = gc_weak_new(batch[i], stamped(i));
    CHECK(batch[i] = gc_realloc(batch[i], 1000));
  }
  for (int i = 0; i < 50; i++) {
    gc_weak *weak = *(void **)batch[i];
    CHECK(gc_weak_key(weak) == batch[i] && intact(gc_weak_value(weak), i));
  }
  CHECK(collection_count(NULL) >= COUNT(batch));
}

SCENARIO_WITH(collect_every_leaves_private_heaps_alone, "collect_every=1") {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  check_list(sparse_list(heap, 100, 1), 100);
  CHECK(collection_count(heap) == 0 && collections_during(10) == 10);
}

enum { N = 300 };

// How many blocks die that only tagged words refer to, in static data, a malloc block and a collectable one.
static int tagged_blocks_lost(void) {
  static uintptr_t global[N], hidden[N];
  volatile uintptr_t *tables[] = {global, calloc(N, 8), gc_alloc(N * 8)};
  for (int i = 0; i < N; i++) {
    hidden[i] = hide(stamped(i));
    tables[i % 3][i] = ~hidden[i] | (uintptr_t)0xfff9 << 48;
  }
  collect_checked();
  must_pack(NULL);
  for (int i = 0; i < N; i++) CHECK(tables[i % 3][i] == (~hidden[i] | (uintptr_t)0xfff9 << 48));
  return gone(hidden, N, 0);
}

SCENARIO(without_pointer_mask_a_tag_hides) { CHECK(tagged_blocks_lost() >= MOST_OF(N)); }
SCENARIO_WITH(pointer_mask_strips_tags, "pointer_mask=0x0000ffffffffffff") { CHECK(tagged_blocks_lost() == 0); }
SCENARIO(pointer_mask_set_later) {
  CHECK(gc_set_option("pointer_mask", "0xffffffffffff") == 0 && tagged_blocks_lost() == 0);
}

static long threads_after_a_large_collection(void) {
  struct cell **wide = gc_alloc(300000 * sizeof *wide);
  for (int i = 0; i < 300000; i++) wide[i] = new_cell(NULL, NULL, i);
  must_collect(NULL);
  CHECK(is_cell(wide[1234], 1234));
  return status_field("Threads:");
}

SCENARIO_WITH(one_marker_starts_no_thread, "markers=1") { CHECK(threads_after_a_large_collection() == 1); }

SCENARIO_WITH(three_markers_start_some_threads, "markers=3") {
  long threads = threads_after_a_large_collection();
  CHECKF(threads > 1 && threads <= 4, "%ld threads", threads);
}

SCENARIO(markers_changed_between_collections) {
  static const char *const counts[] = {"4", "1", "8", "2"};
  for (size_t i = 0; i < COUNT(counts); i++)
    CHECK(gc_set_option("markers", counts[i]) == 0 && threads_after_a_large_collection() <= 9);
}

SCENARIO(set_option_refuses_what_is_wrong) {
  static const char *const bad[][2] = {{"marker", "2"},
                                       {"", "1"},
                                       {NULL, "1"},
                                       {"markers", NULL},
                                       {"markers", ""},
                                       {"markers", "two"},
                                       {"markers", "-1"},
                                       {"markers", "2x"},
                                       {"heap_limit", "12Q"},
                                       {"heap_limit", "99999999999999999999"},
                                       {"heap_limit", "99999999999999G"},
                                       {"stats", "maybe"},
                                       {"leaks", "2"},
                                       {"stacks", "some"},
                                       {"format", "xml"},
                                       {"exitcode", "x"},
                                       {"collect_every", "-3"},
                                       {"huge_pages", "sometimes"},
                                       {"decay", "10"},
                                       {"decay", "-1s"},
                                       {"decay", "1 fortnight"},
                                       {"decay", "nan"},
                                       {"background", "2"},
                                       {"pointer_mask", "0xfg"}};
  for (size_t i = 0; i < COUNT(bad); i++) {
    errno = 0;
    CHECKF(gc_set_option(bad[i][0], bad[i][1]) == -1 && errno == EINVAL, "pair %zu was not refused with EINVAL", i);
  }
  CHECK(collections_during(100) == 0 && need(100 * MIB));
}
