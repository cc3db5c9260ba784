// Many allocations of larger sizes, none of which can reuse the block, come between the two frees.
// expect: abort double free
#include "misuse.h"

int main(void) {
  char *block = among_others(48), *others[100] = {0};
  release(block);
  for (int i = 0; i < 200000; i++) {
    release(others[i % 100]);
    others[i % 100] = allocate(500 + (size_t)i * 37 % 9000);
  }
  release(block);
  return aftermath(48);
}
