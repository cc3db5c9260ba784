// Three blocks from one malloc call and one from calloc are dropped.
//
// expect: direct=4/172 indirect=0/0
// stack: lose_plain
#include "leaks.h"

NOINLINE void lose_plain(void) {
  for (volatile int i = 0; i < 3; i++) sink = malloc(24);
  sink = calloc(10, 10);
  sink = NULL;
}

int main(void) {
  lose_plain();
  scrub();
  return 0;
}
