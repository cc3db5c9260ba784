/* Churn of medium blocks (8 to 256 KiB) and then large ones (256 KiB to 16 MiB). One byte in every 4 KiB is written, so
 * page faults count. */
#include "malloc_workload.h"

static uint64_t churn(uint32_t count, long steps, size_t low, uint32_t doublings) {
  uint64_t state = low, sum = 0;
  unsigned char **live = must(calloc(count, sizeof *live));
  for (long step = 0; step < steps; step++) {
    uint32_t i = below(&state, count);
    if (live[i]) sum = mix(sum, live[i][0] + live[i][4096]);
    free(live[i]);
    size_t size = log_size(&state, low, doublings);
    live[i] = must(malloc(size));
    for (size_t offset = 0; offset < size; offset += 4096) live[i][offset] = (unsigned char)step;
  }
  for (uint32_t i = 0; i < count; i++) free(live[i]);
  free(live);
  return sum;
}

int main(int argc, char **argv) {
  uint64_t medium = churn(500, scaled(argc, argv, 400000), 8 << 10, 5);
  uint64_t large = churn(24, scaled(argc, argv, 1000), 256 << 10, 6);
  return finish("large", mix(medium, large));
}
