// What a block keeps for life, however it moves: its type, its hash and its alignment.
#include "cells.h"
#include "scenario.h"

static void *slots[4096];

static void visit_slots(gc_visitor *visitor, void *context UNUSED) {
  for (size_t i = 0; i < COUNT(slots); i++) visit_slot(visitor, &slots[i]);
}

SCENARIO(types) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  gc_type types[] = {GC_CONSERVATIVE, GC_LEAF, cell_type()};
  for (size_t i = 0; i < COUNT(types); i++)
    for (size_t size = 16; size <= MIB; size *= 16)
      CHECK(gc_type_of(gc_alloc_typed(types[i], size)) == types[i] &&
            gc_type_of(gc_heap_alloc(heap, types[i], size)) == types[i]);
  char *block = gc_alloc(32);
  CHECK_ERROR(gc_type_of(calloc(1, 32)), 0, 0);
  CHECK_ERROR(gc_type_of(block + 16), 0, EINVAL);
  CHECK_ERROR(gc_type_of(NULL), 0, EINVAL);
  gc_free(block);
  CHECK_ERROR(gc_type_of(block), 0, EINVAL);
  CHECK_ERROR(gc_hash(block), 0, EINVAL);
  CHECK_ERROR(gc_hash(NULL), 0, EINVAL);
}

SCENARIO_WITH(hashes_follow_packs_roads_and_realloc, "move=always") {
  static uint64_t hashes[COUNT(slots)];
  gc_heap *heap = gc_heap_new(0, visit_slots, NULL);
  CHECK(gc_heap_enter(heap) == 0);
  for (size_t i = 0; i < COUNT(slots); i++)
    hashes[i] = gc_hash(slots[i] = gc_heap_alloc(heap, GC_LEAF, i ? i % 300 : MIB));
  for (int round = 0; round < 4; round++) {
    round == 1 ? (size_t)gc_heap_leave(heap, visit_slots, NULL) : must_pack(heap);
    for (size_t i = 0; i < COUNT(slots); i++) {
      if (round == 2) slots[i] = gc_realloc(slots[i], 1000);
      CHECKF(hashes[i] && gc_hash(slots[i]) == hashes[i], "block %zu in round %d", i, round);
    }
  }
  void *manual = malloc(10);
  uint64_t hash = gc_hash(manual);
  CHECK(hash && gc_hash(realloc(manual, MIB)) == hash);
}

SCENARIO(hashes_are_well_mixed_and_keep_nothing) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  static int counts[8][256];
  for (int i = 0; i < 256 * 200; i++) {
    void *block = gc_heap_alloc(heap, GC_LEAF, 64);
    uint64_t hash = gc_hash(block);
    for (int byte = 0; byte < 8; byte++) counts[byte][hash >> 8 * byte & 255]++;
    if (i % 2) gc_free(block);
  }
  for (int i = 0; i < 8 * 256; i++) CHECK(abs(counts[i / 256][i % 256] - 200) < 80);
  must_collect(heap);
  CHECK(live_bytes(heap) == 0);
}

SCENARIO(a_power_of_two_is_aligned_to_its_size) {
  gc_heap *heap = gc_heap_new(0, visit_slots, NULL);
  for (size_t i = 0; i < COUNT(slots); i++) {
    void *block = gc_heap_alloc(heap, GC_LEAF, 16 << i % 13);
    CHECK(address(block) % (16 << i % 13) == 0 && address(gc_alloc_leaf(16 << i % 13)) % (16 << i % 13) == 0);
    if (i % 5 == 0) slots[i] = block;
  }
  CHECK(must_pack(heap) > 0 && moved_bytes(heap) > 0);
  for (size_t i = 0; i < COUNT(slots); i++) CHECK(address(slots[i]) % (16 << i % 13) == 0);
}
