// A fork ends while one thread flushes all streams, and so waits for the stream of another that allocates.
#include "check.h"

static FILE *stream;
static int is_over;

static void *allocate_with_the_stream(void *unused) {
  while (!LOAD(is_over)) {
    flockfile(stream);
    // Blocks of this size take a lock.
    for (int i = 0; i < 20; i++) free(opaque_pointer(malloc(MIB)));
    funlockfile(stream);
    usleep(1);
  }
  return unused;
}

static void *flush_all(void *unused) {
  while (!LOAD(is_over)) fflush(NULL), usleep(1);
  return unused;
}

static void *flush_once(void *unused) { return fflush(NULL), unused; }

// The other thread waits for standard output. glibc holds its list's lock meanwhile, so there this would hang by
// itself.
static UNUSED void flush_and_fork_with_standard_output(void) {
  flockfile(stdout);
  pthread_t waiter = start_thread(flush_once, 0);
  usleep(100000);
  CHECK(fflush(NULL) == 0);
  pid_t child = fork();
  if (child == 0) _exit(0);
  funlockfile(stdout);
  join_thread(waiter);
  CHECK(wait_for_child(child) == 0);
}

int main(void) {
  deadline(30);
  CHECK(stream = fopen("/dev/null", "w"));
  pthread_t threads[] = {start_thread(allocate_with_the_stream, 0), start_thread(flush_all, 0)};
  for (int i = 0; i < 300; i++) {
    pid_t child = fork();
    if (child == 0) _exit(0);
    CHECK(wait_for_child(child) == 0);
  }
  STORE(is_over, 1);
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
#ifndef __GLIBC__
  flush_and_fork_with_standard_output();
#endif
}
