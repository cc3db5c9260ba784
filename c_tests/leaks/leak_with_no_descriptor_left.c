// The program has also leaked files, up to its limit; the check needs some of its own.
//
// expect: direct=1/19 indirect=0/0
// stack: lose
#include "leaks.h"

int main(void) {
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
  limit.rlim_cur = 32;
  CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  while (dup(0) >= 0) {
  }
  lose(19);
  scrub();
}
