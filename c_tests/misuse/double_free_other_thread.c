// The thread that made the block frees it, then another thread does.
// expect: abort double free
#include "misuse.h"

static pthread_barrier_t freed;

static void *release_later(void *block) {
  pthread_barrier_wait(&freed);
  return release_there(block);
}

int main(void) {
  char *block = among_others(48);
  pthread_t thread;  // started first, since starting it may allocate and so reuse the block
  pthread_barrier_init(&freed, NULL, 2);
  pthread_create(&thread, NULL, release_later, block);
  release(block);
  pthread_barrier_wait(&freed);
  pthread_join(thread, NULL);
  return aftermath(48);
}
