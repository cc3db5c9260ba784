// A thread may call exec just as another sends it the signal to stop. That must not reach, and kill, the new program.
#include "collector.h"

static int collections;

static void *collect_for_good(void *argument UNUSED) {
  for (;; INCREMENT(collections)) must_collect(NULL);
  return NULL;
}

int main(int argc, char **argv) {
  // Copying many arguments keeps the kernel in exec for long.
  static char *arguments[20000];
  for (size_t i = 0; i < COUNT(arguments) - 1; i++) arguments[i] = "new";
  for (int round = 0; argc == 1 && round < 30; round++) {
    pid_t child = fork();
    if (child == 0) {
      start_thread(collect_for_good, 0);
      await(&collections, 2);
      execv(argv[0], arguments);
      FAIL("exec failed");
    }
    int status = wait_for_child(child);
    CHECKF(status == 0, "status %#x in round %d", status, round);
  }
}
