// Each entry point is named, and its size is the one asked for, which is also the usable size.
//
// expect: direct=7/3000351 indirect=0/0
// shows: #0 aligned_alloc
// shows: #0 posix_memalign
// shows: #0 memalign
// shows: #0 valloc
// shows: #0 realloc
#include "leaks.h"

static void lose_sized(void *block, size_t size, size_t alignment) {
  CHECK(malloc_usable_size(block) == size && address(block) % alignment == 0 && all_bytes(block, size, 0));
}

NOINLINE static void lose_all(void) {
  void *block;
  lose_sized(aligned_alloc(64, 128), 128, 64);
  CHECK(posix_memalign(&block, 256, 100) == 0);
  lose_sized(block, 100, 256);
  lose_sized(memalign(32, 33), 33, 32);
  lose_sized(valloc(50), 50, page_size());
  lose_sized(realloc(opaque_pointer(NULL), 16), 16, 16);
  lose_sized(reallocarray(opaque_pointer(NULL), 3, 8), 24, 16);
  lose_sized(malloc(3000000), 3000000, 16);
  block = pvalloc(1);
  CHECK(malloc_usable_size(block) == page_size());
  free(block);
}

int main(void) {
  lose_all();
  scrub();
}
