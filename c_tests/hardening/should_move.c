// gc_should_move names the blocks that keep sparse pages, so that a program which moves those gets the pages back.
#include "collector.h"
#include "mixed.h"
#include "scenario.h"

enum { SIZE = 96, BLOCKS = 200000, KEPT_EVERY = 10 };
static char *blocks[BLOCKS];

static size_t move_if_asked(char **slots, size_t count) {
  size_t moved = 0;
  for (char **slot = slots; slot < slots + count; slot++)
    if (*slot && gc_should_move(*slot)) {
      char *copy = memcpy(need(gc_size(*slot)), *slot, gc_size(*slot));
      free(EXCHANGE(*slot, copy));
      moved++;
    }
  return moved;
}

static void *thin_out(void *unused) {
  for (size_t i = 0; i < BLOCKS; i++) blocks[i] = filled(SIZE, i);
  CHECKF(move_if_asked(blocks, BLOCKS) == 0, "a block of a full page was to move");
  for (size_t i = 0; i < BLOCKS; i++)
    if (i % KEPT_EVERY) free(EXCHANGE(blocks[i], NULL));
  return unused;
}

static void *defragment(void *unused) {
  size_t moved = BLOCKS;
  for (int pass = 0; pass < 4; pass++) moved = move_if_asked(blocks, BLOCKS);
  CHECKF(moved < BLOCKS / KEPT_EVERY / 20, "the fourth pass still moved %zu blocks", moved);
  return unused;
}

static void check_dense(void) {
  malloc_trim(0);
  CHECKF(committed_bytes(NULL) < 2 * live_bytes(NULL), "%ju bytes hold %ju", committed_bytes(NULL), live_bytes(NULL));
  for (size_t i = 0; i < BLOCKS; i += KEPT_EVERY) CHECK(all_bytes(blocks[i], SIZE, i));
  CHECK(gc_heap_verify(NULL) == 0);
}

SCENARIO(by_the_owner) { thin_out(NULL), defragment(NULL), check_dense(); }
SCENARIO(by_another_thread) { thin_out(NULL), join_thread(start_thread(defragment, 0)), check_dense(); }
SCENARIO(after_the_owner_ended) {
  free(need(1)), join_thread(start_thread(thin_out, 0)), defragment(NULL), check_dense();
}

SCENARIO(in_a_sparse_mixed_page) {
  make_hosts();
  char *guest = new_guest(48);
  malloc_trim(0);
  CHECK(gc_should_move(guest) == 1 && gc_should_move(*host_beside(guest)) == 1);
}

SCENARIO(in_a_full_mixed_page) {
  make_hosts();
  char *guest = new_guest(48);
  for (int i = 0; i < 5000; i++) new_guest(48);
  malloc_trim(0);
  CHECK(gc_should_move(guest) == 0 && gc_should_move(*host_beside(guest)) == 0);
}

SCENARIO(other_blocks_stay) {
  static void *collectable[BLOCKS];
  for (size_t i = 0; i < BLOCKS; i++) collectable[i] = stamped(i);
  for (size_t i = 0; i < BLOCKS; i++)
    if (i % KEPT_EVERY) gc_free(EXCHANGE(collectable[i], NULL));
  CHECK_ERROR(gc_should_move(collectable[BLOCKS / 2]), 0, 0);
  CHECK_ERROR(gc_should_move(need(MIB)), 0, 0);
  CHECK_ERROR(gc_should_move(gc_heap_alloc(gc_heap_new(0, NULL, NULL), GC_LEAF, SIZE)), 0, 0);
}

SCENARIO(what_is_no_block_is_refused) {
  thin_out(NULL);
  char *block = blocks[BLOCKS / 2];
  CHECK(gc_should_move(block) == 1);
  CHECK_ERROR(gc_should_move(NULL), 0, EINVAL);
  CHECK_ERROR(gc_should_move(blocks), 0, EINVAL);
  CHECK_ERROR(gc_should_move(block + 16), 0, EINVAL);
  CHECK_ERROR(gc_should_move(block + SIZE), 0, EINVAL);
}
