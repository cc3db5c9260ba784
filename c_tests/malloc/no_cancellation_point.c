// A thread with a cancellation pending gets through every allocator function.
#include "manual.h"

static int finished;

static void *body(void *unused) {
  CHECK(pthread_cancel(pthread_self()) == 0);
  uint64_t state = 1;
  for (int i = 0; i < 100; i++) exercise(&state, 24);
  free(realloc(calloc(1, 100 * MIB), 300 * MIB));
  free(memalign(4 * MIB, 100));
  address(malloc(opaque((size_t)1 << 45)));
  malloc_trim(0);
  mallinfo2();
  malloc_stats();
  STORE(finished, 1);
  pthread_testcancel();
  return unused;
}

int main(void) {
  CHECK(join_thread(start_thread(body, 0)) == PTHREAD_CANCELED && finished);
  return 0;
}
