// A child forked while other threads allocate can allocate, free their blocks and start threads of its own.
#include "manual.h"

static int stop;
static void *shared[256];

static void *busy(void *seed) {
  uint64_t state = (uintptr_t)seed;
  while (!LOAD(stop)) {
    exercise(&state, 21);
    void *block = need(random_size(&state, 16));
    free(__atomic_exchange_n(&shared[next_random(&state) % COUNT(shared)], block, __ATOMIC_ACQ_REL));
  }
  return NULL;
}

static void *brief(void *seed) {
  uint64_t state = (uintptr_t)seed;
  exercise(&state, 21);
  return NULL;
}

static void *come_and_go(void *unused) {
  for (uintptr_t i = 0; !LOAD(stop); i++) join_thread(start_thread(brief, i));
  return unused;
}

int main(void) {
  deadline(10);
  pthread_t threads[] = {start_thread(busy, 1), start_thread(busy, 2), start_thread(come_and_go, 0)};
  long end = clock_ms(CLOCK_MONOTONIC) + 2000;
  for (uintptr_t round = 0; round < 1000 && clock_ms(CLOCK_MONOTONIC) < end; round++) {
    pid_t child = fork();
    CHECKF(child >= 0, "fork failed");
    if (child == 0) {
      deadline(2);
      for (size_t i = 0; i < COUNT(shared); i++) free(shared[i]);
      brief((void *)round);
      join_thread(start_thread(brief, round));
      _exit(0);
    }
    int status;
    waitpid(child, &status, 0);
    CHECKF(status == 0, "child %zu ended with status %#x", (size_t)round, status);
  }
  STORE(stop, 1);
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
  return 0;
}
