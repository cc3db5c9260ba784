// Nothing is kept by a joined thread's argument or result, or by the stack of one that has ended but is not yet joined.
// The result of that one is still there to be had.
//
// expect: direct=3/111 indirect=0/0
#include "leaks.h"

static void *joined(void *argument UNUSED) { return malloc(10); }

static void *never_joined(void *unused UNUSED) {
  void *volatile local = malloc(100);
  return local ? malloc(1000) : NULL;
}

static int thread_count(void) {
  char line[256];
  int count = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "Threads: %d", &count);
  fclose(status);
  return count;
}

NOINLINE static void run_threads(void) {
  start_thread(never_joined, 0);
  join_thread(start_thread(joined, (uintptr_t)malloc(1)));
  while (thread_count() > 1) usleep(1000);
}

int main(void) {
  run_threads();
  scrub();
}
