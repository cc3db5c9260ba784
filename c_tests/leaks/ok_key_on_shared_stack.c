// A thread's keys are roots even where the memory that holds them, a shared mapping, is none.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

static int is_ready;

NOINLINE static void set_key(void) {
  pthread_key_t key;
  CHECK(pthread_key_create(&key, NULL) == 0 && pthread_setspecific(key, calloc(1, 24)) == 0);
}

static void *hold(void *unused) {
  set_key();
  scrub();
  STORE(is_ready, 1);
  for (;;) usleep(1000);
  return unused;
}

int main(void) {
  void *stack = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pthread_attr_t attributes;
  pthread_t thread;
  CHECK(stack != MAP_FAILED && pthread_attr_init(&attributes) == 0);
  CHECK(pthread_attr_setstack(&attributes, stack, MIB) == 0 && pthread_create(&thread, &attributes, hold, NULL) == 0);
  await(&is_ready, 1);
}
