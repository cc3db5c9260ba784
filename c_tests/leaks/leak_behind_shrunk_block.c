// The bytes that realloc cuts off hold nothing, even when it gives them back later.
//
// expect: direct=4/28 indirect=0/0
#include "leaks.h"

static void *volatile kept[4];

NOINLINE static void *cut(size_t size, size_t shrunk, size_t regrown) {
  void *volatile *block = malloc(size);
  block[size / sizeof *block - 1] = malloc(7);
  return realloc(realloc((void *)block, shrunk), regrown);
}

int main(void) {
  kept[0] = cut(120, 112, 112);
  kept[1] = cut(120, 112, 4000);
  kept[2] = cut(MIB + 64, MIB, MIB);
  kept[3] = cut(MIB + 64, MIB, 8 * MIB);
  scrub();
}
