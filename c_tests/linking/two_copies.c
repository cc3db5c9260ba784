// Two copies of the library in one process, as two plugins with the Rust crate are, may stop the world at the same
// time.
#include "check.h"
#include <hunkgc.h>

enum { ROUNDS = 300 };
#define CALL(name) ((__typeof__(name) *)dlsym(library, #name))

// A thread that yields is often late, so this spins for a while first.
static void meet(int round) {
  static int arrivals;
  INCREMENT(arrivals);
  for (int spins = 0; LOAD(arrivals) < 2 * (round + 1); spins++)
    if (spins > 100000) sched_yield();
}

static void *collect_often(void *library) {
  long *volatile kept = CALL(gc_alloc)(sizeof *kept);
  for (int i = 0; i < ROUNDS; i++) {
    *kept = i;
    __typeof__(gc_collect) *collect = CALL(gc_collect);
    usleep(1000), meet(i), collect();
    CHECK(CALL(gc_base)(kept) == kept && *kept == i);
  }
  CHECK(CALL(gc_heap_stat)(NULL, GC_STAT_COLLECTIONS) == ROUNDS);
  return NULL;
}

int main(void) {
  char folder[] = "/tmp/hunkgc-XXXXXX", command[100], path[100];
  CHECK(mkdtemp(folder));
  snprintf(path, sizeof path, "%s/copy.so", folder);
  snprintf(command, sizeof command, "cp \"$HUNKGC_LIBRARY\" %s/copy.so", folder);
  CHECK(system(command) == 0);
  void *libraries[] = {dlopen(getenv("HUNKGC_LIBRARY"), RTLD_NOW), dlopen(path, RTLD_NOW)};
  CHECKF(libraries[0] && libraries[1] && libraries[0] != libraries[1], "%s", dlerror());
  CHECK(unlink(path) == 0 && rmdir(folder) == 0);
  pthread_t other = start_thread(collect_often, address(libraries[1]));
  collect_often(libraries[0]);
  join_thread(other);
}
