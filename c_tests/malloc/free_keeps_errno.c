// free keeps errno, whatever the size, whoever made the block, and even when giving memory back fails.
#include "manual.h"
#include "scenario.h"

static void *free_with_errno_set(void *block) {
  errno = EDOM;
  free(block);
  CHECKF(errno == EDOM, "free changed errno to %d", errno);
  return NULL;
}

SCENARIO(at_every_size) {
  free_with_errno_set(NULL);
  for (size_t size = 1; size <= 256 * MIB; size *= 2) free_with_errno_set(need(size));
}

SCENARIO(as_a_threads_first_call) {
  for (size_t size = 1; size <= 256 * MIB; size *= 4)
    join_thread(start_thread(free_with_errno_set, address(need(size))));
}

// madvise refuses a locked page, so such memory is also not zero when it is next handed out.
SCENARIO(with_locked_pages) {
  static char *blocks[256];
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(i % 64 ? 100 * KIB : 40 * MIB, 1);
  for (size_t i = 0; i < COUNT(blocks); i += 64) CHECK(mlock(blocks[i] + MIB, 1) == 0 && mlock(blocks[i + 1], 1) == 0);
  for (size_t i = 0; i < COUNT(blocks); i++) free_with_errno_set(blocks[i]);
  malloc_trim(0);
  for (size_t i = 0; i < COUNT(blocks); i++) {
    size_t size = i % 64 ? 100 * KIB : 40 * MIB;
    CHECK((blocks[i] = calloc(1, size)) && all_bytes(blocks[i], size, 0));
  }
}

static void *contend(void *seed) {
  uint64_t state = (uintptr_t)seed;
  for (int i = 0; i < 20000; i++) free_with_errno_set(need(random_size(&state, 20)));
  return NULL;
}

SCENARIO(while_waiting_for_a_lock) {
  pthread_t threads[6];
  for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(contend, i);
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
}
