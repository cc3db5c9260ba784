// A lost list whose links carry tags in their top 16 bits is one leak, as it is without tags.
//
// expect: direct=1/64 indirect=9/576
#include "leaks.h"

static volatile uint64_t top;

NOINLINE static void push(void) {
  uint64_t *node = calloc(1, 64), old = top;
  *node = old;
  top = (uint64_t)node | ((old >> 48) + 1) << 48;
}

int main(void) {
  for (int i = 0; i < 10; i++) push();
  top = 0;
  scrub();
  return 0;
}
