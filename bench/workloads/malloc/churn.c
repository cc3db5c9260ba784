/* Replaces random members of a live set with blocks of random size (16 to 511 bytes). The second argument is the number
 * of live blocks: the default, about 90 MB, misses every cache; 4000 fits in a second-level cache. */
#include "malloc_workload.h"

int main(int argc, char **argv) {
  long steps = scaled(argc, argv, 2000000);
  uint32_t count = argc > 2 ? atol(argv[2]) : 600000;
  uint64_t state = 1, sum = 0;
  uint64_t **live = must(malloc(count * sizeof *live));
  for (uint32_t i = 0; i < count; i++) {
    live[i] = must(malloc(log_size(&state, 16, 5)));
    *live[i] = i;
  }
  for (long step = 0; step < steps; step++) {
    uint32_t i = below(&state, count);
    sum = mix(sum, *live[i]);
    free(live[i]);
    size_t size = log_size(&state, 16, 5);
    live[i] = must(malloc(size));
    ((char *)live[i])[size - 1] = 1;
    *live[i] = step;
  }
  for (uint32_t i = 0; i < count; i++) {
    sum = mix(sum, *live[i]);
    free(live[i]);
  }
  free(live);
  return finish("churn", sum);
}
