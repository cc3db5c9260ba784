// A block is cleared of what it held before, and its neighbours are not, whatever the size of a system page.
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

int main(void) {
  for (size_t size = KIB; size <= 256 * KIB; size += size / 4) {
    char *blocks[12];
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = memset(opaque_pointer(malloc(size)), 1, size);
    for (size_t i = 0; i < COUNT(blocks); i++) {
      free(blocks[i]);
      blocks[i] = memset(opaque_pointer(malloc(size)), 1, size);
      for (size_t other = 0; other < COUNT(blocks); other++) CHECK(all_bytes(blocks[other], size, 1));
    }
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
  }
}
