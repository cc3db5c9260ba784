// Idle marking threads end. Their deques' crate then allocates, and aborts if it gets nothing.
// options: markers=3
#include "collector.h"
#include "measure.h"

int main(void) {
  static char name[8192];
  static void *volatile large;
  CHECK((large = gc_alloc(4 * MIB)) && gc_type_register(&(gc_type_info){.name = "first"}));
  gc_collect();
  CHECK(status_field("Threads:") == 3);

  // The names of types use up the library's own memory, in every size.
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_AS, &limit) == 0 && setrlimit(RLIMIT_AS, &(struct rlimit){MIB, limit.rlim_max}) == 0);
  memset(name, 'x', sizeof name);
  for (size_t length = sizeof name - 1; length > 200; length /= 2) {
    name[length] = 0;
    while (gc_type_register(&(gc_type_info){.name = name})) continue;
  }
  while (status_field("Threads:") > 1) usleep(10000);

  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
  collect_checked();
  CHECK(status_field("Threads:") == 3);
}
