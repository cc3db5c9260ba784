// An aligned address in the middle of a live block is freed.
// expect: abort invalid pointer
#include "misuse.h"

int main(void) {
  char *block = in_use(scribble(among_others(256), 0, 256), 256);
  release(block + 64);
  return aftermath(256);
}
