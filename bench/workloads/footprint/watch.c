/* watch COMMAND...: runs it on $FOOTPRINT_PRELOAD, and prints its peak and its mean, which is weighted by CPU time.
 * A child's peak is at least its parent's size, so a small command needs a parent smaller than the harness. */
#include "footprint.h"
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
  CHECK(argc > 1);
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    /* The harness's time limit must end the command too. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getenv("FOOTPRINT_PRELOAD")) setenv("LD_PRELOAD", getenv("FOOTPRINT_PRELOAD"), 1);
    execvp(argv[1], argv + 1);
    _exit(127);
  }
  clockid_t clock;
  struct rusage usage;
  struct timespec t;
  double area = 0, time = 0;
  int status, has_clock = clock_getcpuclockid(child, &clock) == 0;
  while (wait4(child, &status, WNOHANG, &usage) == 0) {
    double mib = proc_mib(child, "status", "VmRSS:");
    if (has_clock && mib > 0 && clock_gettime(clock, &t) == 0) {
      double now = t.tv_sec + t.tv_nsec / 1e9;
      area += mib * (now - time);
      time = now;
    }
    usleep(20000);
  }
  figure("peak_rss_mib", usage.ru_maxrss / 1024.0);
  if (time > 0) figure("mean_rss_mib", area / time);
  return status != 0;
}
