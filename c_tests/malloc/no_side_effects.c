// A program that only uses malloc gets no extra thread, signal handler, blocked signal or open file.
#include "manual.h"
#include "measure.h"

static uint64_t open_files(void) {
  uint64_t set = 0;
  for (int fd = 0; fd < 1024; fd++)
    if (fcntl(fd, F_GETFD) >= 0) set = set * 1031 + (uint64_t)fd + 1;
  return set;
}

static uint64_t files_at_start;
static sigset_t mask_at_start;

static void early(void) {
  files_at_start = open_files();
  sigprocmask(SIG_BLOCK, NULL, &mask_at_start);
}
__attribute__((section(FIRST_OF_ALL), used)) static void (*const run_early)(void) = early;

int main(void) {
  deadline(10);
  static char *blocks[50000];
  for (int round = 0; round < 2; round++) {
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(i % 1000 ? 1000 : MIB, 1);
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    usleep(100000);
  }
  // A second thread breaks unshare and setns, and takes signals that the program blocked to wait for.
  CHECKF(status_field("Threads:") == 1, "the process has %ld threads", status_field("Threads:"));
  CHECKF(open_files() == files_at_start, "the set of open files changed");
  sigset_t mask;
  sigprocmask(SIG_BLOCK, NULL, &mask);
  for (int number = 1; number <= SIGRTMAX; number++) {
    struct sigaction action;
    if (number == SIGALRM || sigaction(number, NULL, &action) != 0) continue;
    CHECKF(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN, "signal %d has a handler", number);
    CHECKF(sigismember(&mask, number) == sigismember(&mask_at_start, number), "signal %d's mask changed", number);
  }
  return 0;
}
