// Blocks held only by a pointer past a header, to the last byte, with a low tag bit, or deep inside a large block.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

static char *volatile held[4];

NOINLINE void keep(void) {
  held[0] = (char *)malloc(100) + 3;
  held[1] = (char *)malloc(100) + 99;
  held[2] = (char *)((uintptr_t)malloc(16) | 1);
  held[3] = (char *)malloc(8 << 20) + (5 << 20);
}

int main(void) {
  keep();
  scrub();
  return 0;
}
