// The one case with no scrubbing: main has returned, and copies of the pointer litter the stack that exit then reuses.
//
// expect: direct=1/45 indirect=0/0
// stack: lose_and_litter
#include "leaks.h"

NOINLINE void lose_and_litter(void) {
  void *volatile copies[512];
  copies[0] = malloc(45);
  for (int i = 1; i < 512; i++) copies[i] = copies[0];
}

int main(void) {
  lose_and_litter();
  return 0;
}
