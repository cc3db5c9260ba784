// Small aligned blocks have a fast path. It gives each the alignment and room that it asks for, whatever was freed
// before.
#include "mixed.h"

static void *aligned(int way, size_t alignment, size_t size) {
  void *block = NULL;
  if (way == 0 && alignment >= sizeof block) return posix_memalign(&block, alignment, size) ? NULL : block;
  return way == 1 ? memalign(alignment, size) : aligned_alloc(alignment, size);
}

// After the first block of a class the fast path serves, from a bitmap and from the just-freed hunks.
static void check_all_sizes(void) {
  char *blocks[6];
  for (size_t alignment = 1; alignment <= 8 * KIB; alignment *= 2)
    for (size_t size = 0; size <= 4200; size += size % 16 == 1 ? 14 : 1) {
      free(need(size));
      for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK(blocks[i] = aligned(i % 3, alignment, size));
        CHECKF(address(blocks[i]) % alignment == 0 && address(blocks[i]) % 16 == 0, "%zu at %zu", size, alignment);
        CHECK(malloc_usable_size(blocks[i]) >= size);
        memset(blocks[i], i, size);
      }
      for (size_t i = 0; i < COUNT(blocks); i++) CHECK(all_bytes(blocks[i], size, i)), free(blocks[i]);
    }
}

// The fast path rounds before it checks, so these come when every bin has a hunk at hand.
static void check_refusals(void) {
  void *block;
  for (size_t alignment = 0; alignment < 200; alignment++)
    if (alignment < sizeof block || alignment & (alignment - 1)) CHECK(posix_memalign(&block, alignment, 64) == EINVAL);
  for (size_t short_by = 0; short_by < 200; short_by++)
    CHECK_ERROR(aligned_alloc(64, opaque(SIZE_MAX - short_by)), NULL, ENOMEM);
  CHECK(posix_memalign(&block, opaque((size_t)1 << 63), 64) == ENOMEM);
}

int main(void) {
  check_all_sizes();
  check_refusals();
  // Neither fitted classes nor the gaps of mixed pages keep an alignment.
  for (int i = 0; i < 8000; i++) need(1040);
  CHECK(malloc_usable_size(need(1040)) == 1040);
  make_hosts();
  for (size_t size = 48; size < 4 * KIB; size *= 2) new_guest(size);
  check_all_sizes();
  check_hosts();
}
