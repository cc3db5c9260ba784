// After a spike, a service that only collects on a timer, and allocates nothing, gets its memory back.
#include "collector.h"
#include "measure.h"
#include "scenario.h"

static void *volatile rows[150000];

static void spike_and_idle(void) {
  for (size_t i = 0; i < COUNT(rows); i++) rows[i] = memset(gc_alloc_leaf(2000), 1, 2000);
  for (size_t i = 0; i < COUNT(rows); i++) rows[i] = NULL;
  for (int tick = 0; tick < 25 && rss_mib() > 64; tick++) {
    must_collect(NULL);
    usleep(200000);
  }
  at_most("MiB resident", rss_mib(), 64);
}

SCENARIO(by_default) { spike_and_idle(); }
SCENARIO_WITH(with_a_pause_target, "pause=60us") { spike_and_idle(); }
