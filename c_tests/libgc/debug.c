// Under GC_DEBUG blocks carry a header, and writes past their ends are reported with where they were allocated.
#define GC_DEBUG
#include "libgc.h"

static int runs;
static void *volatile slots[MANY];

static void finalize(void *block, void *data) { runs += *(void **)block == data; }

static void finalizable(int i UNUSED) {
  void **block = GC_MALLOC(24);
  block[0] = &runs;
  block[1] = block;
  GC_REGISTER_FINALIZER_IGNORE_SELF(block, finalize, &runs, NULL, NULL);
}

SCENARIO(a_finalizer_gets_the_clients_pointer) {
  GC_INIT();
  repeat(finalizable);
  collect();
  CHECK(runs >= MOST);
}

static void hold(int i) {
  slots[i] = GC_MALLOC(8);
  watch(i, GC_base(slots[i]));
}

SCENARIO(the_clients_pointer_keeps_a_block_without_interior_pointers) {
  GC_set_all_interior_pointers(0);
  GC_INIT();
  repeat(hold);
  CHECK(deaths() == 0 && GC_USR_PTR_FROM_BASE(GC_base(slots[0])) == slots[0]);
}

static void behave(void *unused UNUSED) {
  char *blocks[] = {GC_MALLOC(5), GC_MALLOC_ATOMIC(5), GC_MALLOC_UNCOLLECTABLE(5), GC_STRDUP("four")};
  for (size_t i = 0; i < COUNT(blocks); i++) {
    blocks[i] = GC_REALLOC(memset(blocks[i], 7, 5), 5000);
    CHECK(all_bytes(blocks[i], 5, 7));
    memset(blocks[i], 8, 5000);
    collect();
    GC_FREE(blocks[i]);
  }
  GC_FREE(NULL);
}

static void overrun(void *frees) {
  slots[0] = GC_MALLOC(24);
  memset(slots[0], 0, opaque(25));
  if (frees) GC_FREE(slots[0]);
  if (!frees) collect();
}

SCENARIO(only_an_overrun_is_reported) {
  GC_INIT();
  const struct outcome *outcome = in_child(behave, NULL);
  CHECKF(outcome->status == 0 && !*outcome->output, "%s", outcome->output);
  for (uintptr_t frees = 0; frees < 2; frees++) {
    outcome = in_child(overrun, (void *)frees);
    CHECKF(strstr(outcome->output, "smashed") && strstr(outcome->output, "debug.c:"), "%s", outcome->output);
  }
}

static void stray(void *unused UNUSED) {
  char *block = GC_malloc(24);
  GC_same_obj(block + 200, block);
}

SCENARIO(pointer_arithmetic_is_checked) {
  GC_INIT();
  char *block = GC_malloc(24), *cursor = block;
  CHECK(GC_PTR_ADD(block, 23) == block + 23 && GC_POST_INCR(cursor) == block && GC_PRE_INCR(cursor, 2) == block + 3);
  CHECK(aborted(in_child(stray, NULL)));
}
