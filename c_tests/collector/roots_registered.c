// Root ranges and root callbacks: any number of them, each visit function, and what a callback may and may not do.
#include "cells.h"
#include "manual.h"
#include "scenario.h"

enum { N = 500 };
static uintptr_t hidden[20000];

static void visit_hidden(gc_visitor *visitor, void *slot) {
  *(uintptr_t *)slot = hide(gc_visit(visitor, show(*(uintptr_t *)slot)));
}

SCENARIO(thousands_of_ranges) {
  void **table = map_memory(COUNT(hidden) * 16);
  for (size_t i = 0; i < COUNT(hidden); i++) {
    CHECK(gc_add_roots(&table[2 * i], 8) == 0);
    hidden[i] = hide(table[2 * i] = stamped(i));
  }
  for (size_t i = 0; i < COUNT(hidden) / 2; i++) CHECK(gc_remove_roots(&table[2 * i]) == 0);
  collect_checked();
  CHECK(gone(hidden, 10000, 0) >= MOST_OF(10000) && gone(hidden + 10000, 10000, 10000) == 0);
}

SCENARIO(a_range_that_is_not_aligned) {
  void **table = map_memory(page_size());
  CHECK(gc_add_roots((char *)table + 3, page_size() - 3) == 0);
  stamp_into(table + 1, NULL, N, 0);
  collect_checked();
  CHECK(all_intact(table + 1, N, 0) && gc_remove_roots((char *)table + 3) == 0);
}

SCENARIO(thousands_of_callbacks) {
  for (int i = 0; i < 4000; i++) {
    CHECK(gc_add_root_callback(visit_hidden, &hidden[i]) == 0);
    hidden[i] = hide(stamped(i));
  }
  for (int i = 0; i < 2000; i++) CHECK(gc_remove_root_callback(visit_hidden, &hidden[i]) == 0);
  collect_checked();
  CHECK(gone(hidden, 2000, 0) >= MOST_OF(2000) && gone(hidden + 2000, 2000, 2000) == 0);
}

SCENARIO(a_callback_serves_automatic_collections_and_is_updated_by_a_pack) {
  CHECK(gc_add_root_callback(visit_hidden, hidden) == 0);
  hidden[0] = hide(sparse_list(NULL, 20000, 10));
  for (uint64_t wanted = collection_count(NULL) + 2; collection_count(NULL) < wanted;) CHECK(gc_alloc_leaf(4096));
  must_pack(NULL);
  CHECK(moved_bytes(NULL) > 0);
  check_list(show(hidden[0]), 20000);
}

static void visit_mapping(gc_visitor *visitor, void *table) { gc_visit_range(visitor, table, N * sizeof(void *)); }

SCENARIO(visit_range_keeps_blocks_in_place) {
  void **table = map_memory(2 * N * sizeof *table);
  gc_heap *heap = gc_heap_new(0, visit_mapping, table);
  for (int i = 0; i < 2 * N; i++) {
    table[i] = (char *)new_cell(heap, NULL, i) + i % 32;
    for (int k = 0; k < 50; k++) new_cell(heap, NULL, 0);
  }
  must_pack(heap);
  for (int i = 0; i < N; i++) CHECK(is_cell((void *)((char *)table[i] - i % 32), i) && !gc_base(table[N + i]));
}

static void visit_stack(gc_visitor *visitor, void *context UNUSED) { gc_visit_stack(visitor); }

static void *hold_private_blocks_on_stack(void *unused) {
  static struct cell *in_global[N];
  struct cell *volatile held[N];
  gc_heap *heap = gc_heap_new(0, visit_stack, NULL);
  for (int i = 0; i < N; i++) {
    held[i] = new_cell(heap, sparse_list(heap, 2, 20), i);
    in_global[i] = new_cell(heap, NULL, i);
  }
  struct cell *in_register = new_cell(heap, NULL, 7);
  scrub();
  must_collect(heap);
  int died = 0;
  for (int i = 0; i < N; i++) died += !gc_base(in_global[i]);
  must_pack(heap);
  CHECK(died >= MOST_OF(N) && is_cell(in_register, 7));
  for (int i = 0; i < N; i++) CHECK(is_cell(held[i], i)), check_list(held[i]->next, 2);
  gc_heap_destroy(heap);
  return unused;
}

