// A live block starts with a PROT_NONE guard page, as a heap-allocated stack does; the scan must step over it.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

static void *volatile *volatile stack;

NOINLINE void keep(void) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  stack = aligned_alloc(page, 4 * page);
  stack[2 * page / sizeof *stack] = malloc(35);
  if (mprotect((void *)stack, page, PROT_NONE)) abort();
}

int main(void) {
  keep();
  scrub();
  return 0;
}
