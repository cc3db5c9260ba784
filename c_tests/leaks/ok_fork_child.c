// A forked child exits; a block held by a thread that fork did not copy is not its leak, and its status must stay 0.
//
// canaries: 2
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

#include <semaphore.h>

static sem_t ready;

static void *worker(void *unused) {
  void *volatile held = malloc(88);
  scrub();
  sem_post(&ready);
  while (held) pause();
  return unused;
}

int main(void) {
  pthread_t thread;
  int status;
  sem_init(&ready, 0, 0);
  if (pthread_create(&thread, NULL, worker, NULL)) abort();
  while (sem_wait(&ready)) {
  }
  pid_t child = fork();
  if (child == 0) lose_canary(), exit(0);
  if (child < 0 || waitpid(child, &status, 0) != child) abort();
  return status != 0;
}
