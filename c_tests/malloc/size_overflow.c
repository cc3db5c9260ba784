// A size that is impossible or wraps round gives NULL and ENOMEM everywhere, and a failed realloc keeps the block.
#include "manual.h"

#define REFUSED(call)                                                           \
  do {                                                                          \
    errno = 0;                                                                  \
    CHECKF(!address(call), #call " succeeded with size %#zx", size);            \
    CHECKF(errno == ENOMEM, #call " with size %#zx set errno %d", size, errno); \
  } while (0)

int main(void) {
  deadline(10);
  static const size_t sizes[] = {SIZE_MAX,         SIZE_MAX - 7,       SIZE_MAX - 15,           SIZE_MAX - 4095,
                                 SIZE_MAX - 65535, SIZE_MAX - 4 * MIB, (size_t)PTRDIFF_MAX + 1, PTRDIFF_MAX,
                                 (size_t)1 << 60};
  char *volatile small = filled(100, 7), *volatile large = filled(8 * MIB, 9);
  for (size_t i = 0; i < COUNT(sizes); i++) {
    size_t size = opaque(sizes[i]);
    REFUSED(malloc(size));
    REFUSED(calloc(1, size));
    REFUSED(calloc(size, size));
    REFUSED(calloc(16, size));
    REFUSED(realloc(small, size));
    REFUSED(realloc(large, size));
    REFUSED(reallocarray(small, size, 16));
    REFUSED(aligned_alloc(64, size));
    REFUSED(memalign(4 * MIB, size));
    REFUSED(valloc(size));
    REFUSED(pvalloc(size));
    void *result;
    CHECKF(posix_memalign(&result, 4096, size) == ENOMEM, "posix_memalign with size %#zx is not ENOMEM", size);
  }
  size_t size = opaque(((size_t)1 << 32) + 1);
  REFUSED(calloc(size, (size_t)1 << 32));
  size = opaque(SIZE_MAX / 2 + 9);  // twice this is 16
  REFUSED(calloc(size, 2));
  REFUSED(reallocarray(small, 2, size));
  CHECKF(all_bytes(small, 100, 7) && all_bytes(large, 8 * MIB, 9), "a failed realloc changed the block");
  free(small);
  free(large);
  return 0;
}
