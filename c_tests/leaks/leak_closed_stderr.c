// An exit handler closes standard error, as coreutils do, and another file takes its number; the report must still
// arrive.
//
// expect: direct=1/41 indirect=0/0
// stack: lose_quietly
#include "leaks.h"

static void close_streams(void) {
  fclose(stdout);
  fclose(stderr);
  for (int i = 0; i < 2; i++)
    if (memfd_create("data", 0) < 0) abort();
}

NOINLINE void lose_quietly(void) {
  sink = malloc(41);
  sink = NULL;
}

int main(void) {
  atexit(close_streams);
  lose_quietly();
  scrub();
  return 0;
}
