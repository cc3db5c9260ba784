// Size 0 gives a unique block, NULL is accepted, and realloc(block, 0) frees and returns NULL, as in glibc.
#include "manual.h"
#include "measure.h"

int main(void) {
  deadline(10);
  size_t zero = opaque(0);
  void *blocks[600];
  for (size_t i = 0; i < COUNT(blocks); i += 6) {
    blocks[i] = malloc(zero);
    blocks[i + 1] = calloc(zero, SIZE_MAX / 2);
    blocks[i + 2] = calloc(8, zero);
    blocks[i + 3] = realloc(NULL, zero);
    blocks[i + 4] = reallocarray(NULL, zero, 8);
    blocks[i + 5] = aligned_alloc(64, zero);
  }
  for (size_t i = 0; i < COUNT(blocks); i++) {
    CHECKF(address(blocks[i]), "size 0 gave NULL (form %zu)", i % 6);
    for (size_t j = 0; j < i; j++) CHECKF(address(blocks[i]) != address(blocks[j]), "size 0 gave one address twice");
  }
  for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);

  free((void *)zero);
  CHECKF(malloc_usable_size((void *)zero) == 0, "malloc_usable_size(NULL) is not 0");
  CHECKF(!address(realloc(need(100), zero)), "realloc(block, 0) returned a block");
  CHECKF(!address(reallocarray(need(100), zero, 8)), "reallocarray(block, 0, 8) returned a block");
  for (int i = 0; i < 20000; i++) free(realloc(filled(8 * KIB, 1), zero));
  at_most("MiB resident after 160 MiB went through realloc(block, 0)", rss_mib(), 64);
  return 0;
}
