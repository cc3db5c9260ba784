// Freed memory serves other sizes and other threads, and the heap has no fixed limit on its size or its threads.
#include "manual.h"
#include "measure.h"
#include "scenario.h"

static char *blocks[MIB];

SCENARIO(one_size_after_another) {
  for (size_t size = 32; size <= 32 * MIB; size *= 2) {
    for (size_t i = 0; i < 32 * MIB / size; i++) blocks[i] = filled(size, 1);
    for (size_t i = 0; i < 32 * MIB / size; i++) free(blocks[i]);
  }
  at_most("peak MiB with 32 MiB live", peak_mib(), 128);
}

// The first blocks to be freed lie one to a page, and are the ones that the allocator remembers.
SCENARIO(remembered_blocks_keep_no_pages_from_other_sizes) {
  enum { SIZE = 128, APART = 64 * KIB / SIZE, BLOCKS = 100 * APART };
  uintptr_t highest = 0;
  for (int i = 0; i < BLOCKS; i++) blocks[i] = need(SIZE);
  for (int i = 0; i < BLOCKS; i++) highest = address(blocks[i]) > highest ? address(blocks[i]) : highest;
  for (int first = 0; first < APART; first++)
    for (int i = first; i < BLOCKS; i += APART) free(blocks[i]);
  int above = 0;
  for (int i = 0; i < BLOCKS / 2; i++) above += address(need(2 * SIZE)) > highest;
  at_most("percent of the next size's blocks in new memory", above * 200 / BLOCKS, 5);
}

static void *leave_a_few_behind(void *turn) {
  for (int i = 0; i < 1000; i++) blocks[i] = filled(200, 1);
  for (int i = 1; i < 1000; i++) free(blocks[i]);
  blocks[1000 + (uintptr_t)turn] = memset(blocks[0], 2, 200);
  return NULL;
}

SCENARIO(pages_of_ended_threads) {
  for (uintptr_t turn = 0; turn < 2000; turn++) join_thread(start_thread(leave_a_few_behind, turn));
  at_most("MiB resident after 2000 threads left 200 bytes each", rss_mib(), 32);
  for (int turn = 0; turn < 2000; turn++) CHECK(all_bytes(blocks[1000 + turn], 200, 2));
}

SCENARIO(calloc_clears_what_was_dirty) {
  for (size_t size = 16; size <= 32 * MIB; size += size / 2) {
    for (int i = 0; i < 4; i++) blocks[i] = filled(size, 0xff);
    for (int i = 0; i < 4; i++) free(blocks[i]);
    for (int i = 0; i < 4; i++)
      CHECKF((blocks[i] = calloc(size, 1)) && all_bytes(blocks[i], size, 0), "size %zu", size);
    for (int i = 0; i < 4; i++) free(memset(blocks[i], 0xff, size));
  }
}

SCENARIO(a_heap_of_many_gib) {
  enum { BLOCKS = 320 };
  for (int i = 0; i < BLOCKS; i++) (blocks[i] = need(256 * MIB))[256 * MIB - 1] = (char)i;
  for (int i = 0; i < BLOCKS; i++) {
    CHECK(blocks[i][256 * MIB - 1] == (char)i && malloc_usable_size(blocks[i]) >= 256 * MIB);
    free(blocks[i]);
  }
}

static pthread_barrier_t all_started;

static void *hold_a_block(void *number) {
  char *block = filled(100, (int)(uintptr_t)number);
  pthread_barrier_wait(&all_started);
  return block;
}

SCENARIO(thousands_of_threads_at_once) {
  static pthread_t threads[2100];
  pthread_barrier_init(&all_started, NULL, COUNT(threads));
  for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(hold_a_block, i);
  for (size_t i = 0; i < COUNT(threads); i++) {
    char *block = join_thread(threads[i]);
    CHECK(all_bytes(block, 100, (int)i));
    free(block);
  }
}
