// A block of 4 MiB is freed twice; its memory may have gone back to the system.
// expect: abort double free
#include "misuse.h"

int main(void) {
  char *block = among_others(4 << 20);
  release(block);
  release(block);
  return aftermath(4 << 20);
}
