// Live buffers keep a pointer just past their end, as a full std::vector does; it must not hide the next block.
//
// expect: direct=100/6400 indirect=0/0
// stack: lose_neighbours
#include "leaks.h"

static struct { char *volatile begin, *volatile end; } spans[100];

NOINLINE void lose_neighbours(void) {
  for (int i = 0; i < 100; i++) {
    spans[i].begin = calloc(1, 64);
    spans[i].end = spans[i].begin + 64;
    sink = calloc(1, 64);
  }
  sink = NULL;
}

int main(void) {
  lose_neighbours();
  scrub();
  return 0;
}
