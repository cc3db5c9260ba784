// Code can run in the heap if the client asks for that before it starts, and otherwise cannot.
#include "libgc.h"

#if defined(__x86_64__)
static const unsigned char give_42[] = {0xb8, 42, 0, 0, 0, 0xc3};
#else
static const uint32_t give_42[] = {0x52800540, 0xd65f03c0};
#endif

static void run_in_a_block(void *size) {
  char *code = memcpy(GC_malloc_atomic((size_t)size), give_42, sizeof give_42);
  __builtin___clear_cache(code, code + sizeof give_42);
  CHECK(((int (*)(void))code)() == 42);
}

SCENARIO(by_default_the_heap_is_not_executable) {
  GC_INIT();
  CHECK(!GC_get_pages_executable());
  int status = in_child(run_in_a_block, (void *)40)->status;
  CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

SCENARIO(an_executable_heap_stays_so_as_it_grows_and_shrinks) {
  GC_set_pages_executable(1);
  GC_INIT();
  CHECK(GC_get_pages_executable());
  for (int round = 0; round < 3; round++) {
    for (size_t size = 40; size < 100 * MIB; size *= 8) run_in_a_block((void *)size);
    scrub();
    GC_gcollect_and_unmap();
  }
}
