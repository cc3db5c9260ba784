// A short run through every feature. Any request may be refused for lack of memory; no block may be lost or changed.
#pragma once
#include "cells.h"

// Counts the requests that were refused.
static int refusals;

static inline int granted(int succeeded) {
  CHECKF(succeeded || errno == ENOMEM, "a request failed with errno %d", errno);
  if (!succeeded) INCREMENT(refusals);
  return succeeded;
}

// One word in every 60 KiB, so that every page has one.
static inline void dot(size_t *block, size_t size) {
  for (size_t i = 0; i < size / 8; i += 60 * KIB / 8) block[i] = ~i;
}

static inline void check_dots(const size_t *block, size_t size) {
  for (size_t i = 0; i < size / 8; i += 60 * KIB / 8) CHECKF(block[i] == ~i, "byte %zu of %zu changed", i * 8, size);
}

static void *use_small_blocks(void *argument UNUSED) {
  char *blocks[60];
  for (int round = 0; round < 2; round++) {
    for (size_t i = 0; i < COUNT(blocks); i++) {
      if (!granted(!!(blocks[i] = calloc(i * i + 1, 40)))) continue;
      CHECK(all_bytes(blocks[i], (i * i + 1) * 40, 0));
      memset(blocks[i], i + 1, (i * i + 1) * 40);
    }
    for (size_t i = 0; i < COUNT(blocks); i += 2) free(EXCHANGE(blocks[i], NULL));
    malloc_trim(0);
    for (size_t i = 0; i < COUNT(blocks); i++) CHECK(!blocks[i] || all_bytes(blocks[i], (i * i + 1) * 40, i + 1));
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
  }
  return NULL;
}

// Another block is in the way of each growth, so that pages have to move.
static void use_huge_blocks(void) {
  size_t *block = NULL, size = 0, sizes[] = {300 * KIB, 17 * MIB, 40 * MIB, MIB};
  void *obstacles[COUNT(sizes)];
  for (size_t i = 0; i < COUNT(sizes); i++) {
    size_t *resized = realloc(block, sizes[i]);
    CHECK(resized || sizes[i] > size);
    if (granted(!!resized)) {
      check_dots(block = resized, size < sizes[i] ? size : sizes[i]);
      dot(block, size = sizes[i]);
    }
    check_dots(block, size);
    granted(!!(obstacles[i] = aligned_alloc(2 * MIB, 3 * MIB)));
  }
  free(block);
  for (size_t i = 0; i < COUNT(sizes); i++) free(obstacles[i]);
  if (granted(!!(block = calloc(40, MIB))))
    for (size_t i = 0; i < 20 * MIB / 8; i += 60 * KIB / 8) CHECK(block[i] == 0);
  free(block);
}

// So many references in one block that marking needs memory, and helpers. Each leads to two cells and a weak reference.
enum { FAN = 20000 };
struct fan {
  struct cell *cells[FAN];
  gc_weak *weaks[FAN];
};

// Makes the cells from `first` on, with garbage between them. Returns how many finalizers that garbage has.
static NOINLINE int fill_fan(gc_heap *heap, struct fan *fan, size_t first, size_t step, int *finalized) {
  int finalizers = 0;
  for (size_t i = first; i < FAN; i += step) {
    struct cell *tail = try_cell(heap, sizeof *tail, NULL, i), *garbage = try_cell(heap, sizeof *tail, tail, 0);
    if (!granted(tail && (fan->cells[i] = try_cell(heap, sizeof *tail, tail, i)))) break;
    if (i % 25 || !granted(!!garbage)) continue;
    finalizers += granted(gc_set_finalizer(garbage, count_run, finalized) == 0);
    struct cell *value = try_cell(heap, sizeof *value, NULL, i);
    granted(value && (fan->weaks[i] = gc_weak_new(tail, value)));
  }
  return finalizers;
}

static NOINLINE void check_fan(const struct fan *fan) {
  for (size_t i = 0; i < FAN; i++) {
    CHECKF(!fan->cells[i] || (is_cell(fan->cells[i], i) && is_cell(fan->cells[i]->next, i)), "cell %zu is lost", i);
    if (fan->weaks[i])
      CHECK(gc_weak_key(fan->weaks[i]) == fan->cells[i]->next && is_cell(gc_weak_value(fan->weaks[i]), i));
  }
}

static void ignore_finding(const gc_finding *finding UNUSED, void *context UNUSED) {}

static void visit_fan(gc_visitor *visitor, void *root) {
  void **slots = *(void **)root;
  for (size_t i = 0; i < 2 * FAN; i++) slots[i] = gc_visit(visitor, slots[i]);
}

static void use_collector(int is_private) {
  static int finalized;
  gc_type all_pointers = gc_type_register(&(gc_type_info){.name = "fan", .pointer_words = UINT64_MAX});
  struct fan *fan = NULL;
  gc_heap *heap = is_private ? gc_heap_new(0, visit_slot, &fan) : NULL;
  if (!granted(all_pointers && (heap || !is_private)) ||
      !granted(!!(fan = gc_heap_alloc(heap, all_pointers, sizeof *fan))))
    return;
  int before = finalized, finalizers = fill_fan(heap, fan, 0, 2, &finalized),
      in_road = heap && granted(!gc_heap_enter(heap));
  finalizers += fill_fan(heap, fan, 1, 2, &finalized);
  CHECK(!in_road || gc_heap_leave(heap, visit_fan, &fan) == 0);
  check_fan(fan);
  gc_heap_audit(heap, 0, ignore_finding, NULL);
  CHECK(heap || gc_check_leaks() == 0);
  gc_heap_pack(heap);
  check_fan(fan);
  CHECK(gc_heap_verify(heap) == 0 || errno == EBUSY);
  if (!heap) return;
  CHECKF(finalized - before == finalizers, "%d of %d finalizers ran", finalized - before, finalizers);
  gc_heap_destroy(heap);
}

static inline void use_everything(void) {
  use_small_blocks(NULL);
  use_huge_blocks();
  // The first type makes the table, after which no other needs much.
  if (!granted(gc_type_register(&(gc_type_info){.name = "first"}))) return;
  cell_type();
  use_collector(1);
  pthread_t thread;
  int is_started = pthread_create(&thread, NULL, use_small_blocks, NULL) == 0;
  use_collector(0);
  if (is_started) join_thread(thread);
}
