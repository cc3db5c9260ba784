// Registered types: their descriptions are copied, many are cheap, and each block is traced by its own.
#include "cells.h"
#include "measure.h"
#include "scenario.h"

static struct cell *root;

static void check_context(gc_visitor *visitor, void *block, void *context) {
  CHECK(context == (((struct cell *)block)->id ? &root : NULL));
  visit_slot(visitor, block);
}

SCENARIO(a_trace_gets_its_heaps_context) {
  gc_type type = register_type((gc_type_info){.name = "traced", .trace = check_context});
  gc_heap *heap = heap_rooted_at(&root, 0);
  struct cell *volatile shared = gc_alloc_typed(type, sizeof *root);
  shared->next = new_cell(NULL, NULL, 5);
  root = gc_heap_alloc(heap, type, sizeof *root);
  *root = (struct cell){.next = new_cell(heap, NULL, 6), .id = 1};
  must_pack(NULL);
  must_pack(heap);
  CHECK(is_cell(shared->next, 5) && is_cell(root->next, 6));
}

SCENARIO(a_trace_overrides_pointer_words_and_the_description_is_copied) {
  gc_type_info info = {.name = "traced", .trace = check_context, .pointer_words = 2};
  gc_type type = gc_type_register(&info);
  memset(opaque_pointer(&info), 0xee, sizeof info);
  gc_heap *heap = heap_rooted_at(&root, 0);
  root = gc_heap_alloc(heap, type, sizeof *root);
  *root = (struct cell){new_cell(heap, NULL, 1), new_cell(heap, NULL, 2), 1, 0};
  must_collect(heap);
  CHECK(is_cell(root->next, 1) && !gc_base(root->other));
}

SCENARIO(each_bit_stands_for_its_word) {
  gc_heap *heap = heap_rooted_at(&root, 0);
  for (int bit = 0; bit < 64; bit++)
    for (int words = 16; words <= 16384; words *= 32) {
      gc_type type = register_type((gc_type_info){.name = "one bit", .pointer_words = (uint64_t)1 << bit});
      struct cell **block = gc_heap_alloc(heap, type, words * 8);
      for (int i = 0; i < words; i++) block[i] = new_cell(heap, NULL, i);
      root = (void *)block;
      must_collect(heap);
      for (int i = 0; i < words; i++) CHECK(is_cell(block[i], i) == ((i < 63 ? i : 63) == bit));
    }
}

SCENARIO(pointer_words_may_hold_any_value) {
  gc_heap *heap = heap_rooted_at(&root, 0);
  root = sparse_list(heap, 5000, 10);
  uint64_t state = 1;
  for (struct cell *cell = root; cell; cell = cell->next)
    cell->other = (void *)(uintptr_t)(next_random(&state) * (cell->id % 2 ? 1 : -1l));
  must_pack(heap);
  check_list(root, 5000);
  state = 1;
  for (struct cell *cell = root; cell; cell = cell->next)
    CHECK(cell->other == (void *)(uintptr_t)(next_random(&state) * (cell->id % 2 ? 1 : -1l)));
}

// Even types link through word 0 and odd ones through word 1.
static void check_many_types(gc_heap *heap) {
  enum { TYPES = 500, SIZES = 6 };
  static gc_type types[TYPES];
  for (int t = 0; t < TYPES; t++)
    types[t] = register_type((gc_type_info){.name = "one of many", .pointer_words = 1u << t % 2});
  must_collect(heap);
  long before = status_field("RssAnon:");
  for (int i = 0; i < TYPES * SIZES; i++) {
    void **block = gc_heap_alloc(heap, types[i % TYPES], 32 + i / TYPES * 16);
    CHECK(block);
    block[i % 2] = root;
    block[2] = (void *)(uintptr_t)i;
    root = (void *)block;
  }
  at_most("KiB resident for 210 KiB in 500 types and 6 sizes", status_field("RssAnon:") - before, 4096);
  must_pack(heap);
  void **block = (void **)root;
  for (int i = TYPES * SIZES - 1; i >= 0; block = block[i-- % 2])
    CHECK(block && gc_base(block) == block && block[2] == (void *)(uintptr_t)i);
  CHECK(gc_heap_verify(heap) == 0);
}

SCENARIO(hundreds_of_types_in_a_private_heap_of_4_mib) { check_many_types(heap_rooted_at(&root, 4 * MIB)); }
SCENARIO(hundreds_of_types_in_the_process_heap) { check_many_types(NULL); }

SCENARIO(a_pack_keeps_each_blocks_type) {
  gc_type types[] = {register_type((gc_type_info){.name = "first", .pointer_words = 1}),
                     register_type((gc_type_info){.name = "second", .pointer_words = 2})};
  gc_heap *heap = heap_rooted_at(&root, 0);
  for (int i = 0; i < 100000; i++) {
    void **block = gc_heap_alloc(heap, types[i % 2], 16);
    if (i % 11 == 0) block[i % 2] = root, root = (void *)block;
  }
  must_pack(heap);
  must_collect(heap);
  CHECK(moved_bytes(heap) > 0 && live_bytes(heap) == (100000 / 11 + 1) * 16);
}

enum { EACH = 2000 };
static gc_type registered[4][EACH];

static void *register_many(void *row) {
  for (int i = 0; i < EACH; i++) {
    gc_type type = registered[(uintptr_t)row][i] = register_type((gc_type_info){.name = "racing", .pointer_words = 1});
    CHECK(gc_alloc_typed(type, 16));
    if (i % 500 == 0) must_collect(NULL);
  }
  return NULL;
}

static int by_value(const void *a, const void *b) {
  return (*(gc_type *)a > *(gc_type *)b) - (*(gc_type *)a < *(gc_type *)b);
}

SCENARIO(thousands_registered_on_several_threads_are_distinct) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) threads[i] = start_thread(register_many, i);
  for (int i = 0; i < 4; i++) join_thread(threads[i]);
  gc_type *all = opaque_pointer(registered);
  qsort(all, 4 * EACH, sizeof *all, by_value);
  for (int i = 1; i < 4 * EACH; i++) CHECK(all[i - 1] > GC_LEAF && all[i - 1] < all[i]);
}
