// The program sets signal actions before its first malloc, as perl, git and sqlite3 do.
//
// expect: direct=0/0 indirect=0/0
#include "leaks.h"

int main(void) {
  struct sigaction ignore = {.sa_handler = SIG_IGN};
  if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || sigaction(SIGUSR1, &ignore, NULL)) abort();
  sink = malloc(12);
  return 0;
}
