/* For workloads that use only the standard malloc interface. Each is deterministic and prints "<name> <checksum>".
 * The optional first argument scales the work, in percent. */
#ifndef MALLOC_WORKLOAD_H
#define MALLOC_WORKLOAD_H
#include "../common.h"

static inline uint64_t next_random(uint64_t *state) {
  *state = *state * 6364136223846793005ull + 1442695040888963407ull;
  return *state ^ (*state >> 32);
}

/* A number in [0, bound). */
static inline uint32_t below(uint64_t *state, uint32_t bound) {
  return (uint32_t)(((next_random(state) >> 32) * bound) >> 32);
}

/* A size in [low, low << doublings), each doubling as likely as the next. */
static inline size_t log_size(uint64_t *state, size_t low, uint32_t doublings) {
  uint64_t bits = next_random(state);
  size_t base = low << (((bits >> 48) * doublings) >> 16);
  return base + ((base * ((bits >> 32) & 0xffff)) >> 16);
}

static inline uint64_t mix(uint64_t sum, uint64_t value) { return sum * 31 + value; }

static inline long scaled(int argc, char **argv, long amount) {
  long result = argc > 1 ? amount * atol(argv[1]) / 100 : amount;
  return result > 0 ? result : 1;
}

static inline int finish(const char *name, uint64_t sum) {
  printf("%s %016llx\n", name, (unsigned long long)sum);
  return 0;
}
#endif
