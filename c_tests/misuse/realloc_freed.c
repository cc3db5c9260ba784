// A freed block is resized to a size that would fit in place.
// expect: abort realloc
#include "misuse.h"

int main(void) {
  char *block = among_others(48);
  release(block);
  in_use(resize(block, 44), 44);
  return aftermath(48);
}
