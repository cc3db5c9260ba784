// Blocks from malloc, made so that the compiler cannot leave the calls out.
#pragma once
#include "check.h"

static inline char *need(size_t size) {
  char *block = (char *)malloc(size);
  CHECKF(opaque((uintptr_t)block), "malloc(%zu) failed", size);
  return block;
}

static inline char *filled(size_t size, int byte) { return (char *)address(memset(need(size), byte, size)); }

// Allocates, marks, checks and frees 64 blocks of up to 2^bits bytes.
static inline void exercise(uint64_t *state, unsigned bits) {
  char *blocks[64];
  for (int i = 0; i < 64; i++) *(blocks[i] = need(random_size(state, bits))) = (char)i;
  for (int i = 0; i < 64; i++) {
    CHECKF(all_bytes(blocks[i], 1, i), "a live block was overwritten");
    free(blocks[i]);
  }
}
