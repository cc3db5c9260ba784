// malloc_trim gives freed memory back at once and says so, and mallinfo2 counts what is in use.
#include "manual.h"
#include "measure.h"

int main(void) {
  deadline(10);
  static char *blocks[200000];
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(1000, 1);
  struct mallinfo2 info = mallinfo2();
  size_t used = (info.uordblks + info.hblkhd) / MIB;
  CHECKF(used >= 190 && used < 400, "mallinfo2 reports %zu MiB in use, with 190 live", used);
  for (size_t i = 0; i < COUNT(blocks); i++)
    if (i % 20000 != 19999) free(blocks[i]);
  long before = rss_mib();
  int released = malloc_trim(0);
  CHECKF(released == 1 || before - rss_mib() < 16, "malloc_trim released memory and returned %d", released);
  at_most("MiB resident after malloc_trim", rss_mib(), 48);
  return 0;
}
