// Of two malloc(0) blocks one is kept and one is dropped: one leak, of no bytes.
//
// expect: direct=1/0 indirect=0/0
// stack: lose_empty
#include "leaks.h"

static void *volatile kept;

NOINLINE void lose_empty(void) {
  kept = malloc(0);
  sink = malloc(0);
  sink = NULL;
}

int main(void) {
  lose_empty();
  scrub();
  return 0;
}
