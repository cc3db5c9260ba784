// What a pack moves, what it leaves, and what it gives back, also in awkward places.
#include "cells.h"
#include "coroutine.h"
#include "manual.h"
#include "measure.h"
#include "scenario.h"

enum { N = 20000 };
static gc_heap *heap;
static struct cell *root;

static void pack_with_blocks_on_the_stack(void) {
  struct cell *volatile held[10];
  root = sparse_list(NULL, N, 10);
  for (struct cell *cell = root; cell; cell = cell->next)
    if (cell->id % (N / 10) == 0) held[cell->id / (N / 10)] = cell;
  CHECK(gc_pack() > 0 && moved_bytes(NULL) > 0);
  check_list(root, N);
  for (int i = 0; i < 10; i++) CHECK(is_cell(held[i], i * (N / 10)));
}

SCENARIO(on_a_coroutine_stack) { on_coroutine(pack_with_blocks_on_the_stack, 64 * KIB); }

static void pack_private_heap(void) {
  heap = heap_rooted_at(&root, 0);
  root = sparse_list(heap, N, 10);
  CHECK(gc_heap_pack(heap) > 0 && committed_bytes(heap) <= N * sizeof *root + 256 * KIB);
  check_list(root, N);
}

SCENARIO(of_a_private_heap_on_a_coroutine_stack) { on_coroutine(pack_private_heap, 64 * KIB); }

SCENARIO(a_second_pack_has_little_to_do) {
  pack_private_heap();
  uint64_t moved = moved_bytes(heap);
  CHECK(gc_heap_pack(heap) <= 128 * KIB && moved_bytes(heap) - moved <= moved / 10);
  check_list(root, N);
}

static void check_pack_when_full(void) {
  for (struct cell *cell; (cell = try_cell(heap, 64, root, 0));) root = cell;
  size_t count = thin_list(root, 4);
  must_collect(heap);
  CHECK_ERROR(gc_heap_alloc(heap, GC_LEAF, 8 * MIB), NULL, ENOMEM);
  CHECK(gc_heap_pack(heap) >= 8 * MIB && gc_heap_alloc(heap, GC_LEAF, 8 * MIB) && gc_heap_verify(heap) == 0);
  check_list(root, count);
}

SCENARIO(a_full_private_heap_gains_room) { heap = heap_rooted_at(&root, 16 * MIB), check_pack_when_full(); }
SCENARIO_WITH(a_full_process_heap_gains_room, "heap_limit=16M") { check_pack_when_full(); }

static size_t size_of_number(size_t id, size_t smallest) { return smallest + id * 7919 % 5 * (smallest / 2); }

static void check_large_blocks(size_t smallest, size_t count) {
  heap = heap_rooted_at(&root, 0);
  for (size_t id = count; id-- > 0;) {
    size_t size = size_of_number(id, smallest);
    for (int i = 0; i < 3; i++) CHECK(gc_heap_alloc(heap, GC_LEAF, size) && try_cell(heap, size, NULL, 0));
    CHECK(root = try_cell(heap, size, root, id));
    root->other = (void *)((char *)root + size - 1);
    memset(root + 1, (int)id + 1, size - sizeof *root);
  }
  char *base = gc_heap_base(heap), *old_top = (char *)root, *top = base;
  must_pack(heap);
  check_list(root, count);
  for (struct cell *cell = root; cell; cell = cell->next) {
    size_t size = size_of_number(cell->id, smallest);
    CHECK((char *)cell->other == (char *)cell + size - 1 &&
          all_bytes(cell + 1, size - sizeof *cell, (int)cell->id + 1));
    CHECK(all_bytes((char *)cell + size, gc_size(cell) - size, 0));
    if ((char *)cell > top) top = (char *)cell;
  }
  CHECK(moved_bytes(heap) > 0);
  if (smallest > 128 * KIB)
    CHECKF(top - base <= (old_top - base) / 2, "blocks of %zu bytes did not move down", smallest);
  CHECK(committed_bytes(heap) <= live_bytes(heap) * 3 / 2 + MIB && gc_heap_verify(heap) == 0);
  for (size_t i = 0; i < count; i++) {
    char *fresh = gc_heap_alloc(heap, GC_CONSERVATIVE, smallest);
    CHECK(fresh && all_bytes(fresh, smallest, 0));
  }
}

SCENARIO(blocks_of_a_few_kib_move) { check_large_blocks(10000, 400); }
SCENARIO(runs_of_pages_move_down) { check_large_blocks(200000, 40); }
SCENARIO(runs_of_several_mib_move_down) { check_large_blocks(2 * MIB, 6); }

