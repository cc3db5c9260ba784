// Resident memory follows what a program touches: huge pages do not fill blocks that it barely uses.
#include "manual.h"
#include "measure.h"
#include "scenario.h"

SCENARIO(buffers_beside_dense_records) {
  for (int connection = 0; connection < 600; connection++) {
    address(memset(need(MIB), 1, 2 * KIB));
    for (int part = 0; part < 256; part++) filled(256, 2);
  }
  at_most("MiB resident for 40 touched", rss_mib(), 100 + (by_system_page(600) - 600) / 256);
}

SCENARIO(stacks_that_are_used_only_at_the_top) {
  for (int i = 0; i < 200; i++) address(memset(need(16 * MIB) + 16 * MIB - 8 * KIB, 1, 8 * KIB));
  at_most("MiB resident for 1.6 touched", rss_mib(), 48);
}
