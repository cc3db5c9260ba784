// The only pointers are in the stack and the __thread data of a joined thread, which glibc keeps mapped for reuse.
//
// expect: direct=2/120 indirect=0/0
// stack: lose_in_thread
#include "leaks.h"

static __thread void *volatile cache;

NOINLINE void *lose_in_thread(void *unused) {
  void *volatile local = malloc(50);
  cache = malloc(70);
  return local ? unused : NULL;
}

int main(void) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, lose_in_thread, NULL) || pthread_join(thread, NULL)) abort();
  scrub();
  return 0;
}
