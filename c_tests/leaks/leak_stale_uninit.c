// A stale pointer lies in the never-written bytes of a live block that reuses a freed one.
//
// expect: direct=1/55 indirect=0/0
// stack: hide_in_uninit
#include "leaks.h"

static void *volatile buffer;

NOINLINE void hide_in_uninit(void) {
  void *volatile *old = calloc(1, 256);
  old[20] = malloc(55);
  free((void *)old);
  buffer = malloc(256);
}

int main(void) {
  hide_in_uninit();
  scrub();
  return 0;
}
