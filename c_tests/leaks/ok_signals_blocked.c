// Threads with every signal blocked hold blocks on their stacks, one in read and one in sigwait, which must see no
// signal.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

#include <semaphore.h>

static sem_t ready;
static sigset_t all;
static int ends[2];

static void *worker(void *waits_for_signals) {
  void *volatile held = malloc(64);
  int got;
  scrub();
  sem_post(&ready);
  if (waits_for_signals)
    sigwait(&all, &got);
  else if (read(ends[0], &got, 1))
    abort();
  abort();  // Neither call may return.
  return held;
}

int main(void) {
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, NULL);
  sem_init(&ready, 0, 0);
  if (pipe(ends)) abort();
  for (int i = 0; i < 2; i++) {
    if (pthread_create(&thread, NULL, worker, i ? &all : NULL)) abort();
    while (sem_wait(&ready)) {
    }
  }
  usleep(20000);
  return 0;
}
