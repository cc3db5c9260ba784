// Finalizers and weak references are kept outside the heap's blocks, take little memory, and count towards a
// collection.
#include "measure.h"
#include "scenario.h"
#include "slices.h"

enum { MILLION = 1000000, FEW = 3000 };
static void **volatile blocks;
static int runs;

static uint64_t collections_for_garbage(void) {
  uint64_t before = collection_count(NULL);
  for (size_t i = 0; i < 128 * MIB / 64; i++) opaque_pointer(gc_alloc(64));
  return collection_count(NULL) - before;
}

// Each collection passes over the tables, so their size and the number of collections bound the added work.
// The number of young collections would depend on the machine's speed.
SCENARIO_WITH(a_million_live_finalizers_add_little, "pause=off") {
  blocks = gc_alloc(MILLION * sizeof *blocks);
  for (int i = 0; i < MILLION; i++) blocks[i] = gc_alloc(16);
  uint64_t without = collections_for_garbage();
  long before = rss_kib();
  for (int i = 0; i < MILLION; i++) CHECK(gc_set_finalizer(blocks[i], count_run, &runs) == 0);
  at_most("bytes for each finalizer", (rss_kib() - before) * 1024 / MILLION, 40);
  at_most("collections", collections_for_garbage(), without + 2);
  CHECK(gc_run_finalizers() == 0 && gc_heap_finalize_all(NULL) == MILLION && runs == MILLION);
}

SCENARIO(a_million_live_weak_references_take_little) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  long before = rss_kib();
  for (int i = 0; i < MILLION; i++) CHECK(gc_weak_new(gc_heap_alloc(heap, GC_LEAF, 16), NULL));
  at_most("bytes for each, with its key", (rss_kib() - before) * 1024 / MILLION, 60);
}

SCENARIO(short_lived_ones_stay_in_bounds) {
  for (int i = 0; i < 3 * MILLION; i++) {
    void *block = gc_alloc(16);
    CHECK(i < 2 * MILLION ? gc_set_finalizer(block, count_run, &runs) == 0 : !!gc_weak_new(block, gc_alloc(16)));
    gc_run_finalizers();
  }
  at_most("peak MiB", peak_mib(), by_system_page(20));
}

// The blocks exist already, so only the tables grow.
SCENARIO(they_count_towards_a_collection) {
  struct cell *list;
  gc_heap *heap = heap_rooted_at(&list, 0);
  list = sparse_list(heap, 100000, 1);
  must_collect(heap);
  for (struct cell *cell = list; cell; cell = cell->next)
    CHECK(gc_set_finalizer(cell, count_run, &runs) == 0 && gc_hash(cell));
  gc_heap_safepoint(heap);
  CHECK(step_count(heap) == 2 && runs == 0);
}

SCENARIO(freed_ones_do_not_pile_up_between_collections) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  struct cell *key = new_cell(heap, NULL, 1), *value = new_cell(heap, NULL, 2);
  gc_weak *kept = gc_weak_new(key, value), *bare = gc_weak_new(value, NULL);
  long before = rss_kib();
  for (int i = 0; i < MILLION; i++) gc_free(gc_weak_new(key, value));
  at_most("KiB", rss_kib() - before, by_system_page(1024));
  gc_free(value);
  CHECK(gc_weak_key(kept) == key && !gc_weak_value(kept) && !gc_weak_key(bare));
}

static void *slots[2][FEW];

static void visit_slots(gc_visitor *visitor, void *context UNUSED) {
  for (int i = 0; i < FEW; i++)
    for (int row = 0; row < 2; row++) visit_slot(visitor, &slots[row][i]);
}

SCENARIO_WITH(a_write_over_a_weak_reference_harms_nothing, "move=always") {
  gc_heap *heap = gc_heap_new(0, visit_slots, NULL);
  for (int i = 0; i < FEW; i++) {
    slots[1][i] = gc_weak_new(slots[0][i] = new_cell(heap, NULL, i), new_cell(heap, NULL, FEW + i));
    memset(slots[1][i], 0x41, gc_size(slots[1][i]));
  }
  for (int i = 0; i < FEW; i += 3) gc_free(EXCHANGE(slots[0][i], NULL)), slots[0][i + 1] = NULL;
  for (int round = 0; round < 4; round++) must_pack(heap);
  for (int i = 0; i < FEW; i++) {
    CHECK(gc_weak_key(slots[1][i]) == slots[0][i]);
    CHECK(slots[0][i] ? is_cell(gc_weak_value(slots[1][i]), FEW + i) : !gc_weak_value(slots[1][i]));
    if (slots[0][i]) gc_free(slots[0][i]);
    CHECK(!gc_weak_key(slots[1][i]) && !gc_weak_value(slots[1][i]));
  }
}

// The child can map nothing more, so the queue of due finalizers cannot grow.
static void finalize_with_no_memory(void *argument UNUSED) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  for (int i = 0; i < 100000; i++) CHECK(gc_set_finalizer(new_cell(heap, NULL, 0), count_run, &runs) == 0);
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){1, 1}) == 0);
  must_collect(heap);
  CHECKF(runs == 100000, "%d ran", runs);
}

SCENARIO_WITH(a_collection_needs_no_memory_for_them, "markers=1") {
  const struct outcome *outcome = in_child(finalize_with_no_memory, NULL);
  CHECKF(outcome->status == 0, "status %#x: %s", outcome->status, outcome->output);
}
