// Growing a huge block never holds two copies of it, and shrinking it gives the rest back.
#include "manual.h"
#include "measure.h"

int main(void) {
  deadline(10);
  char *block = filled(200 * MIB, 7);
  for (size_t size = 300 * MIB; size <= 700 * MIB; size += 200 * MIB) {
    need(40 * MIB);  // untouched, and likely to be in the way
    block = realloc(block, size);
    CHECKF(block && all_bytes(block, 200 * MIB, 7), "contents were lost");
    at_most("peak MiB with 200 MiB written", peak_mib(), 300);
  }
  block = realloc(block, MIB);
  CHECKF(block && all_bytes(block, MIB, 7), "contents were lost");
  at_most("MiB resident after shrinking to 1 MiB", rss_mib(), 100);
  return 0;
}
