// A thread's stack is the top half of a mapping, and the only pointer lies in the bottom half.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

static int ready;

static void *worker(void *unused) {
  STORE(ready, 1);
  for (;;) pause();
  return unused;
}

NOINLINE static void start(void) {
  char *mapping = map_memory(2 * MIB);
  *(void *volatile *)(mapping + 4096) = malloc(20);
  pthread_t thread;
  pthread_attr_t attributes;
  CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, mapping + MIB, MIB) == 0);
  CHECK(pthread_create(&thread, &attributes, worker, NULL) == 0 && pthread_attr_destroy(&attributes) == 0);
}

int main(void) {
  start();
  await(&ready, 1);
  scrub();
}
