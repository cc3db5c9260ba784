// Recording stacks survives running out of memory at any point, and a later leak check works.
// options: stacks=all:markers=1:log_path=/dev/null
// timeout: 300
#include "collector.h"
#include "injector.h"

static NOINLINE void leak(int depth) {
  void *volatile *block = calloc(1, 24 + depth);
  if (block) *block = calloc(1, 40);
  for (int i = 0; depth && i < 2; i++) leak(opaque(depth - 1));
}

static void leak_and_check(void) {
  leak(9);
  STORE(*faults_are_over, 1);
  leak(3);
  scrub();
  CHECK(gc_check_leaks() > 0);
}

int main(void) {
  need_seccomp();
  const struct fault fault = {"mmap", ENOMEM, {SYS_mmap}};
  long call = 0;
  while (survive(&fault, call, LONG_MAX, leak_and_check)) call++;
  CHECK(call > 0);
}
