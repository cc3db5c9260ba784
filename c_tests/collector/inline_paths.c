// The inline fast paths give what their functions give, and make few calls.
// flags: -Wl,--wrap=gc_heap_alloc
#include "measure.h"
#include "scenario.h"
#include "slices.h"
#include <hunkgc_inline.h>

static long calls;
void *__real_gc_heap_alloc(gc_heap *, gc_type, size_t);
void *__wrap_gc_heap_alloc(gc_heap *heap, gc_type type, size_t size) {
  INCREMENT(calls);
  return __real_gc_heap_alloc(heap, type, size);
}

static struct cell *inline_cell(gc_heap *heap, struct cell *next, uint64_t id) {
  struct cell *cell = gc_inline_alloc(heap, cell_type(), sizeof *cell);
  CHECK(cell && all_bytes(cell, sizeof *cell, 0));
  *cell = (struct cell){next, NULL, id, ~id};
  return cell;
}

static void check_every_size(gc_heap *heap) {
  gc_type types[] = {GC_CONSERVATIVE, GC_LEAF, cell_type(), register_type((gc_type_info){.name = "other"})};
  for (size_t size = 0; size <= GC_INLINE_LARGEST + 32; size += 1 + size / 64)
    for (int i = 0; i < 12; i++) {
      gc_type type = types[i % COUNT(types)];
      char *block = gc_inline_alloc(heap, type, size);
      CHECK(block && gc_base(block) == block && gc_type_of(block) == type);
      CHECK(gc_size(block) >= size && gc_size(block) == gc_size(gc_heap_alloc(heap, type, size)));
      CHECK(type == GC_LEAF || all_bytes(block, size, 0));
      memset(block, 0xa5, size);
      if (size % 512 == 0) must_collect(heap);
    }
  CHECK_ERROR(gc_inline_alloc(heap, 0, 16), NULL, EINVAL);
  CHECK_ERROR(gc_inline_alloc(heap, (1 << 16) + GC_LEAF, 16), NULL, EINVAL);
  CHECK_ERROR(gc_inline_alloc(heap, GC_LEAF, SIZE_MAX), NULL, ENOMEM);
}

SCENARIO(every_size_in_the_process_heap) { check_every_size(NULL); }
SCENARIO(every_size_in_a_private_heap) { check_every_size(heap_rooted_at(NULL, 0)); }

static void *keep_a_list(void *unused) {
  struct cell *list = NULL;
  for (int i = 20000; i-- > 0;) {
    list = inline_cell(NULL, list, i);
    for (int garbage = 0; garbage < 20; garbage++) inline_cell(NULL, NULL, 0);
  }
  check_list(list, 20000);
  return unused;
}

SCENARIO(threads_make_few_calls) {
  cell_type();
  pthread_t other = start_thread(keep_a_list, 0);
  keep_a_list(NULL);
  join_thread(other);
  CHECK(collection_count(NULL) > 0);
  // Each collection shortens the runs between survivors, and the number of young ones depends on the machine's speed.
  if (!has_target(NULL)) at_most("calls for each 100 blocks", calls * 100 / (2 * 21 * 20000), 25);
}

SCENARIO(blocks_go_to_the_innermost_road) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  struct cell *outer = inline_cell(heap, NULL, 1);
  CHECK(gc_heap_enter(heap) == 0);
  inline_cell(heap, NULL, 2);
  struct cell *inner = inline_cell(heap, NULL, 3);
  CHECK(gc_heap_leave(heap, NULL, NULL) == 0);
  CHECK(is_cell(outer, 1) && !gc_base(inner) && inline_cell(heap, NULL, 4) == outer + 1);
}

// Returns how many of the tests said yes.
static long poll_while_allocating(gc_heap *heap, long count, size_t size) {
  long polls = 0;
  while (count-- > 0) {
    CHECK(gc_inline_alloc(heap, GC_LEAF, size));
    if (gc_inline_safepoint_due(heap)) polls++, gc_heap_safepoint(heap);
  }
  return polls;
}

// Each slice would need a safepoint, and one slow collection is enough to start them.
SCENARIO_WITH(a_heap_that_polls_stays_small, "pause=off") {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  at_most("safepoints for a million blocks", poll_while_allocating(heap, 1000000, 32), 2000);
  poll_while_allocating(heap, 100, MIB / 2);
  at_most("KiB committed", committed_bytes(heap) / KIB, 2048);
}

SCENARIO(other_work_is_due_too) {
  gc_heap *heaps[] = {NULL, heap_rooted_at(NULL, 0)};
  for (size_t i = 0; i < COUNT(heaps); i++) {
    gc_heap *heap = heaps[i];
    poll_while_allocating(heap, 10, 32);
    CHECK(!gc_inline_safepoint_due(heap));
    uint64_t before = collection_count(heap);
    CHECK(gc_heap_account(heap, 64 * MIB) == 0 && gc_inline_safepoint_due(heap));
    gc_heap_safepoint(heap);
    CHECK(collection_count(heap) > before && !gc_inline_safepoint_due(heap));
    CHECK(gc_heap_set_option(heap, "collect_every", "3") == 0);
    for (int poll = 0; poll < 9; poll++, gc_heap_safepoint(heap)) CHECK(gc_inline_safepoint_due(heap));
  }
}
