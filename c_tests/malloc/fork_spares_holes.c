// A forked child does not copy its parent's pages only to fill their holes, until it has grown by as much as those.
#include "child.h"
#include "manual.h"

enum { SIZE = 128, BLOCKS = 128 << 10, HOLES = BLOCKS / 4 };
static char *blocks[BLOCKS];
static uintptr_t low = -1, high;

static int count_in_holes(int count, size_t size) {
  int total = 0;
  for (int i = 0; i < count; i++) {
    uintptr_t block = address(filled(size, 2));
    total += block >= low && block <= high;
  }
  return total;
}

// It may fill the pages that were current at the fork.
static void work(void *unused UNUSED) {
  int filled_holes = count_in_holes(HOLES / 2, SIZE) + count_in_holes(HOLES / 2, SIZE / 2);
  CHECKF(filled_holes < HOLES / 16, "a worker filled %d holes", filled_holes);
  for (int i = 0; i < BLOCKS; i++) CHECK(!blocks[i] || all_bytes(blocks[i], SIZE, 1)), free(blocks[i]);
  malloc_trim(0);
  CHECKF(mallinfo2().arena < 8 * MIB, "pages that were set aside stay after their last block");
}

static void become_a_daemon(void *unused UNUSED) {
  int filled_holes = count_in_holes(5 * HOLES, SIZE);
  CHECKF(filled_holes > HOLES * 9 / 10, "a daemon filled only %d holes", filled_holes);
}

int main(void) {
  for (int i = 0; i < BLOCKS; i++) {
    uintptr_t at = address(blocks[i] = filled(SIZE, 1));
    low = at < low ? at : low, high = at > high ? at : high;
  }
  for (int i = 0; i < BLOCKS; i += BLOCKS / HOLES) free(EXCHANGE(blocks[i], NULL));
  CHECKF(in_child(work, NULL)->status == 0, "%s", last_outcome->output);
  CHECKF(in_child(become_a_daemon, NULL)->status == 0, "%s", last_outcome->output);
  CHECKF(count_in_holes(HOLES, SIZE) > HOLES * 9 / 10, "the parent no longer fills its holes");
}
