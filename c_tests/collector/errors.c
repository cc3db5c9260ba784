// A bad argument gives EINVAL, lack of memory ENOMEM and a pinned block that must move EBUSY; none changes anything.
#include "cells.h"
#include "manual.h"
#include "scenario.h"

static void no_roots(gc_visitor *visitor UNUSED, void *context UNUSED) {}
static void no_finding(const gc_finding *finding UNUSED, void *context UNUSED) { FAIL("a refused audit ran"); }

SCENARIO(impossible_sizes) {
  static const size_t sizes[] = {SIZE_MAX, SIZE_MAX - 65535, (size_t)PTRDIFF_MAX + 1, PTRDIFF_MAX, (size_t)1 << 50};
  gc_heap *heap = heap_rooted_at(NULL, 0);
  struct cell *cell = new_cell(heap, NULL, 1);
  void *block = stamped(1), *out[2];
  for (size_t i = 0; i < COUNT(sizes); i++) {
    CHECK_ERROR(gc_alloc(sizes[i]), NULL, ENOMEM);
    CHECK_ERROR(gc_alloc_leaf(sizes[i]), NULL, ENOMEM);
    CHECK_ERROR(gc_alloc_typed(cell_type(), sizes[i]), NULL, ENOMEM);
    CHECK_ERROR(gc_heap_alloc(heap, GC_LEAF, sizes[i]), NULL, ENOMEM);
    CHECK_ERROR(gc_heap_alloc_many(heap, GC_LEAF, sizes[i], 2, out), 0, ENOMEM);
    CHECK_ERROR(gc_realloc(NULL, sizes[i]), NULL, ENOMEM);
    CHECK_ERROR(gc_realloc(block, sizes[i]), NULL, ENOMEM);
    CHECK_ERROR(gc_realloc(cell, sizes[i]), NULL, ENOMEM);
  }
  CHECK_ERROR(gc_heap_alloc(heap, GC_LEAF, 4096 * MIB + 1), NULL, ENOMEM);
  CHECK(intact(block, 1) && is_cell(cell, 1));
}

SCENARIO(an_impossible_heap_limit) {
  errno = 0;
  gc_heap *heap = gc_heap_new(SIZE_MAX, NULL, NULL);
  CHECK(heap ? is_cell(new_cell(heap, NULL, 1), 1) : errno == ENOMEM || errno == EINVAL);
}

SCENARIO(unknown_types) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  gc_type types[] = {0, cell_type() + 1, cell_type() + 0x10000, 0x7ffffff0, UINT32_MAX};
  void *out[2];
  for (size_t i = 0; i < COUNT(types); i++) {
    CHECK_ERROR(gc_alloc_typed(types[i], 16), NULL, EINVAL);
    CHECK_ERROR(gc_alloc_typed(types[i], MIB), NULL, EINVAL);
    CHECK_ERROR(gc_heap_alloc(heap, types[i], 16), NULL, EINVAL);
    CHECK_ERROR(gc_heap_alloc_many(heap, types[i], 16, 2, out), 0, EINVAL);
    CHECK_ERROR(gc_heap_alloc_many(NULL, types[i], 16, 2, out), 0, EINVAL);
  }
  CHECK_ERROR(gc_heap_alloc_many(heap, GC_LEAF, 16, 2, NULL), 0, EINVAL);
  CHECK(live_bytes(heap) == 0);
}

SCENARIO(bad_type_descriptions) {
  CHECK_ERROR(gc_type_register(NULL), 0, EINVAL);
  for (int bit = 1; bit < 32; bit++)
    CHECK_ERROR(gc_type_register(&(gc_type_info){.name = "flag", .flags = 1u << bit}), 0, EINVAL);
  for (uint32_t size = 0; size < 20; size++) {
    gc_type_info info = {.name = "count", .count_size = size};
    if (size <= 8 && (size & (size - 1)) == 0)
      CHECK(gc_type_register(&info) > GC_LEAF);
    else
      CHECK_ERROR(gc_type_register(&info), 0, EINVAL);
  }
}

SCENARIO(what_is_not_a_block) {
  char local[32], *live = gc_alloc(64), *freed = gc_alloc(200);
  gc_free(freed);
  void *others[] = {NULL, local, freed, (void *)16};
  for (size_t i = 0; i < COUNT(others); i++) {
    CHECK_ERROR(gc_pin(others[i]), -1, EINVAL);
    CHECK_ERROR(gc_unpin(others[i]), -1, EINVAL);
    CHECK_ERROR(gc_set_finalizer(others[i], count_run, NULL), -1, EINVAL);
    CHECK_ERROR(gc_weak_new(others[i], live), NULL, EINVAL);
    CHECK(gc_size(others[i]) == 0);
  }
  CHECK(!gc_weak_key(NULL) && !gc_weak_value(NULL));
}

SCENARIO(finalizers_and_weak_references_need_collectable_blocks_of_one_heap) {
  gc_heap *heap = heap_rooted_at(NULL, 0), *other = heap_rooted_at(NULL, 0);
  CHECK_ERROR(gc_set_finalizer(need(16), count_run, NULL), -1, EINVAL);
  CHECK_ERROR(gc_weak_new(need(16), NULL), NULL, EINVAL);
  CHECK_ERROR(gc_weak_new(new_cell(heap, NULL, 0), new_cell(other, NULL, 0)), NULL, EINVAL);
  CHECK_ERROR(gc_weak_new(new_cell(heap, NULL, 0), stamped(0)), NULL, EINVAL);
  CHECK_ERROR(gc_weak_new(stamped(0), new_cell(heap, NULL, 0)), NULL, EINVAL);
}

