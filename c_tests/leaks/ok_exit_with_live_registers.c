// The caller of exit holds blocks in registers that a call preserves, on a thread with the smallest stack.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

static void (*volatile leave)(int) = exit;

static void *worker(void *unused) {
  void *a = malloc(1), *b = malloc(2), *c = malloc(3), *d = malloc(4);
  leave(0);
  address(a), address(b), address(c), address(d);
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_attr_t attributes;
  CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
  CHECK(pthread_create(&thread, &attributes, worker, NULL) == 0);
  join_thread(thread);
}
