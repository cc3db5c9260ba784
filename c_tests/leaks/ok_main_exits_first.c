// The main thread ends with pthread_exit and stays a zombie that cannot be stopped; the last thread then calls exit.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

static pthread_t first;

static void *last(void *unused) {
  void *volatile held = malloc(26);
  pthread_join(first, NULL);
  usleep(20000);
  scrub();
  exit(held == unused);
}

int main(void) {
  pthread_t thread;
  first = pthread_self();
  if (pthread_create(&thread, NULL, last, NULL)) abort();
  pthread_exit(NULL);
}
