// A thread wakes and allocates just as another gives back the memory of its free hunks. What it writes is not lost.
#include "injector.h"
#include "manual.h"
#include "scenario.h"
#include <semaphore.h>

enum { LET_THROUGH = 0x5eed };
static size_t size, alignment;
static int frees_first, is_ready, has_written, has_woken;
static uintptr_t next_block;
static sem_t wake_up;

static void *sleep_then_allocate(void *unused UNUSED) {
  char *first = memalign(alignment, size), *second = memalign(alignment, size);
  CHECK(second == first + size);
  next_block = address(second) + (frees_first ? 0 : size);
  if (frees_first) free(second);
  STORE(is_ready, 1);
  while (sem_wait(&wake_up) != 0) continue;
  char *block = memset(memalign(alignment, size), 7, size);
  STORE(has_written, 1);
  return block;
}

// The owner is given time to write, which it must not do before the memory has gone.
static void wake_owner_first(int signal_number UNUSED, siginfo_t *info UNUSED, void *context) {
  uintptr_t start = call_argument(context, 0), length = call_argument(context, 1), advice = call_argument(context, 2);
  if (advice == MADV_DONTNEED && next_block + size / 2 - start < length && !EXCHANGE(has_woken, 1)) {
    sem_post(&wake_up);
    for (int naps = 0; naps < 100 && !LOAD(has_written); naps++) usleep(1000);
  }
  set_call_result(context, syscall(SYS_madvise, start, length, advice, LET_THROUGH));
}

static void trim_as_owner_wakes(void) {
  need_seccomp();
  if (page_size() != 4096) skip("the blocks are smaller than a system page");
  CHECK(sem_init(&wake_up, 0, 0) == 0);
  pthread_t owner = start_thread(sleep_then_allocate, 0);
  await(&is_ready, 1);
  trap(SYS_madvise, BPF_JEQ, 0, wake_owner_first);
  while (!LOAD(has_woken)) malloc_trim(0), usleep(1000);  // the owner may not have been asleep yet
  char *block = join_thread(owner);
  CHECK(address(block) == next_block);
  CHECKF(all_bytes(block, size, 7), "a live block was given back");
}

SCENARIO(from_a_bitmap) { size = 8 * KIB, alignment = 4 * KIB, trim_as_owner_wakes(); }
SCENARIO(from_the_just_freed) { size = 8 * KIB, alignment = 4 * KIB, frees_first = 1, trim_as_owner_wakes(); }
// No class has this size, so only guests lie so close.
SCENARIO(from_a_gap) { size = 9008, alignment = 16, trim_as_owner_wakes(); }

static int rounds, is_over;

static void *allocate_and_nap(void *seed) {
  uint64_t random = (uintptr_t)seed;
  char *blocks[64] = {0};
  while (!LOAD(is_over)) {
    size_t slot = next_random(&random) % COUNT(blocks), length = 1 + slot * slot * 5;
    CHECKF(!blocks[slot] || all_bytes(blocks[slot], length, slot + 1), "a live block was given back");
    free(blocks[slot]);
    blocks[slot] = next_random(&random) % 2 ? filled(length, slot + 1) : NULL;
    if (next_random(&random) % 50 == 0) INCREMENT(rounds), usleep(next_random(&random) % 100);
  }
  return NULL;
}

SCENARIO_WITH(at_any_moment, "decay=0:background=1") {
  pthread_t threads[3];
  for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(allocate_and_nap, i);
  while (LOAD(rounds) < 3000) malloc_trim(0), usleep(50);
  STORE(is_over, 1);
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
}
