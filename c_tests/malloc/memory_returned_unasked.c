// After a burst is freed, a lightly active program gets most of it back within three seconds, unasked.
#include "manual.h"
#include "measure.h"

int main(void) {
  deadline(10);
  static char *blocks[300000];
  uint64_t state = 1;
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(16 + next_random(&state) % 2000, 1);
  for (size_t i = 0; i < COUNT(blocks); i++)
    if (i % 50000 != 49999) free(blocks[i]);  // six survivors, one of them at the top
  long end = clock_ms(CLOCK_MONOTONIC) + 3000;
  while (rss_mib() > 100 && clock_ms(CLOCK_MONOTONIC) < end) {
    exercise(&state, 14);
    usleep(5000);
  }
  at_most("MiB resident after 290 MiB were freed", rss_mib(), 100);
  return 0;
}