SCENARIO(unpin_without_a_pin) {
  void *blocks[] = {stamped(0), need(16), new_cell(heap_rooted_at(NULL, 0), NULL, 0)};
  for (size_t i = 0; i < COUNT(blocks); i++) {
    CHECK_ERROR(gc_unpin(blocks[i]), -1, EINVAL);
    CHECK(gc_pin(blocks[i]) == 0 && gc_unpin(blocks[i]) == 0);
    CHECK_ERROR(gc_unpin(blocks[i]), -1, EINVAL);
  }
}

SCENARIO(allow_without_an_inhibit) {
  gc_allow();
  collect_checked();
  gc_inhibit();
  CHECK(gc_collect() == 0 && collection_count(NULL) == 1);
}

SCENARIO(roots_that_are_not_there) {
  static void *range[4];
  CHECK_ERROR(gc_remove_roots(range), -1, EINVAL);
  CHECK_ERROR(gc_add_roots(range, SIZE_MAX), -1, EINVAL);
  CHECK(gc_add_roots(range, sizeof range) == 0);
  CHECK_ERROR(gc_remove_roots(range + 1), -1, EINVAL);
  CHECK(gc_remove_roots(range) == 0);
  CHECK_ERROR(gc_remove_roots(range), -1, EINVAL);
  CHECK_ERROR(gc_add_root_callback(NULL, NULL), -1, EINVAL);
  CHECK(gc_add_root_callback(no_roots, range) == 0);
  CHECK_ERROR(gc_remove_root_callback(no_roots, NULL), -1, EINVAL);
  CHECK_ERROR(gc_remove_root_callback(visit_slot, range), -1, EINVAL);
  CHECK(gc_remove_root_callback(no_roots, range) == 0);
  CHECK_ERROR(gc_remove_root_callback(no_roots, range), -1, EINVAL);
  collect_checked();
}

static void check_not_a_private_heap(gc_heap *heap) {
  CHECK_ERROR(gc_heap_base(heap), NULL, EINVAL);
  CHECK_ERROR(gc_heap_enter(heap), -1, EINVAL);
  CHECK_ERROR(gc_heap_leave(heap, NULL, NULL), -1, EINVAL);
  gc_heap_destroy(heap);
}

static void check_not_a_heap(gc_heap *heap) {
  void *out[2];
  check_not_a_private_heap(heap);
  CHECK_ERROR(gc_heap_alloc(heap, GC_LEAF, 16), NULL, EINVAL);
  CHECK_ERROR(gc_heap_alloc_many(heap, GC_LEAF, 16, 2, out), 0, EINVAL);
  CHECK_ERROR(gc_heap_verify(heap), -1, EINVAL);
  CHECK_ERROR(gc_heap_collect(heap), 0, EINVAL);
  CHECK_ERROR(gc_heap_pack(heap), 0, EINVAL);
  CHECK_ERROR(gc_heap_safepoint(heap), 0, EINVAL);
  CHECK_ERROR(gc_heap_audit(heap, 0, no_finding, NULL), 0, EINVAL);
  CHECK(live_bytes(heap) == 0);
}

SCENARIO(a_null_heap) {
  check_not_a_private_heap(NULL);
  collect_checked();
}

SCENARIO(something_else_as_a_heap) {
  static _Alignas(64) char zeros[4096];
  check_not_a_heap((gc_heap *)zeros);
  check_not_a_heap((gc_heap *)filled(4096, 0xee));
}

SCENARIO(a_destroyed_heap) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  new_cell(heap, NULL, 0);
  gc_heap_destroy(heap);
  check_not_a_heap(heap);
}

SCENARIO(leave_without_a_road) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  struct cell *cell = new_cell(heap, NULL, 1);
  CHECK_ERROR(gc_heap_leave(heap, NULL, NULL), -1, EINVAL);
  CHECK(gc_heap_enter(heap) == 0 && gc_heap_leave(heap, NULL, NULL) == 0);
  CHECK_ERROR(gc_heap_leave(heap, no_roots, NULL), -1, EINVAL);
  CHECK(is_cell(cell, 1));
}

SCENARIO(bad_audit_flags) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  struct cell *leak = new_cell(heap, NULL, 1);
  CHECK_ERROR(gc_heap_audit(heap, 2, no_finding, NULL), 0, EINVAL);
  CHECK_ERROR(gc_heap_audit(heap, GC_AUDIT_REPAIR | 1u << 31, no_finding, NULL), 0, EINVAL);
  CHECK_ERROR(gc_heap_audit(NULL, GC_AUDIT_REPAIR, no_finding, NULL), 0, EINVAL);
  CHECK(is_cell(leak, 1));
}

SCENARIO(realloc_that_would_move_a_pinned_block) {
  gc_heap *heaps[] = {NULL, heap_rooted_at(NULL, 0)};
  for (size_t h = 0; h < COUNT(heaps); h++) {
    struct cell *cell = try_cell(heaps[h], 1000, NULL, 1);
    CHECK(cell && gc_pin(cell) == 0);
    CHECK_ERROR(gc_realloc(cell, MIB), NULL, EBUSY);
    CHECK(gc_realloc(cell, gc_size(cell)) == cell && gc_realloc(cell, 32) == cell);  // shrinking never fails
    CHECK(is_cell(cell, 1) && gc_unpin(cell) == 0 && is_cell(gc_realloc(cell, MIB), 1));
  }
}
