// Blocks held by __thread data and by 40 pthread keys (past glibc's inline 32), in the main thread and in another.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

#include <semaphore.h>

static __thread void *volatile cache;
static pthread_key_t keys[40];
static sem_t ready;

NOINLINE void keep(void) {
  cache = malloc(11);
  for (int i = 0; i < 40; i++) pthread_setspecific(keys[i], calloc(1, 22));
}

static void *worker(void *unused) {
  keep();
  scrub();
  sem_post(&ready);
  for (;;) pause();
  return unused;
}

int main(void) {
  pthread_t thread;
  sem_init(&ready, 0, 0);
  for (int i = 0; i < 40; i++) pthread_key_create(&keys[i], NULL);
  if (pthread_create(&thread, NULL, worker, NULL)) abort();
  while (sem_wait(&ready)) {
  }
  keep();
  scrub();
  return 0;
}
