/* Short bursts of small blocks, freed in reverse order. Everything stays in the first-level cache, so this is the bare
 * cost of malloc and free. */
#include "malloc_workload.h"

int main(int argc, char **argv) {
  static const size_t sizes[8] = {16, 24, 32, 48, 32, 64, 96, 128};
  long rounds = scaled(argc, argv, 5000000);
  uint64_t sum = 0, *held[16];
  for (long round = 0; round < rounds; round++) {
    int depth = 1 + (round & 15);
    for (int i = 0; i < depth; i++) {
      held[i] = must(malloc(sizes[(round + i) & 7]));
      *held[i] = round + i;
    }
    for (int i = depth; i-- > 0;) {
      sum = mix(sum, *held[i]);
      free(held[i]);
    }
  }
  return finish("lifo", sum);
}
