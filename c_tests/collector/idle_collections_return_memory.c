// After a spike, a service that only collects on a timer, and allocates nothing, gets its memory back.
#include "collector.h"
#include "measure.h"

static void *volatile rows[150000];

int main(void) {
  for (size_t i = 0; i < COUNT(rows); i++) rows[i] = memset(gc_alloc_leaf(2000), 1, 2000);
  for (size_t i = 0; i < COUNT(rows); i++) rows[i] = NULL;
  for (int tick = 0; tick < 25 && rss_mib() > 64; tick++) {
    must_collect(NULL);
    usleep(200000);
  }
  at_most("MiB resident", rss_mib(), 64);
}
