// The only pointer is in the program's own anonymous mapping, as with CPython's arenas and most fiber stacks.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

static void *volatile *volatile arena;

NOINLINE void keep(void) {
  arena = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (arena == MAP_FAILED) abort();
  arena[5000] = malloc(600);
}

int main(void) {
  keep();
  scrub();
  return 0;
}
