// A corrector of stack pointers hears of each thread, and its answer is scanned.
// not on Boehm: 8.2.2 does not have it
#include "libgc.h"

typedef void corrector(void **pointer, void *thread);
// They are weak, since the test is linked against 8.2.2.
__attribute__((weak)) void GC_set_sp_corrector(corrector *);
__attribute__((weak)) corrector *GC_get_sp_corrector(void);

static void **lowest;
static int calls;

static void correct(void **pointer, void *thread) {
  CHECK(thread == (void *)pthread_self() && (char *)*pointer > (char *)lowest &&
        (char *)*pointer < (char *)lowest + MIB);
  *pointer = lowest;
  calls++;
}

// Leaves pointers in a dead frame, far below any that a collection makes.
static NOINLINE void bury(void) {
  void *volatile deep[32 * KIB];
  for (int i = 0; i < MANY; i++) deep[i] = watched(i);
  lowest = opaque_pointer((void *)deep);
}

SCENARIO(the_corrected_stack_is_a_root) {
  GC_INIT();
  GC_disable();
  bury();
  GC_enable();
  CHECK(!GC_get_sp_corrector());
  GC_set_sp_corrector(correct);
  CHECK(GC_get_sp_corrector() == correct && deaths() == 0 && calls == 1);
  GC_set_sp_corrector(NULL);
  CHECK(deaths() >= MOST);
}
