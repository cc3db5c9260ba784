// A thread that waits on a coroutine does not keep what only another thread's dead frames point to. From glibc 2.42 the
// stacks of both are one mapping.
//
// expect: direct=1/4321 indirect=0/0
#include "leaks.h"

#include "coroutine.h"

static int waiting;
static pthread_barrier_t both_started;

static void wait_here(void) {
  INCREMENT(waiting);
  for (;;) pause();
}

static void *wait_on_own_stack(void *unused) { return wait_here(), unused; }

static void *wait_on_a_fiber(void *unused) {
  static char stack[64 * KIB];
  pthread_barrier_wait(&both_started);
  on_stack(wait_here, stack, sizeof stack);
  return unused;
}

NOINLINE static void lose_in_a_deep_frame(void) {
  void *volatile deep[8192];
  deep[0] = malloc(4321);
  (void)deep;
}

static void *lose_and_wait(void *unused) {
  pthread_barrier_wait(&both_started);
  lose_in_a_deep_frame();
  wait_here();
  return unused;
}

int main(void) {
  CHECK(pthread_barrier_init(&both_started, NULL, 2) == 0);
  start_thread(wait_on_own_stack, 0);
  start_thread(wait_on_a_fiber, 0);
  start_thread(lose_and_wait, 0);
  await(&waiting, 3);
}
