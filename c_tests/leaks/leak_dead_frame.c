// The only pointer is far below the stack pointer of a live, blocked thread, in a frame that has returned.
//
// expect: direct=1/61 indirect=0/0
// stack: lose_deep
#include "leaks.h"

#include <semaphore.h>

static sem_t ready;

NOINLINE void lose_deep(void) {
  void *volatile frame[16384];
  frame[0] = malloc(61);
  if (!frame[0]) abort();
}

static void *worker(void *unused) {
  lose_deep();
  scrub();  // Clears only the top quarter of that frame.
  sem_post(&ready);
  for (;;) pause();
  return unused;
}

int main(void) {
  pthread_t thread;
  sem_init(&ready, 0, 0);
  if (pthread_create(&thread, NULL, worker, NULL)) abort();
  while (sem_wait(&ready)) {
  }
  return 0;
}
