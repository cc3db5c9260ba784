// An alignment that is no power of two fails with EINVAL, and a failed posix_memalign leaves its result alone.
#include "check.h"

int main(void) {
  deadline(10);
  static const size_t bad[] = {0, 3, 24, 4097, SIZE_MAX, 1, 2, 4};  // the last three only for posix_memalign
  char mark;
  for (size_t i = 0; i < COUNT(bad); i++) {
    void *result = &mark;
    int error = posix_memalign(&result, opaque(bad[i]), 96);
    CHECKF(error == EINVAL, "posix_memalign with alignment %zu returned %d", bad[i], error);
    CHECKF(!error || address(result) == address(&mark), "posix_memalign failed and changed its result");
  }
  // C17 and POSIX 2024 require this, and glibc does it from 2.38.
  for (size_t i = 0; i < 5; i++) {
    errno = 0;
    void *block = aligned_alloc(opaque(bad[i]), 96);
    CHECKF(!address(block) && errno == EINVAL, "aligned_alloc(%zu, 96) gave %p, errno %d", bad[i], block, errno);
  }
  for (size_t shift = 50; shift < 64; shift++) {
    void *result = &mark;
    int error = posix_memalign(&result, opaque((size_t)1 << shift), 96);
    CHECKF(error == ENOMEM, "posix_memalign with alignment 2^%zu returned %d", shift, error);
    CHECKF(address(result) == address(&mark), "posix_memalign ran out of memory and changed its result");
  }
  return 0;
}
