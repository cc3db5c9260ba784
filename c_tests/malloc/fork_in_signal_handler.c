// As with glibc, a program with one thread may fork in a signal handler, even one that interrupts the allocator.
// timeout: 20
#include "check.h"
#include <sys/time.h>

static volatile sig_atomic_t forks, is_child;

static void arm(void) { CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 100}}, NULL) == 0); }

static void fork_and_wait(int signal_number UNUSED) {
  pid_t child = fork();
  is_child = child == 0;
  if (is_child) return;
  CHECK(wait_for_child(child) == 0);
  forks++;
  arm();
}

int main(void) {
  CHECK(signal(SIGALRM, fork_and_wait) != SIG_ERR);
  arm();
  // Blocks of this size are mapped and unmapped, with the heap locked.
  while (forks < 100 && !is_child) free(opaque_pointer(malloc(40 * MIB)));
  signal(SIGALRM, SIG_IGN);
  CHECK(malloc(MIB));
}
