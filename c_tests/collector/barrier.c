// The write barrier's forms, the library's own writes under it, and the check for one that is missing.
#include "scenario.h"
#include "slices.h"

enum { CELLS = 200000 };
static struct cell *list;

static gc_heap *start(void) {
  gc_heap *heap = heap_rooted_at(&list, 0);
  CHECK(test_barrier = gc_heap_barrier(heap));
  list = sparse_list(heap, CELLS, 1);
  return heap;
}

SCENARIO(it_is_declared_once_for_each_heap) {
  gc_heap *heap = start();
  CHECK(gc_heap_barrier(heap) == test_barrier && gc_heap_barrier(NULL) && gc_heap_barrier(NULL) != test_barrier);
  gc_heap_destroy(heap);
  CHECK_ERROR(gc_heap_barrier(heap), NULL, EINVAL);
}

// The check is the judge here. Every reference lies in a card of its own, or across two.
SCENARIO_WITH(every_form_of_store_is_reported, "check_barrier=1") {
  enum { WORDS = 1024 };
  gc_heap *heap = start();
  void **table = gc_heap_alloc(heap, GC_CONSERVATIVE, WORDS * sizeof *table), *copied[200];
  CHECK(gc_pin(table) == 0);
  must_collect(heap);
  struct two {
    void *first, *second;
  };
  int evaluated = 0;
  GC_STORE(test_barrier, table[evaluated++], (evaluated++, new_cell(heap, NULL, 0)));
  GC_STORE(test_barrier, *(struct two *)&table[127], ((struct two){new_cell(heap, NULL, 1), new_cell(heap, NULL, 2)}));
  GC_STORE(test_barrier, *(volatile uintptr_t *)&table[200], address(new_cell(heap, NULL, 3)));
  for (size_t i = 0; i < COUNT(copied); i++) copied[i] = new_cell(heap, NULL, 4);
  gc_inline_written(test_barrier, memcpy(table + 300, copied, sizeof copied), sizeof copied);
  CHECK(gc_heap_alloc_many(heap, cell_type(), sizeof *list, 200, table + 700) == 200);
  must_collect(heap);
  CHECK(evaluated == 2 && is_cell(table[1], 0) && is_cell(table[128], 2) && is_cell(table[499], 4));
}

SCENARIO_WITH(new_blocks_and_removals_need_none, "check_barrier=1") {
  gc_heap *heap = start();
  must_collect(heap);
  struct cell *rest = list->next;
  gc_free(list);
  // This may be where the old block was.
  for (int i = 0; i < 5000; i++) list = gc_heap_alloc(heap, cell_type(), sizeof *list), list->next = rest, rest = list;
  must_collect(heap);
  list->next = NULL;
  must_collect(heap);
}

static void trace_other(gc_visitor *visitor, void *block, void *context UNUSED) {
  visit_slot(visitor, &((struct cell *)block)->other);
}

static void trace_tagged(gc_visitor *visitor, void *block, void *context UNUSED) {
  gc_visit_weak(visitor, show(((struct cell *)block)->id));
}

static void forget_barrier(void *info) {
  gc_heap *heap = start();
  gc_type type = info ? register_type(*(gc_type_info *)info) : GC_CONSERVATIVE;
  struct cell *holder = gc_heap_alloc(heap, type, 4 * KIB);
  CHECK(gc_pin(blame(holder)) == 0);
  must_pack(heap);
  if (info && ((gc_type_info *)info)->trace == trace_tagged)
    holder->id = hide(list->next);
  else
    holder->other = list->next;
  must_collect(heap);
}

SCENARIO_WITH(a_missing_one_is_named, "check_barrier=1") {
  check_abort(in_child(forget_barrier, NULL), "offset 8 of the 'conservative' block", "conservative");
  check_abort(in_child(forget_barrier, &(gc_type_info){.name = "pair", .pointer_words = 2}),
              "offset 8 of the 'pair' block", "declared");
  check_abort(in_child(forget_barrier, &(gc_type_info){.name = "box", .trace = trace_other}),
              "offset 8 of the 'box' block", "traced");
  check_abort(in_child(forget_barrier, &(gc_type_info){.name = "tagged", .trace = trace_tagged}),
              "the callback of the 'tagged' block", "encoded");
}

SCENARIO_WITH(a_report_in_the_end_of_a_block_outlasts_its_shrinking, "pause=2ms") {
  gc_heap *heap = heap_rooted_at(&list, 0);
  CHECK(test_barrier = gc_heap_barrier(heap));
  list = sparse_list(heap, 5 * CELLS, 1);
  SET(list->other, (struct cell *)gc_heap_alloc(heap, register_type((gc_type_info){.trace = trace_other}), MIB));
  must_collect(heap);
  list->other->other = new_cell(heap, NULL, 1);
  gc_inline_written(test_barrier, (char *)list->other + MIB - 1, 1);
  CHECK(gc_realloc(list->other, MIB / 2) == list->other);
  until_young(heap);
  CHECK(is_cell(list->other->other, 1));
}

static int traced;
static void count_trace(gc_visitor *visitor UNUSED, void *block UNUSED, void *context UNUSED) { INCREMENT(traced); }

static int traces_in_a_young_collection(int has_barrier) {
  gc_heap *heap = heap_rooted_at(&list, 0);
  CHECK(!has_barrier || (test_barrier = gc_heap_barrier(heap)));
  list = sparse_list(heap, 5 * CELLS, 1);
  CHECK(gc_pin(gc_heap_alloc(heap, register_type((gc_type_info){.trace = count_trace}), MIB)) == 0);
  must_collect(heap);
  if (pause_mode(heap) == GC_PAUSE_REFUSED) require_slices(heap);
  for (uint64_t wholes = 0; wholes != whole_count(heap);) wholes = whole_count(heap), traced = 0, until_young(heap);
  return traced;
}

// It spans several steps of the search for writes.
SCENARIO_WITH(a_callback_is_not_called_for_each_written_part_of_its_block, "pause=2ms") {
  enum { SIZE = 40 * MIB };
  for (int has_barrier = 0; has_barrier <= 1; has_barrier++) {
    gc_heap *heap = heap_rooted_at(&list, 0);
    CHECK(!has_barrier || (test_barrier = gc_heap_barrier(heap)));
    list = sparse_list(heap, 5 * CELLS, 1);
    struct cell **table = gc_heap_alloc(heap, register_type((gc_type_info){.trace = count_trace}), SIZE);
    CHECK(gc_pin(table) == 0);
    must_collect(heap);
    if (pause_mode(heap) == GC_PAUSE_REFUSED) require_slices(heap);
    for (size_t i = 0; i < SIZE / sizeof *table; i += 64 * KIB) SET(table[i], list);
    traced = 0;
    for (uint64_t before = collection_count(heap); collection_count(heap) == before;) until_next_pause(heap);
    CHECKF(traced >= 1 && traced <= 4, "%d calls", traced);
  }
}

// A build with assertions calls it once more either way, to check itself.
SCENARIO_WITH(a_callback_is_not_called_again_for_an_unwritten_block, "pause=2ms") {
  int without = traces_in_a_young_collection(0);
  CHECK(traces_in_a_young_collection(1) == without - 1);
}
