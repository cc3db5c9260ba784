// Every block from malloc, calloc and realloc is 16-byte aligned, however small.
#include "manual.h"

int main(void) {
  deadline(10);
  for (size_t size = 0; size < 4 * MIB; size += 1 + size / 300) {
    void *blocks[6] = {malloc(size),
                       malloc(size),
                       calloc(size % 4096, 1),
                       calloc(1, size % 4096),
                       realloc(need(40), size + 1),
                       realloc(need(5000), size + 1)};
    for (size_t i = 0; i < COUNT(blocks); i++) {
      CHECKF(address(blocks[i]) % 16 == 0, "a block for size %zu is at %p", size, blocks[i]);
      free(blocks[i]);
    }
  }
  return 0;
}
