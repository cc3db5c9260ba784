// A write runs 16 bytes past a block, towards a freed neighbour.
// expect: survive
#include "misuse.h"

int main(void) {
  char *blocks[200], *low = NULL, *high = NULL;
  for (int i = 0; i < 200; i++) blocks[i] = allocate(64);
  for (int i = 0; i < 200; i++)  // the closest pair, whatever order they came in
    for (int j = 0; j < 200; j++) {
      uintptr_t gap = (uintptr_t)blocks[j] - (uintptr_t)blocks[i];
      if (i != j && (!low || gap < (uintptr_t)high - (uintptr_t)low)) low = blocks[i], high = blocks[j];
    }
  for (int i = 0; i < 200; i++)
    if (blocks[i] != high) in_use(blocks[i], 64);
  release(high);
  scribble(low, 'p', 64 + 16);
  return aftermath(64);
}
