// Freed memory goes back to the machine: with no later call, past a locked page, and from threads that sleep.
#include "manual.h"
#include "measure.h"
#include "scenario.h"

// The memory that a range of addresses keeps from the machine. A huge page that is not split counts whole.
static long held_mib(uintptr_t low, uintptr_t high) {
  enum { PRESENT = 63, FRAME_BITS = 55, IN_HUGE_PAGE = 22 };
  int map = open("/proc/self/pagemap", O_RDONLY), flags = open("/proc/kpageflags", O_RDONLY);
  if (map < 0 || flags < 0 || page_size() != 4096) skip("counting frames needs root, and pages of 4 KiB");
  uint64_t entry, bits, last_huge = 0, frames = 0;
  for (uintptr_t page = low / 4096; page <= high / 4096; page++) {
    if (pread(map, &entry, 8, page * 8) != 8 || !(entry >> PRESENT)) continue;
    uint64_t frame = entry & ((1ull << FRAME_BITS) - 1);
    if (!frame || pread(flags, &bits, 8, frame * 8) != 8) skip("the kernel hides which frames are used");
    if (!(bits >> IN_HUGE_PAGE & 1))
      frames++;
    else if (frame / 512 != last_huge)
      frames += 512, last_huge = frame / 512;
  }
  return frames / 256;
}

SCENARIO(part_of_a_huge_page_is_really_free) {
  static char *blocks[128 << 10];
  uintptr_t low = -1, high = 0;
  for (size_t i = 0; i < COUNT(blocks); i++) {
    uintptr_t at = address(blocks[i] = filled(KIB, 1));
    low = at < low ? at : low, high = at > high ? at : high;
  }
  for (size_t i = 0; i < COUNT(blocks); i++)
    if (i % 512) free(blocks[i]);
  malloc_trim(0);
  at_most("MiB held for 256 blocks of 1 KiB", held_mib(low, high), 16);
}

SCENARIO(a_burst_goes_back_with_no_later_call) {
  static char *blocks[75000];
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(4000, 1);
  for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
  at_most("MiB resident, with nothing live", rss_mib(), 100);
}

SCENARIO(a_locked_page_holds_up_only_itself) {
  static char *blocks[256];
  char *secret = filled(300 * KIB, 1);
  if (mlock(secret + 8 * KIB, 64) != 0) skip("memory may not be locked");
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(MIB, 2);
  free(secret);
  for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
  malloc_trim(0);
  at_most("MiB resident after malloc_trim, with nothing live", rss_mib(), 32);
  CHECKF(all_bytes(calloc(1, 300 * KIB), 300 * KIB, 0), "the locked page counts as cleared");
}

enum { WORKERS = 4, BLOCKS = 64000, KEPT_EVERY = 60 };
static char *blocks[WORKERS][BLOCKS];
static int have_filled, have_freed;

static void *serve(void *index) {
  char **mine = blocks[(uintptr_t)index];
  for (int i = 0; i < BLOCKS; i++) mine[i] = filled(1000, 1);
  INCREMENT(have_filled);
  await(&have_filled, WORKERS);
  for (int i = 0; i < BLOCKS; i++)
    if (i % KEPT_EVERY) free(mine[i]);
  INCREMENT(have_freed);
  for (;;) pause();
  return NULL;
}

SCENARIO(malloc_trim_reaches_threads_that_sleep) {
  if (page_size() != 4096) skip("the holes are smaller than a system page");
  for (int i = 0; i < WORKERS; i++) start_thread(serve, i);
  await(&have_freed, WORKERS);
  malloc_trim(0);
  at_most("MiB resident after malloc_trim, with 4 live", rss_mib(), 80);
  for (int worker = 0; worker < WORKERS; worker++)
    for (int i = 0; i < BLOCKS; i += KEPT_EVERY) CHECK(all_bytes(blocks[worker][i], 1000, 1));
}
