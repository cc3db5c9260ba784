// The option `move`: with `always` a forgotten update shows at once, with `never` safepoints leave blocks alone, and
// with `auto` a safepoint packs also when allocation has always collected first.
#include "cells.h"
#include "measure.h"
#include "scenario.h"

static long *slots[50];

static void visit_slots(gc_visitor *visitor, void *context UNUSED) {
  for (size_t i = 0; i < COUNT(slots); i++) slots[i] = gc_visit(visitor, slots[i]);
}

static gc_heap *heap_that_moves(const char *when, size_t limit) {
  gc_heap *heap = gc_heap_new(limit, visit_slots, NULL);
  CHECK(heap && gc_heap_set_option(heap, "move", when) == 0);
  return heap;
}

// Slot 7 is pinned.
static void fill_slots(gc_heap *heap) {
  for (size_t i = 0; i < COUNT(slots); i++) *(slots[i] = gc_heap_alloc(heap, GC_LEAF, i ? 16 * i : MIB)) = i;
  CHECK(gc_pin(slots[7]) == 0);
}

static void check_all_move(gc_heap *heap, size_t (*step)(gc_heap *)) {
  long *before[COUNT(slots)];
  memcpy(before, slots, sizeof slots);
  step(heap);
  for (size_t i = 0; i < COUNT(slots); i++) {
    CHECKF(*slots[i] == (long)i && (slots[i] == before[i]) == (i == 7), "block %zu", i);
    CHECKF(i == 7 || all_bytes(before[i], i ? 16 * i : MIB, 0xdb), "the old place of block %zu is not spoiled", i);
  }
  CHECK(gc_heap_verify(heap) == 0);
}

SCENARIO(every_pack_moves_every_block_and_spoils_its_place) {
  gc_heap *heap = heap_that_moves("always", 0);
  fill_slots(heap);
  for (int round = 0; round < 200; round++) check_all_move(heap, must_pack);
  at_most("committed MiB", committed_bytes(heap) / MIB, 8);
}

SCENARIO_WITH(every_safepoint_that_collects_moves_them, "move=always:collect_every=1") {
  gc_heap *heap = gc_heap_new(0, visit_slots, NULL);
  fill_slots(heap);
  for (int round = 0; round < 40; round++) check_all_move(heap, gc_heap_safepoint);
}

static size_t leave(gc_heap *heap) { return gc_heap_leave(heap, visit_slots, NULL); }

SCENARIO(leaving_a_road_moves_them) {
  gc_heap *heap = heap_that_moves("always", 0);
  CHECK(gc_heap_enter(heap) == 0);
  fill_slots(heap);
  check_all_move(heap, leave);
}

SCENARIO(the_process_heap_moves_what_no_word_holds) {
  CHECK(gc_heap_set_option(NULL, "move", "always") == 0);
  struct cell *volatile list = sparse_list(NULL, 1000, 1);
  for (int round = 0; round < 5; round++) {
    uint64_t before = moved_bytes(NULL);
    must_pack(NULL);
    CHECK(moved_bytes(NULL) - before >= MOST_OF(1000) * sizeof *list);
    check_list(list, 1000);
  }
}

SCENARIO(a_full_heap_moves_what_it_can) {
  struct cell *list = NULL;
  gc_heap *heap = heap_rooted_at(&list, 2 * MIB);
  CHECK(gc_heap_set_option(heap, "move", "always") == 0);
  for (struct cell *cell; (cell = try_cell(heap, sizeof *cell, list, 0));) list = cell;
  for (size_t step = 1; step <= 3; step++) {
    size_t count = thin_list(list, step);
    must_pack(heap);
    check_list(list, count);
    CHECK(committed_bytes(heap) <= 2 * MIB && gc_heap_verify(heap) == 0);
  }
}

struct neighbours {
  size_t size, offset;
};

// Three blocks in a row, and a pointer that is `offset` bytes after the start of the second.
static void pack_neighbours(void *argument) {
  const struct neighbours *blocks = argument;
  gc_heap *heap = heap_that_moves("always", 0);
  for (int i = 0; i < 3; i++) slots[i] = gc_heap_alloc(heap, GC_LEAF, blocks->size);
  slots[3] = blame((char *)slots[1] + blocks->offset);
  for (int round = 0; round < 3; round++) must_pack(heap);
  CHECK((char *)slots[3] == (char *)slots[1] + blocks->offset);
}

SCENARIO(a_pointer_past_the_end_is_told_of_once) {
  size_t sizes[] = {16, 64, 160, 4096, 256 * KIB, MIB};
  for (size_t i = 0; i < COUNT(sizes); i++) {
    const struct outcome *outcome = in_child(pack_neighbours, &(struct neighbours){sizes[i], sizes[i]});
    CHECKF(outcome->status == 0 && count_of(outcome->output, "\n") == 1 && strstr(outcome->output, "past the end") &&
               names_address(outcome->output, outcome->culprit),
           "size %zu: %s", sizes[i], outcome->output);
  }
}

