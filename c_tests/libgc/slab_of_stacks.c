// Fiber stacks are cut from one mapping, and the client names the running one's bottom. What finished fibers left in
// theirs keeps nothing.
#include "libgc.h"

#include "coroutine.h"

enum { FIBERS = 500, STACK_SIZE = 128 * KIB };
static int finalized;

static void count(void *block UNUSED, void *data UNUSED) { finalized++; }

static void handle_request(void) {
  void *volatile request = GC_malloc(1000);
  GC_register_finalizer_no_order(request, count, NULL, NULL, NULL);
}

static void keep_house(void) {
  must_collect();
  GC_invoke_finalizers();
}

static void on_fiber(void (*body)(void), char *stack) {
  struct GC_stack_base own, fiber = {stack + STACK_SIZE};
  void *thread = GC_get_my_stackbottom(&own);
  GC_set_stackbottom(thread, &fiber);
  on_stack(body, stack, STACK_SIZE);
  GC_set_stackbottom(thread, &own);
}

SCENARIO(finished_fibers_keep_nothing) {
  GC_INIT();
  char *slab = map_memory((FIBERS + 1) * STACK_SIZE);
  for (int i = 1; i <= FIBERS; i++) on_fiber(handle_request, slab + i * STACK_SIZE);
  on_fiber(keep_house, slab);
  CHECKF(finalized >= FIBERS * 9 / 10, "%d of %d dead requests were finalized", finalized, FIBERS);
}
