// The result of a thread that has ended, but was never joined, can still be fetched.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

static int thread_id;

static void *make_result(void *unused UNUSED) {
  STORE(thread_id, gettid());
  return malloc(24);
}

int main(void) {
  start_thread(make_result, 0);
  await(&thread_id, 1);
  while (tgkill(getpid(), thread_id, 0) == 0) usleep(200);
}
