/* Thousands of short-lived threads, two at a time. Each makes 200 blocks (16 to 2047 bytes) and leaves one behind.
 * Measures per-thread set-up and tear-down. */
#include "malloc_workload.h"

enum { BLOCKS = 200, AT_ONCE = 2 };

static void *work(void *seed) {
  uint64_t state = (uintptr_t)seed, *blocks[BLOCKS];
  for (int i = 0; i < BLOCKS; i++) {
    blocks[i] = must(malloc(log_size(&state, 16, 7)));
    *blocks[i] = state;
  }
  for (int i = 1; i < BLOCKS; i++) {
    *blocks[0] = mix(*blocks[0], *blocks[i]);
    free(blocks[i]);
  }
  return blocks[0];
}

int main(int argc, char **argv) {
  long count = scaled(argc, argv, 4000) * AT_ONCE;
  void **results = must(malloc(count * sizeof *results));
  for (long first = 0; first < count; first += AT_ONCE) {
    pthread_t threads[AT_ONCE];
    for (int i = 0; i < AT_ONCE; i++)
      if (pthread_create(&threads[i], NULL, work, (void *)(uintptr_t)(first + i))) return 1;
    for (int i = 0; i < AT_ONCE; i++) pthread_join(threads[i], &results[first + i]);
  }
  uint64_t sum = 0;
  for (long i = 0; i < count; i++) {
    sum = mix(sum, *(uint64_t *)results[i]);
    free(results[i]);
  }
  free(results);
  return finish("threads", sum);
}
