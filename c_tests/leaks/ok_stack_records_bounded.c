// One call path, whose frames have arrays of varying length, is one stack: recording it a million times takes little
// memory.
//
// expect: direct=0/0 indirect=0/0
// flags: -fno-omit-frame-pointer
#include "leaks.h"
#include "measure.h"

static uint64_t state = 1;

NOINLINE static void split(int depth) {
  volatile char field[1 + next_random(&state) % 400];
  field[0] = 0;
  if (depth > 0)
    split(depth - 1);
  else
    free(sink = malloc(32));
  field[0]++;
}

int main(void) {
  long before = rss_mib();
  for (int i = 0; i < 1000000; i++) split(5);
  at_most("MiB added, with one block live at a time", rss_mib() - before, 4);
}
