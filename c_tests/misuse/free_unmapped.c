// An address that was never allocated and cannot be read is freed.
// expect: abort invalid pointer
#include "misuse.h"

int main(void) {
  char *nowhere = in_use(mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 20);
  release(nowhere + (1 << 19));
  return aftermath(48);
}
