// The address of a global is freed.
// expect: abort invalid pointer
#include "misuse.h"

static _Alignas(16) char global[256];

int main(void) {
  in_use(global, sizeof global);
  release(global + 64);
  return aftermath(48);
}