SCENARIO(other_pointers_are_not) {
  struct neighbours harmless[] = {{64, 0}, {64, 48}, {64, 63}, {80, 64}, {72, 64}, {72, 72}, {MIB, MIB - 64 * KIB}};
  for (size_t i = 0; i < COUNT(harmless); i++) {
    const struct outcome *outcome = in_child(pack_neighbours, &harmless[i]);
    CHECKF(outcome->status == 0 && !outcome->output[0], "case %zu: %s", i, outcome->output);
  }
}

static void visit_without_storing(gc_visitor *visitor, void *context UNUSED) { gc_visit(visitor, slots[0]); }

static void forget_to_store(void *argument UNUSED) {
  gc_heap *heap = gc_heap_new(0, visit_without_storing, NULL);
  CHECK(gc_heap_set_option(heap, "move", "always") == 0);
  slots[0] = blame(gc_heap_alloc(heap, GC_LEAF, 24));
  for (int round = 0; round < 3; round++) must_pack(heap);
}

SCENARIO(a_result_that_was_not_stored_is_told_of) {
  const struct outcome *outcome = in_child(forget_to_store, NULL);
  CHECKF(outcome->status == 0 && count_of(outcome->output, "store what gc_visit returns") == 1 &&
             names_address(outcome->output, outcome->culprit),
         "%s", outcome->output);
}

SCENARIO_WITH(safepoints_that_never_pack_still_collect, "move=always") {
  struct cell *list;
  gc_heap *heap = heap_rooted_at(&list, 0);
  CHECK(gc_heap_set_option(heap, "move", "never") == 0);
  list = sparse_list(heap, 20000, 16);
  CHECK(gc_heap_safepoint(heap) > 8 * MIB && moved_bytes(heap) == 0);
  CHECK(must_pack(heap) > 8 * MIB);
  check_list(list, 20000);
}

enum { MANY = 1 << 19, POLL_EVERY = 20000 };

static void visit_many(gc_visitor *visitor, void *many) {
  for (int i = 0; i < MANY; i++) visit_slot(visitor, (void **)many + i);
}

static uint64_t idle_mib_after_thinning(void) {
  void **many = map_memory(MANY * sizeof *many);
  CHECK(gc_add_root_callback(visit_many, many) == 0);
  for (int i = 0; i < MANY; i++) many[i] = gc_alloc_typed(cell_type(), 128);
  for (int i = 0; i < MANY; i++)
    if (i % 16) many[i] = NULL;
  for (int i = 0; i < 8 * MANY; i++) {
    gc_alloc_typed(cell_type(), 48);
    if (i % POLL_EVERY == 0) gc_heap_safepoint(NULL);
  }
  return gc_heap_stat(NULL, GC_STAT_IDLE_BYTES) / MIB;
}

// A heap that is marked in slices is not packed unasked.
SCENARIO_WITH(a_safepoint_packs_a_sparse_process_heap, "pause=off") {
  at_most("idle MiB", idle_mib_after_thinning(), 12);
  at_most("packs", gc_heap_stat(NULL, GC_STAT_PACKS), 3);
}

SCENARIO_WITH(but_not_if_told_never_to, "move=never") { CHECK(idle_mib_after_thinning() > 48 && !moved_bytes(NULL)); }

static void set_bad_options(void *argument UNUSED) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  CHECK_ERROR(gc_heap_set_option(heap, "markers", "2"), -1, EINVAL);
  CHECK_ERROR(gc_heap_set_option(NULL, "leaks", "1"), -1, EINVAL);
  CHECK_ERROR(gc_heap_set_option(NULL, "collect_at_limit", "1"), -1, EINVAL);
  CHECK_ERROR(gc_heap_set_option(heap, "move", "alway"), -1, EINVAL);
  CHECK_ERROR(gc_heap_set_option(heap, "collect_at_limit", "2"), -1, EINVAL);
  CHECK_ERROR(gc_heap_set_option(heap, NULL, "1"), -1, EINVAL);
  CHECK_ERROR(gc_heap_set_option(heap, "move", NULL), -1, EINVAL);
  gc_heap_destroy(heap);
  CHECK_ERROR(gc_heap_set_option(heap, "move", "never"), -1, EINVAL);
}

SCENARIO(an_option_that_is_not_a_heaps_is_refused) {
  const struct outcome *outcome = in_child(set_bad_options, NULL);
  CHECKF(outcome->status == 0 && count_of(outcome->output, "hunkgc: ") == 5 &&
             strstr(outcome->output, "'markers' is no option of a private heap") &&
             strstr(outcome->output, "did you mean 'always'"),
         "%s", outcome->output);
}
