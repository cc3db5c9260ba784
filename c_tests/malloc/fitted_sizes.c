// A common size just above a class wastes at most an eighth, and no other size or alignment is harmed by that.
#include "manual.h"
#include "measure.h"
#include "scenario.h"

SCENARIO(a_page_with_a_header) {
  long before = rss_kib();
  for (int i = 0; i < 50000; i++) filled(4096 + 16, 1);
  at_most("percent of the bytes asked for", (rss_kib() - before) * 100 / (50000L * 4112 / 1024), 113);
}

// Keeps blocks of `size` until they get hunks that fit, and for some pages more. Returns whether they did.
static int make_common(size_t size) {
  size_t fitting = 0;
  for (size_t bytes = 0; bytes < 32 * MIB && fitting < 2 * MIB; bytes += size)
    fitting = malloc_usable_size(need(size)) < size + 16 ? fitting + size : 0;
  return fitting >= 2 * MIB;
}

static void check_sizes_around(size_t common) {
  char *blocks[200];
  for (size_t i = 0; i < COUNT(blocks); i++) {
    size_t size = common - 100 + i, alignment = (size_t)16 << i % 4;
    blocks[i] = i % 3 == 0 ? malloc(size) : i % 3 == 1 ? calloc(1, size) : memalign(alignment, size);
    CHECK(malloc_usable_size(blocks[i]) >= size && address(blocks[i]) % (i % 3 == 2 ? alignment : 16) == 0);
    CHECK(i % 3 != 1 || all_bytes(blocks[i], size, 0));
    memset(blocks[i], i + 1, malloc_usable_size(blocks[i]));
  }
  for (size_t i = 0; i < COUNT(blocks); i++) {
    CHECK(all_bytes(blocks[i], malloc_usable_size(blocks[i]), i + 1));
    CHECK((blocks[i] = realloc(blocks[i], common + 100 - i)) && all_bytes(blocks[i], common - 100, i + 1));
    free(blocks[i]);
  }
}

// The second and third share a class with the first: one lies below its fitted class, and one above.
SCENARIO(several_sizes) {
  static const size_t sizes[] = {1120, 1032, 1200, 520, 8200, 16 * KIB + 32, 64 * KIB + 16, 128 * KIB + 16};
  for (size_t i = 0; i < COUNT(sizes); i++) CHECKF(make_common(sizes[i]), "%zu bytes never fit", sizes[i]);
  for (size_t i = 0; i < COUNT(sizes); i++) check_sizes_around(sizes[i]);
}

SCENARIO(more_common_sizes_than_classes) {
  int fitted = 0, sizes = 0;
  for (size_t doubling = 2 * KIB; doubling <= 128 * KIB; doubling *= 2)
    for (size_t size = doubling + 16; size < 2 * doubling; size += doubling / 4, sizes++) {
      fitted += make_common(size);
      check_sizes_around(size);
    }
  CHECKF(fitted >= 8 && fitted < sizes, "%d of %d sizes fit", fitted, sizes);
}

static void free_twice(void *block) { free(blame(block)), free(opaque_pointer(block)); }
static void free_once(void *block) { free(blame(block)); }

SCENARIO(misuse_is_caught) {
  CHECK(make_common(1040));
  char *block = need(1040);
  check_abort(in_child(free_twice, block), "1040-byte block", "a double free");
  check_abort(in_child(free_once, block + 1024), "invalid pointer", "inside a block");
}
