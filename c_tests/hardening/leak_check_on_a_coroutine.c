// A leak check runs on a stack of the library's. The coroutine that asked for it is still a root for other threads.
#include "collector.h"
#include "coroutine.h"

static int is_done;

static void *collect_until_done(void *argument UNUSED) {
  do must_collect(NULL);
  while (!LOAD(is_done));
  return NULL;
}

static void hold_and_check(void) {
  void *volatile slots[100];
  stamp_into(slots, NULL, COUNT(slots), 0);
  for (int round = 0; round < 50; round++) CHECK(must_check_leaks() == 0 && all_intact(slots, COUNT(slots), 0));
}

int main(void) {
  pthread_t thread = start_thread(collect_until_done, 0);
  on_coroutine(hold_and_check, 256 * KIB);
  STORE(is_done, 1);
  join_thread(thread);
}
