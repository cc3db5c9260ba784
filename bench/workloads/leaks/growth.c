/* Builds a table of chains with LIVE blocks in all, and has the command beside the library compare two snapshots of it.
 * The process forks those, so the usage of its children is theirs and the command's. */
#include "../common.h"

#include <dlfcn.h>
#include <libgen.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static void **volatile buckets;

int main(int argc, char **argv) {
  long live = number_argument(argc, argv, 1), width = live / 4;
  buckets = must(calloc(width, sizeof *buckets));
  for (long i = 0; i < live; i++) {
    void **entry = must(calloc(1, 16 << i % 3));
    *entry = buckets[i % width], buckets[i % width] = entry;
  }
  Dl_info library;
  char line[4200];
  if (!dladdr(dlsym(RTLD_DEFAULT, "gc_alloc"), &library)) return 1;
  snprintf(line, sizeof line, "'%s/../bin/hunkgc' growth --over 0s --log /dev/null --pid %d",
           dirname(must(strdup(library.dli_fname))), getpid());
  unsetenv("LD_PRELOAD");
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  if (system(line) != 0) return 1;
  struct rusage usage;
  getrusage(RUSAGE_CHILDREN, &usage);
  double seconds =
      usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
  figure("block_bytes", (usage.ru_maxrss / 1024.0 - status_mib("RssAnon:")) * (1 << 20) / live);
  figure("block_ns", seconds * 1e9 / 2 / live);
  puts("compared");
}
