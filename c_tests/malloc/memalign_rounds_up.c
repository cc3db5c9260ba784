// memalign rounds an alignment up to a power of two, and refuses only one that has none above it.
#include "check.h"

int main(void) {
  static const size_t asked[] = {0, 3, 24, 48, 100, 4097, 65537, 3 * MIB};
  static const size_t given[] = {16, 16, 32, 64, 128, 8192, 131072, 4 * MIB};
  for (size_t i = 0; i < COUNT(asked); i++)
    for (size_t size = 0; size < 200; size += 40) {
      void *block = memalign(opaque(asked[i]), size);
      CHECKF(block && address(block) % given[i] == 0, "memalign(%zu, %zu) gave %p", asked[i], size, block);
    }
  CHECK_ERROR(memalign(opaque(SIZE_MAX), 16), NULL, EINVAL);
  return 0;
}