SCENARIO(resident_memory_follows_live_bytes) {
  heap = heap_rooted_at(&root, 0);
  long before = rss_mib();
  root = sparse_list(heap, 100000, 20);
  must_pack(heap);
  at_most("MiB resident with 3 of 61 live", rss_mib() - before, 12);
  check_list(root, 100000);
}

SCENARIO(the_empty_part_of_a_pinned_page_goes_back) {
  static struct cell *pinned[1024];
  heap = heap_rooted_at(NULL, 0);
  long before = rss_mib();
  for (int i = 0; i < 1024 * 256; i++) {
    struct cell *cell = try_cell(heap, 256, NULL, i);
    if (i % 256 == 0) CHECK(gc_pin(pinned[i / 256] = cell) == 0);
  }
  must_pack(heap);
  at_most("MiB resident with one block pinned in each 64 KiB of 64 MiB", rss_mib() - before, by_system_page(16));
  for (int i = 0; i < 1024; i++) CHECK(is_cell(pinned[i], i * 256));
}

SCENARIO(conservative_and_malloc_blocks_stay) {
  static void **table, *manual[N];
  CHECK(table = gc_alloc(N * sizeof *table));
  for (int i = 0; i < N; i++) *(void **)(table[i] = gc_alloc(32)) = stamped(i), manual[i] = filled(32, i);
  for (int i = 0; i < N; i++)
    if (i % 10) table[i] = NULL, free(manual[i]);
  must_pack(NULL);
  CHECK(moved_bytes(NULL) == 0);
  for (int i = 0; i < N; i += 10) CHECK(intact(*(void **)table[i], i) && all_bytes(manual[i], 32, i));
}

// Exact references lead to conservative blocks, which may move; their own words hold leaves in place.
SCENARIO(a_conservative_block_moves_but_not_what_it_refers_to) {
  heap = heap_rooted_at(&root, 0);
  root = sparse_list(heap, 5000, 1);
  for (struct cell *cell = root; cell; cell = cell->next)
    for (int copy = 0; copy < 10; copy++) {
      void **box = gc_heap_alloc(heap, GC_CONSERVATIVE, 64);
      *box = memset(gc_heap_alloc(heap, GC_LEAF, 16), (int)cell->id, 16);
      cell->other = (void *)box;
    }
  must_pack(heap);
  CHECK(moved_bytes(heap) > 0);
  for (struct cell *cell = root; cell; cell = cell->next) {
    void *leaf = *(void **)cell->other;
    CHECK(gc_base(leaf) == leaf && all_bytes(leaf, 16, (int)cell->id));
  }
}

// The owner's trace is all that knows the layout of its buffer, so it reads and writes through the returned address.
static void trace_owner(gc_visitor *visitor, void *block, void *context UNUSED) {
  struct cell *owner = block;
  void **buffer = gc_visit(visitor, owner->other);
  owner->other = (void *)buffer;
  for (int i = 0; buffer && i < 4; i++) buffer[i] = gc_visit(visitor, gc_visit(visitor, buffer[i]));
  owner->next = gc_visit(visitor, owner->next);
}

SCENARIO(a_callback_writes_through_a_returned_address) {
  gc_type type = register_type((gc_type_info){.name = "owner", .trace = trace_owner});
  heap = heap_rooted_at(&root, 0);
  for (int i = 0; i < 50000; i++) {
    struct cell *owner = gc_heap_alloc(heap, type, sizeof *owner), **buffer = gc_heap_alloc(heap, GC_LEAF, 32);
    for (int k = 0; k < 4; k++) buffer[k] = new_cell(heap, NULL, i * 4 + k);
    *owner = (struct cell){root, (void *)buffer, i, ~(uint64_t)i};
    if (i % 10 == 0) root = owner;
  }
  must_pack(heap);
  CHECK(moved_bytes(heap) > 0);
  for (int i = 49990; i >= 0; i -= 10, root = root->next)
    for (int k = 0; k < 4; k++) CHECK(is_cell(root, i) && is_cell(((struct cell **)root->other)[k], i * 4 + k));
}

SCENARIO(nothing_moves_outside_a_pack) {
  root = sparse_list(NULL, N, 10);
  for (int i = 0; i < 1000000; i++) CHECK(gc_alloc_leaf(64));
  must_collect(NULL);
  CHECK(collection_count(NULL) > 1 && moved_bytes(NULL) == 0);
  check_list(root, N);
}
