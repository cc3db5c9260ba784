// Lists of exactly typed cells, which a pack may move. A NULL heap is the process heap.
#pragma once
#include "collector.h"
#include <hunkgc_inline.h>

// A test that declares a barrier keeps it here. Then it and these helpers store every pointer by SET.
static gc_barrier *test_barrier;
#define SET(place, value)                   \
  do {                                      \
    if (test_barrier)                       \
      GC_STORE(test_barrier, place, value); \
    else                                    \
      (place) = (value);                    \
  } while (0)

struct cell {
  struct cell *next, *other;
  uint64_t id, inverse;
};

static inline gc_type register_type(gc_type_info info) {
  gc_type type = gc_type_register(&info);
  CHECK(type);
  return type;
}

static inline gc_type cell_type(void) {
  static gc_type type;
  if (!LOAD(type)) STORE(type, register_type((gc_type_info){.name = "cell", .pointer_words = 3}));
  return LOAD(type);
}

// A roots callback whose context is the address of one pointer. The hooks of barrier/reports.c must not report its
// store, or each block that a callback traces would count as written.
__attribute__((no_sanitize_thread)) static inline void visit_slot(gc_visitor *visitor, void *slot) {
  *(void **)slot = gc_visit(visitor, *(void **)slot);
}

// A private heap whose only root is the pointer at `slot`, or that has none.
static inline gc_heap *heap_rooted_at(void *slot, size_t limit) {
  gc_heap *heap = gc_heap_new(limit, slot ? visit_slot : NULL, slot);
  CHECK(heap);
  return heap;
}

// `size` is at least a cell's. Gives NULL if the heap is full.
static inline struct cell *try_cell(gc_heap *heap, size_t size, struct cell *next, uint64_t id) {
  struct cell *cell = gc_heap_alloc(heap, cell_type(), size);
  if (!cell) return NULL;
  *cell = (struct cell){NULL, NULL, id, ~id};
  SET(cell->next, next);
  return cell;
}

static inline struct cell *new_cell(gc_heap *heap, struct cell *next, uint64_t id) {
  struct cell *cell = try_cell(heap, sizeof *cell, next, id);
  CHECK(cell);
  return cell;
}

static inline int is_cell(const struct cell *cell, uint64_t id) {
  return cell && gc_base(cell) == cell && cell->id == id && cell->inverse == ~id;
}

// Keeps the first of every `step` cells, numbers those from 0, and returns how many they are.
static inline size_t thin_list(struct cell *list, size_t step) {
  size_t count = 0;
  for (struct cell *cell = list; cell; cell = cell->next) {
    cell->id = count++;
    cell->inverse = ~cell->id;
    for (size_t i = 1; i < step && cell->next; i++) {
      struct cell *dropped = cell->next;
      SET(cell->next, dropped->next);
      dropped->next = NULL;
    }
  }
  return count;
}

// Cells numbered from 0, each followed in memory by step - 1 dead ones.
static NOINLINE UNUSED struct cell *sparse_list(gc_heap *heap, size_t count, size_t step) {
  struct cell *list = NULL;
  for (size_t i = 0; i < count * step; i++) list = new_cell(heap, list, 0);
  thin_list(list, step);
  return list;
}

static inline void check_list(const struct cell *list, size_t count) {
  for (size_t i = 0; i < count; i++, list = list->next) CHECKF(is_cell(list, i), "cell %zu of %zu is lost", i, count);
  CHECK(!list);
}

// A finalizer whose context is the address of an int.
static inline void count_run(void *block UNUSED, void *counter) { ++*(int *)counter; }
