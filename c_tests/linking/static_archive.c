// Linked with libhunkgc.a, a program has the library's malloc, also inside libc, and a collector that finds its roots.
#include "collector.h"
#include "manual.h"

enum { N = 200 };
static void *volatile global[N];
static __thread void *volatile local[N];

static void *hold_and_collect(void *first) {
  void *volatile *manual = (void *)need(N * sizeof(void *));
  stamp_into(local, NULL, N, (uintptr_t)first);
  stamp_into(manual, NULL, N, (uintptr_t)first + N);
  collect_checked();
  CHECK(all_intact(local, N, (uintptr_t)first) && all_intact(manual, N, (uintptr_t)first + N));
  return NULL;
}

int main(void) {
  char *from_libc = strdup("text");
  CHECK(gc_base(from_libc) == from_libc);
  free(from_libc);
  stamp_into(global, NULL, N, 0);
  hold_and_collect((void *)1000);
  join_thread(start_thread(hold_and_collect, 2000));
  pid_t child = fork();
  if (child == 0) hold_and_collect((void *)3000), _exit(0);
  CHECK(wait_for_child(child) == 0);
  CHECK(all_intact(global, N, 0) && all_intact(local, N, 1000) && gc_heap_verify(NULL) == 0);
  return 0;
}
