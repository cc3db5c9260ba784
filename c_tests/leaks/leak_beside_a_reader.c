// A thread waits in stdio, with the stream's lock, while __lsan_do_leak_check finds a leak. The process still flushes
// its other streams and ends.
// expect: direct=10/500 indirect=0/0
// shows: text in another stream
#include "leaks.h"

static void *read_one(void *stream) {
  fgetc(stream);
  return NULL;
}

int main(void) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  FILE *before = fdopen(dup(1), "w"), *stream = fdopen(ends[0], "r"), *after = fdopen(dup(1), "w");
  start_thread(read_one, (uintptr_t)stream);
  while (ftrylockfile(stream) == 0) funlockfile(stream), usleep(200);
  fputs("text in ", after);
  fputs("another stream\n", before);
  for (int i = 0; i < 10; i++) lose(50);
  scrub();
  __lsan_do_leak_check();
  _exit(0);
}
