// An address on the stack is freed.
// expect: abort invalid pointer
#include "misuse.h"

int main(void) {
  _Alignas(16) char local[256] = {0};
  in_use(local, sizeof local);
  release(local + 64);
  return aftermath(48);
}
