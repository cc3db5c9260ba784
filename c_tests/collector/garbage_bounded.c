// A program that makes 900 MiB of small, large and cyclic garbage and never calls gc_collect stays under 256 MiB.
#include "collector.h"

static void *window[64];

int main(void) {
  static const size_t sizes[] = {200, 3000, 300000};
  for (int phase = 0; phase < 3; phase++) {
    size_t size = sizes[phase], count = ((size_t)300 << 20) / size;
    for (int i = 0; i < 64; i++) window[i] = stamped(phase * 64 + i);
    for (size_t i = 0; i < count; i++) {
      void **block = i % 2 ? gc_alloc(size) : gc_alloc_leaf(size);
      CHECK(block);
      memset(block, 0xee, size);
      *(void *volatile *)block = block;
      if (i % (count / 50) == 0) {
        struct rusage usage;
        CHECK(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss < 256 * 1024);
      }
    }
    for (int i = 0; i < 64; i++) CHECK(intact(window[i], phase * 64 + i));
  }
  CHECK(gc_heap_stat(NULL, GC_STAT_COLLECTIONS) > 0);
  return 0;
}
