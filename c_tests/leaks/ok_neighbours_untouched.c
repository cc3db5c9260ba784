// The unused end of a block is cleared, and its neighbours are not, whatever the size of a system page.
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

int main(void) {
  for (size_t size = 16 * KIB; size <= 256 * KIB; size += 8 * KIB) {
    char *blocks[12];
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = memset(opaque_pointer(malloc(size)), 1, size);
    for (size_t i = 0; i < COUNT(blocks); i++) {
      free(blocks[i]);
      blocks[i] = memset(opaque_pointer(malloc(size)), 1, size);
      CHECK(blocks[i] = realloc(realloc(blocks[i], size + 20 * KIB), size));
      for (size_t other = 0; other < COUNT(blocks); other++) CHECK(all_bytes(blocks[other], size, 1));
    }
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
  }
}
