// However a finalizer leaves, and from whatever depth the next call comes, the others run. They still do not nest.
#include "collector.h"
#include "coroutine.h"
#include "scenario.h"
#include <csetjmp>

static jmp_buf handler;
static int finalized;

static void count(void *, void *) { finalized++; }
static void jump(void *, void *) { longjmp(handler, 1); }
static void raise_error(void *, void *) { throw 1; }

static gc_heap *heap_with(gc_finalizer_fn finalizer, int blocks) {
  gc_heap *heap = gc_heap_new(0, NULL, NULL);
  for (int i = 0; i < blocks; i++) CHECK(gc_set_finalizer(gc_heap_alloc(heap, GC_LEAF, 16), finalizer, heap) == 0);
  return heap;
}

static void expect_finalizers_to_run() {
  finalized = 0;
  gc_heap_collect(heap_with(count, 10));
  CHECK(finalized == 10);
}

// The frame covers those of the finalizer's caller, and overwrites none of their words.
static NOINLINE void far_below(void (*body)()) {
  char unwritten[32 * KIB];
  address(unwritten);
  body();
  address(unwritten);
}

static void leave_by_jump() {
  if (!setjmp(handler)) gc_heap_collect(heap_with(jump, 1)), FAIL("the finalizer did not run");
}

static void leave_by_exception() {
  try {
    gc_heap_collect(heap_with(raise_error, 1));
  } catch (int) {
    return;
  }
  FAIL("the finalizer did not run");
}

static void try_every_depth(void (*leave)()) {
  leave(), expect_finalizers_to_run();
  leave(), far_below(expect_finalizers_to_run);
  far_below(leave), expect_finalizers_to_run();
}

SCENARIO(after_a_longjmp) { try_every_depth(leave_by_jump); }
SCENARIO(after_an_exception) { try_every_depth(leave_by_exception); }

SCENARIO(after_a_jump_on_a_coroutine_that_has_gone) {
  on_coroutine(leave_by_jump, 256 * KIB);
  expect_finalizers_to_run();
}

static int depth;

static void collect_again_and_again(void *, void *heap) {
  CHECK(depth++ == 0);
  for (int i = 0; i < 100; i++) gc_heap_safepoint((gc_heap *)heap);
  depth--, finalized++;
}

SCENARIO(a_finalizer_that_is_still_running_starts_no_other) {
  gc_heap_collect(heap_with(collect_again_and_again, 3));
  CHECK(finalized == 3);
}