SCENARIO(visit_stack_on_the_main_thread) { hold_private_blocks_on_stack(NULL); }
SCENARIO(visit_stack_on_another_thread) { join_thread(start_thread(hold_private_blocks_on_stack, 0)); }

static void *foreign[8];
static gc_heap *asking_heap;
static struct cell *asked;

static void visit_foreign_and_ask(gc_visitor *visitor, void *context UNUSED) {
  for (size_t i = 0; i < COUNT(foreign); i++)
    CHECK(gc_visit(visitor, foreign[i]) == foreign[i] && gc_visit_weak(visitor, foreign[i]) == foreign[i]);
  asked = gc_visit(visitor, asked);
  CHECK(!asked || (gc_base(&asked->id) == asked && gc_size(asked) == 32 && asked->id == 0));
  CHECK(!asking_heap || (char *)gc_heap_base(asking_heap) < (char *)asked);
}

static void check_visits_in(gc_heap *heap) {
  gc_heap *other = heap_rooted_at(NULL, 0);
  void *values[] = {NULL,    (void *)1, (void *)UINTPTR_MAX,     (void *)0xfff8000000001230, &other,
                    foreign, need(10),  new_cell(other, NULL, 0)};
  memcpy(foreign, values, sizeof foreign);
  asked = sparse_list(heap, 5000, 10);
  must_pack(heap);
  check_list(asked, 5000);
}

SCENARIO(a_private_callback_visits_any_value_and_asks_about_blocks) {
  check_visits_in(asking_heap = gc_heap_new(0, visit_foreign_and_ask, NULL));
}

SCENARIO(a_process_callback_visits_any_value_and_asks_about_blocks) {
  CHECK(gc_add_root_callback(visit_foreign_and_ask, NULL) == 0);
  check_visits_in(NULL);
}

static size_t forbidden_size;
static int forbidden_call;
static gc_heap *forbidden_heap;

static void allocate_in_roots(gc_visitor *visitor UNUSED, void *context UNUSED) {
  char *block = forbidden_call ? gc_heap_alloc(forbidden_heap, GC_LEAF, forbidden_size) : need(forbidden_size);
  CHECK(block && gc_base(block) == block && all_bytes(memset(block, 1, forbidden_size), forbidden_size, 1));
}

static void allocate_in_trace(gc_visitor *visitor, void *block UNUSED, void *context) {
  allocate_in_roots(visitor, context);
}

static void *allocate_for_ever(void *unused) {
  for (uint64_t state = 1;;) exercise(&state, 20);
  return unused;
}

// Bit 0 of `variant` chooses the call, bit 1 the kind of callback, and bit 2 the heap.
static void collect_with_allocating_callback(void *variant) {
  static void *root;
  uintptr_t bits = (uintptr_t)variant;
  deadline(5);
  start_thread(allocate_for_ever, 0);
  forbidden_call = bits & 1;
  if (bits & 4)
    forbidden_heap = gc_heap_new(0, bits & 2 ? visit_slot : allocate_in_roots, &root);
  else if (!(bits & 2))
    CHECK(gc_add_root_callback(allocate_in_roots, NULL) == 0);
  if (bits & 2)
    root = gc_heap_alloc(forbidden_heap, register_type((gc_type_info){.name = "bad", .trace = allocate_in_trace}), 16);
  must_collect(forbidden_heap);
  CHECK(gc_heap_verify(forbidden_heap) == 0);
}

SCENARIO(a_callback_that_allocates_aborts_or_succeeds) {
  for (forbidden_size = 48; forbidden_size < 4 * MIB; forbidden_size *= 20000)
    for (uintptr_t variant = 0; variant < 8; variant++) {
      const struct outcome *outcome = in_child(collect_with_allocating_callback, (void *)variant);
      CHECKF(outcome->status == 0 || (aborted(outcome) && strstr(outcome->output, "hunkgc: ")),
             "variant %d, %zu bytes: status %#x: %s", (int)variant, forbidden_size, outcome->status, outcome->output);
    }
}
