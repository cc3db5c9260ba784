// Every power-of-two alignment up to 256 MiB is honoured for any size, and such blocks can be resized and freed.
#include "check.h"

static void *allocate(int form, size_t alignment, size_t size) {
  void *block = NULL;
  if (form == 0) return aligned_alloc(alignment, size);
  if (form == 1) return memalign(alignment, size);
  return posix_memalign(&block, alignment < sizeof block ? sizeof block : alignment, size) ? NULL : block;
}

int main(void) {
  deadline(10);
  static const char *const names[] = {"aligned_alloc", "memalign", "posix_memalign"};
  static const size_t sizes[] = {1, 8, 48, 1000, 4097, 70000, MIB + 1};
  for (size_t alignment = 1; alignment <= 256 * MIB; alignment *= 2)
    for (size_t s = 0; s < COUNT(sizes); s++) {
      size_t size = sizes[s];
      char *blocks[3];
      for (int form = 0; form < 3; form++) {
        char *block = blocks[form] = allocate(form, alignment, size);
        CHECKF(address(block) && address(block) % alignment == 0, "%s(%zu, %zu) gave %p", names[form], alignment, size,
               (void *)block);
        CHECKF(malloc_usable_size(block) >= size, "%s(%zu, %zu) is too small", names[form], alignment, size);
        memset(block, form + 1, size);
      }
      blocks[0] = realloc(blocks[0], 2 * size + 100);
      for (int form = 0; form < 3; form++) {
        CHECKF(blocks[form] && all_bytes(blocks[form], size, form + 1), "contents lost at alignment %zu", alignment);
        free(blocks[form]);
      }
    }
  size_t page = page_size();
  for (size_t size = 1; size < 20 * page; size += page / 2) {
    void *block = valloc(size);
    CHECKF(address(block) && address(block) % page == 0, "valloc(%zu) gave %p", size, block);
    free(block);
  }
  return 0;
}
