// A pointer that has stepped one byte into its block is freed.
// expect: abort invalid pointer
#include "misuse.h"

int main(void) {
  char *block = in_use(scribble(among_others(48), 0, 48), 48);
  release(block + 1);
  return aftermath(48);
}
