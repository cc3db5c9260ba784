// A leak check from a signal handler that has interrupted malloc checks or refuses. It never waits for its own thread.
// timeout: 30
#include "collector.h"
#include "manual.h"
#include <sys/time.h>

enum { CALLS = 300 };
static int calls;

static void arm(void) { CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 300}}, NULL) == 0); }

static void on_timer(int signal_number UNUSED) {
  int saved_errno = errno;
  CHECK(gc_check_leaks() == 0);
  if (INCREMENT(calls) < CALLS) arm();
  errno = saved_errno;
}

int main(void) {
  static void *blocks[200];
  signal(SIGALRM, on_timer);
  arm();
  while (LOAD(calls) < CALLS)
    for (size_t i = 0; i < COUNT(blocks); i++) {
      free(EXCHANGE(blocks[i], NULL));
      STORE(blocks[i], need(100000 + i * 3000));
    }
  CHECK(must_check_leaks() == 0);
}
