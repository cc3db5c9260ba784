/* Batches of 25 to 1,600 small blocks of one size. The first half of a batch is freed in order and the second in
 * reverse, so most batches overflow any cache of just-freed blocks. */
#include "malloc_workload.h"

enum { FEWEST = 25, MOST = 1600 };

static uint64_t run_batch(size_t size, int count) {
  static uint64_t *blocks[MOST];
  uint64_t sum = 0;
  for (int i = 0; i < count; i++) {
    blocks[i] = must(malloc(size));
    *blocks[i] = size + i;
  }
  for (int i = 0; i < count / 2; i++) {
    sum += *blocks[i];
    free(blocks[i]);
  }
  for (int i = count; i-- > count / 2;) {
    sum += *blocks[i];
    free(blocks[i]);
  }
  return sum;
}

int main(int argc, char **argv) {
  long blocks_per_shape = scaled(argc, argv, 3200000);
  uint64_t sum = 0;
  for (size_t size = 16; size <= 64; size *= 2)
    for (int count = FEWEST; count <= MOST; count *= 4)
      for (long left = blocks_per_shape; left > 0; left -= count) sum = mix(sum, run_batch(size, count));
  return finish("batches", sum);
}
