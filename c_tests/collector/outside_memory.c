// Memory that blocks keep alive outside the heap counts towards a collection: what the program accounts for, and in a
// heap with finalizers the growth of malloc memory.
#include "measure.h"
#include "scenario.h"
#include "slices.h"

static void release(void *handle, void *context UNUSED) { free(*(void **)handle); }

static void churn_handles(gc_heap *heap, size_t size, int count, int has_safepoints) {
  for (int i = 0; i < count; i++) {
    void **handle = gc_heap_alloc(heap, GC_CONSERVATIVE, 16);
    *handle = memset(malloc(size), 1, size);
    CHECK(gc_set_finalizer(handle, release, NULL) == 0);
    has_safepoints ? gc_heap_safepoint(heap) : gc_run_finalizers();
  }
  at_most("peak MiB with one handle alive", peak_mib(), 24);
}

SCENARIO(small_handles_own_malloc_memory) { churn_handles(NULL, 16 * KIB, 60000, 1); }
SCENARIO(also_in_a_private_heap) { churn_handles(heap_rooted_at(NULL, 0), 16 * KIB, 20000, 1); }
SCENARIO(also_with_no_safepoint) { churn_handles(NULL, MIB, 300, 0); }

static void grow_malloc_memory(gc_heap *heap) {
  for (int i = 0; i < 1000; i++) {
    CHECK(opaque_pointer(malloc(32 * KIB)));
    gc_heap_safepoint(heap);
  }
}

SCENARIO(malloc_memory_counts_only_while_there_are_finalizers) {
  int runs = 0;
  gc_heap *heap = heap_rooted_at(NULL, 0);
  grow_malloc_memory(heap);
  CHECK(collection_count(heap) == 0);
  CHECK(gc_set_finalizer(new_cell(heap, NULL, 0), count_run, &runs) == 0);
  grow_malloc_memory(heap);
  CHECK(runs == 1 && collection_count(heap) <= 2);
}

SCENARIO(accounted_growth_brings_a_safepoint_to_collect) {
  gc_heap *heap = heap_rooted_at(NULL, 0), *other = heap_rooted_at(NULL, 0);
  CHECK(gc_heap_account(heap, 64 * MIB) == 0 && collection_count(heap) == 0);
  for (int i = 0; i < 2; i++) gc_heap_safepoint(heap), gc_heap_safepoint(other), gc_heap_safepoint(NULL);
  CHECK(collection_count(heap) == 1 && collection_count(other) == 0 && collection_count(NULL) == 0);
}

SCENARIO(and_the_next_allocation_in_the_process_heap) {
  CHECK(gc_alloc(16) && gc_heap_account(NULL, 64 * MIB) == 0 && collection_count(NULL) == 0);
  CHECK(gc_alloc(16) && collection_count(NULL) == 1);
}

SCENARIO(shrinking_cancels_growth_but_is_no_credit) {
  gc_heap *heap = heap_rooted_at(NULL, 0);
  CHECK(gc_heap_account(heap, 64 * MIB) == 0 && gc_heap_account(heap, -64 * (ptrdiff_t)MIB) == 0);
  gc_heap_safepoint(heap);
  CHECK(collection_count(heap) == 0);
  CHECK(gc_heap_account(heap, PTRDIFF_MIN) == 0 && gc_heap_account(heap, 64 * MIB) == 0);
  gc_heap_safepoint(heap);
  CHECK(collection_count(heap) == 1);
  for (int i = 0; i < 2; i++) CHECK(gc_heap_account(heap, PTRDIFF_MAX) == 0);
  CHECK(gc_heap_account(heap, 2) == 0);
  gc_heap_safepoint(heap);
  CHECK(step_count(heap) == 2);
  CHECK_ERROR(gc_heap_account((gc_heap *)&heap, 1), -1, EINVAL);
}
